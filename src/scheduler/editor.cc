#include "scheduler/editor.h"

#include <fmt/format.h>

#include "live/eviction.h"

namespace berth::scheduler {
namespace {

// For a write that keeps failing although the object can be read.
constexpr int kEditTries = 8;
// For an object that others keep changing.
constexpr int kEditRounds = 32;

// Why a write that the object still needs, unchanged, is not worth sending again. Empty if it is.
std::string ReasonToGiveUp(const kube::Reply& reply, int failures) {
  if (reply.ok()) return "the API server accepted the write but dropped it; is a feature gate off?";
  if (!reply.transient() || IsHopeless(reply, failures) || failures >= kEditTries) return reply.Describe();
  return "";
}

bool IsRefusedEviction(const Write& write, const kube::Reply& reply) {
  return write.subresource == "eviction" && live::RefusesEviction(reply);
}

}  // namespace

Attempt Editor::Run(Kind kind, api::Ref ref, std::function<Step(bool gone)> next) {
  std::string sent;
  kube::Reply reply;
  bool gone = false;
  int failures = 0;
  for (int round = 0; round < kEditRounds; ++round) {
    const Step step = next(gone);
    if (!step) co_return std::unexpected(step.error());
    if (!step->has_value()) co_return Result<>();
    const Write& write = **step;
    // Guarded writes carry the object's version, so an equal body means that nothing has moved.
    if (write.body == sent) {
      std::string reason = ReasonToGiveUp(reply, failures);
      if (!reason.empty()) co_return Fail(std::move(reason));
    }
    sent = write.body;
    reply = co_await Send(kind, ref, &write, failures);
    if (IsRefusedEviction(write, reply)) co_return Fail(reply.Describe());
    if (reply.ok()) {
      if (write.last) co_return Result<>();
      gone = false;
      sources_.Record(kind, reply.body);
      continue;
    }
    if (reply.transient()) ++failures;
    const kube::Reply read = co_await Read(kind, ref);
    gone = read.code == 404;
    if (read.ok()) sources_.Record(kind, read.body);
  }
  co_return Fail(fmt::format("it changed under {} writes in a row", kEditRounds));
}

Task<kube::Reply> Editor::Send(Kind kind, api::Ref ref, const Write* write, int failures) {
  const kube::Resource resource = sources_.ResourceOf(kind);
  kube::Request request = write->To(resource, ref);
  kube::Reply reply = co_await writes_.Send(Lane::kUrgent, request, failures);
  for (int tries = 1; reply.code == 429 && !IsRefusedEviction(*write, reply); ++tries) {
    reply = co_await writes_.Send(Lane::kUrgent, request, tries);
  }
  if (reply.code != 422 || write->fallback.empty()) co_return reply;

  kube::Request read;
  read.path = resource.Path(ref.ns, ref.name);
  read.accept = live::kProtobuf;
  kube::Reply stored = co_await writes_.Send(Lane::kUrgent, std::move(read), failures);
  if (!stored.ok()) co_return stored;
  std::optional<std::string> edited = live::EditProtobuf(stored.body, write->fallback);
  if (!edited) co_return reply;
  request.method = kube::Method::kPut;
  request.content_type = live::kProtobuf;
  request.body = *std::move(edited);
  co_return co_await writes_.Send(Lane::kUrgent, std::move(request), failures);
}

// Only the object itself settles an unknown outcome, so this never gives up on a server that may come back.
Task<kube::Reply> Editor::Read(Kind kind, api::Ref ref) {
  for (int failures = 0;; ++failures) {
    kube::Request request;
    request.path = sources_.ResourceOf(kind).Path(ref.ns, ref.name);
    kube::Reply reply = co_await writes_.Send(Lane::kUrgent, std::move(request), failures);
    if (!reply.transient()) co_return reply;
  }
}

Task<Result<api::Object>> Editor::Fetch(Kind kind, api::Ref ref) {
  const kube::Reply reply = co_await Read(kind, std::move(ref));
  if (!reply.ok()) co_return Fail(reply.Describe());
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(reply.body);
  if (!json) co_return std::unexpected(json.error());
  co_return api::Decode(sources_.TypeOf(kind), *json);
}

}  // namespace berth::scheduler
