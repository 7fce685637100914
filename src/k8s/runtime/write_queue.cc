#include "k8s/runtime/write_queue.h"

#include <algorithm>
#include <array>

#include "k8s/runtime/waiting.h"

namespace berth::live {
namespace {

constexpr Duration kFirstPause = std::chrono::milliseconds(50);
constexpr Duration kLongestPause = std::chrono::seconds(2);
// An overloaded server asks for up to 32 s.
constexpr Duration kLongestAskedPause = std::chrono::minutes(1);
constexpr Duration kServerStart = std::chrono::seconds(15);
constexpr int kInternalErrorTries = 3;

// The server passes these on from etcd as they are, with status 500.
constexpr auto kStoreOutages =
    std::to_array<std::string_view>({"etcdserver: request timed out", "etcdserver: leader changed",
                                     "etcdserver: no leader", "etcdserver: too many requests"});

bool IsStoreOutage(std::string_view message) {
  return message.starts_with("rpc error: code = Unavailable") ||
         std::ranges::any_of(kStoreOutages, [message](std::string_view text) { return message.contains(text); });
}

// As opposed to a refusal by admission, which is 403 too.
bool LacksPermission(const kube::Reply& reply) {
  return reply.code == 403 && reply.message.contains("User \"") && reply.message.contains("\" cannot ");
}

std::string_view NamespaceInPath(std::string_view path) {
  constexpr std::string_view kMark = "/namespaces/";
  const size_t at = path.find(kMark);
  return at == std::string_view::npos ? std::string_view() : NamespaceInKey(path.substr(at + kMark.size()));
}

}  // namespace

bool IsHopeless(const kube::Reply& reply, int failures) {
  return reply.code == 500 && failures >= kInternalErrorTries && !IsStoreOutage(reply.message);
}

std::string WriteQueue::FlowOf(std::string_view ns, std::string_view part) {
  return std::string(ns).append("/").append(part);
}

void WriteQueue::Begin(std::string_view flow, std::function<void()> begin) {
  urgent_.Push(flow, {.begin = std::move(begin)}, true);
  Refill();
}

Task<kube::Reply> WriteQueue::Send(Lane lane, kube::Request request, int failures, std::string_view flow) {
  FairQueue<Waiter>& slots = lane == Lane::kUrgent ? urgent_ : background_;
  const std::string name = flow.empty() ? FlowOf(NamespaceInPath(request.path)) : std::string(flow);
  Signal admitted;
  slots.Push(name, {.request = &admitted});
  if (lane == Lane::kBackground || slots.size() > 1 || !slots.Pop(kUrgentSlots)) {
    Refill();
    co_await admitted.Wait();
  }

  request.priority = lane == Lane::kUrgent ? kube::Priority::kHigh : kube::Priority::kLow;
  kube::Reply reply;
  Signal answered;
  const kube::Handle call = transport_.Send(std::move(request), [&reply, &answered](kube::Reply answer) {
    reply = std::move(answer);
    answered.Fire();
  });
  co_await answered.Wait();
  AllowForRestart(reply);
  if (reply.transient()) co_await Sleep(&loop_, PauseAfter(reply, failures));

  slots.Done(name);
  Refill();
  co_return reply;
}

Task<kube::Reply> WriteQueue::Deliver(Lane lane, kube::Request request) {
  for (int failures = 0;; ++failures) {
    kube::Reply reply = co_await Send(lane, request, failures);
    if (!reply.transient() || IsHopeless(reply, failures + 1)) co_return reply;
  }
}

void WriteQueue::Refill() {
  if (std::exchange(refilling_, true)) return;
  // Posted twice, so that a task between two of its writes gets to the next one before new work takes the slot.
  refill_ = loop_.Post([this] {
    refill_ = loop_.Post([this] {
      refilling_ = false;
      HandOut();
    });
  });
}

void WriteQueue::HandOut() {
  while (const auto turn = urgent_.Pop(kUrgentSlots)) {
    if (turn->item.request != nullptr) {
      turn->item.request->Fire();
    } else {
      urgent_.Done(turn->flow);
      turn->item.begin();
    }
  }
  // What belongs to no namespace holds up no tenant.
  const auto nothing_urgent = [this](const std::string& flow) {
    const std::string_view ns = NamespaceInKey(flow);
    return !ns.empty() && !urgent_.HasFlowUnder(FlowOf(ns));
  };
  const size_t limit = BackgroundLimit();
  while (const auto turn = background_.Pop(limit, nothing_urgent)) turn->item.request->Fire();
  if (!background_.empty()) patience_ = loop_.After(kPatience / 5, [this] { HandOut(); });
}

size_t WriteQueue::BackgroundLimit() {
  if (urgent_.held() == 0) {
    busy_since_.reset();
    return kBackgroundSlots;
  }
  if (!busy_since_) busy_since_ = loop_.Elapsed();
  return std::min(kBackgroundSlots, static_cast<size_t>((loop_.Elapsed() - *busy_since_) / kPatience));
}

// A server that has just started refuses everyone until it has loaded their roles.
void WriteQueue::AllowForRestart(kube::Reply& reply) {
  if (reply.code == 0) unanswered_at_ = loop_.Elapsed();
  if (LacksPermission(reply) && unanswered_at_ && loop_.Elapsed() < *unanswered_at_ + kServerStart) {
    reply = kube::Reply::NotSent(reply.Describe());
  }
}

Duration WriteQueue::PauseAfter(const kube::Reply& reply, int failures) {
  const Duration grown = std::min(kLongestPause, kFirstPause * (1 << std::min(failures, 8)));
  // A budget's Retry-After is about one pod, and the caller is better off planning without that pod.
  const bool asked = reply.retry_after && !reply.message.contains("disruption budget");
  const Duration pause = asked ? std::max(grown, std::min(*reply.retry_after, kLongestAskedPause)) : grown;
  return pause + loop_.Jitter(pause / 2);
}

}  // namespace berth::live
