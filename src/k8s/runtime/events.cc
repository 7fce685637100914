#include "k8s/runtime/events.h"

#include <fmt/format.h>

#include "base/log.h"
#include "k8s/api/encode.h"

namespace berth::live {
namespace {

// Above the number of pods in the largest cluster that Kubernetes supports.
constexpr size_t kMaxEventBacklog = 250'000;
// A namespace keeps this many even when others have filled the backlog.
constexpr size_t kEventsKept = 100;

std::string EventName(std::string_view object, uint64_t serial) {
  object = object.substr(0, 200);
  return fmt::format("{}.{:x}", object.substr(0, object.find_last_not_of(".-") + 1), serial);
}

}  // namespace

Events::Events(kube::Loop& loop, WriteQueue& writes, std::string_view component)
    : loop_(loop),
      writes_(writes),
      component_(component),
      serial_(static_cast<uint64_t>(std::chrono::nanoseconds(loop.Now().time_since_epoch()).count())) {}

void Events::Add(Event event) {
  const std::string ns = event.about.ns;
  if (backlog_.size() >= kMaxEventBacklog && backlog_.SizeOf(ns) >= kEventsKept) {
    return Complain("dropping events: the API server does not keep up");
  }
  backlog_.Push(ns, {.event = std::move(event), .time = loop_.Now()});
  SendBacklog();
}

Task<kube::Reply> Events::Send(Event event) {
  return writes_.Deliver(Lane::kBackground, RequestFor({.event = std::move(event), .time = loop_.Now()}));
}

void Events::SendBacklog() {
  while (auto turn = backlog_.Pop(WriteQueue::kBackgroundSlots)) senders_.Start(SendOne(*std::move(turn)));
}

Task<> Events::SendOne(FairQueue<Dated>::Turn turn) {
  kube::Request request = RequestFor(turn.item);
  const kube::Reply reply = co_await writes_.Deliver(Lane::kBackground, std::move(request));
  if (!reply.ok() && reply.code != 409) Complain("could not record an event: " + reply.Describe());
  backlog_.Done(turn.flow);
  SendBacklog();
}

kube::Request Events::RequestFor(const Dated& dated) {
  using api::Quote;
  const Event& event = dated.event;
  const api::Type type = event.type;
  const Write write{
      .method = kube::Method::kPost,
      .body = fmt::format(
          R"({{"apiVersion":"v1","kind":"Event","metadata":{{"name":{0}}},"involvedObject":{{"apiVersion":{1},)"
          R"("kind":{2},"namespace":{3},"name":{4},"uid":{5}}},"type":"{6}","reason":{7},"message":{8},)"
          R"("source":{{"component":{10}}},"reportingComponent":{10},"count":1,)"
          R"("firstTimestamp":"{9}","lastTimestamp":"{9}"}})",
          Quote(EventName(event.about.name, serial_++)), Quote(type.api_version), Quote(type.kind),
          Quote(event.about.ns), Quote(event.about.name), Quote(event.about.uid), event.warning ? "Warning" : "Normal",
          Quote(event.reason), Quote(event.message), FormatTime(dated.time), Quote(component_)),
      .last = true};
  return write.To({.api_version = "v1", .plural = "events"},
                  {.ns = event.about.ns.empty() ? "default" : event.about.ns});
}

void Events::Complain(const std::string& text) {
  if (loop_.Elapsed() < quiet_until_) return;
  quiet_until_ = loop_.Elapsed() + std::chrono::minutes(1);
  LogWarning(text);
}

}  // namespace berth::live
