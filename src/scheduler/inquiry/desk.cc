#include "scheduler/inquiry/desk.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "k8s/api/encode.h"
#include "k8s/runtime/deletion.h"
#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write.h"

namespace berth::inquiry {
namespace {

constexpr Duration kLifetime = std::chrono::minutes(1);
constexpr Duration kLeastRest = std::chrono::milliseconds(20);
constexpr Duration kUntilReady = std::chrono::milliseconds(200);

}  // namespace

Desk::Desk(kube::Loop& loop, live::Watches& watches, live::WriteQueue& writes, std::function<core::Engine*()> engine)
    : loop_(loop),
      writes_(writes),
      engine_(std::move(engine)),
      feed_(watches.Subscribe({.kind = kKind, .plural = kPlural, .versions = {kApiVersion}, .discovered = true},
                              {.put = [this](api::Json object) { Put(object); },
                               .erase = [this](const api::Ref& ref) { entries_.erase(ref.key()); },
                               .without = "telling tenants nothing of their queues"})),
      reconciler_(loop, {.subject = kKind,
                         .ready = [] { return true; },
                         .pass = [this](std::string key) { return Pass(std::move(key)); },
                         .most_at_once = 2}) {}

void Desk::Put(api::Json object) {
  const api::Json meta = object["metadata"];
  const api::Ref ref{.ns = meta["namespace"].String(), .name = meta["name"].String(), .uid = meta["uid"].String()};
  const auto [entry, added] = entries_.try_emplace(ref.key());
  if (!added) return;
  entry->second = {.ref = ref,
                   .question = object["spec"] ? object["spec"].Dump().substr(0, kLongestQuestion + 1) : "{}",
                   .expires = loop_.Elapsed() + kLifetime,
                   .answered = object["status"].is_object()};
  reconciler_.Touch(entry->first);
}

std::string Desk::ReplyTo(const Entry& entry, core::Engine& engine) {
  const Duration began = loop_.Elapsed();
  const Result<Question> question = DecodeQuestion(entry.question, entry.ref.ns);
  std::string text = Encode(question ? Redacted(Answer(engine, cordons_, *question, loop_.Now()), entry.ref.ns)
                                     : Reply{.error = "spec: " + question.error().message});
  rest_until_ = loop_.Elapsed() + std::max(kLeastRest, 9 * (loop_.Elapsed() - began));
  return text;
}

live::Task<live::Revisit> Desk::Pass(std::string key) {
  Entry* entry = Find(entries_, key);
  while (entry != nullptr && !entry->answered && loop_.Elapsed() < rest_until_) {
    co_await live::Sleep(&loop_, rest_until_ - loop_.Elapsed());
    entry = Find(entries_, key);
  }
  if (entry == nullptr) co_return live::Revisit();
  const Duration left = entry->expires - loop_.Elapsed();
  if (left <= Duration::zero()) {
    kube::Request request = live::Delete(entry->ref).To(feed_.resource(), entry->ref);
    const kube::Reply reply = co_await writes_.Send(live::Lane::kBackground, std::move(request));
    if (reply.ok() || reply.code == 404 || reply.code == 409) co_return live::Revisit();
    co_return Fail("deleting it: " + reply.Describe());
  }
  if (entry->answered) co_return live::Revisit(left);
  core::Engine* engine = engine_();
  if (engine == nullptr) co_return live::Revisit(kUntilReady);
  entry->answered = true;
  const live::Write write{.subresource = "status",
                          .body = fmt::format(R"({{"metadata":{{"uid":{}}},"status":{}}})", api::Quote(entry->ref.uid),
                                              ReplyTo(*entry, *engine)),
                          .last = true};
  kube::Request request = write.To(feed_.resource(), entry->ref);
  // Somebody is waiting for it.
  const kube::Reply reply = co_await writes_.Send(live::Lane::kUrgent, std::move(request));
  if (reply.ok() || reply.code == 404) co_return live::Revisit(left);
  co_return Fail("answering it: " + reply.Describe());
}

}  // namespace berth::inquiry
