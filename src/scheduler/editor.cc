#include "scheduler/editor.h"

#include <fmt/format.h>

#include "k8s/runtime/eviction.h"

namespace berth::scheduler {
namespace {

// For a write that keeps failing although the object can be read.
constexpr int kEditTries = 8;
// For an object that others keep changing.
constexpr int kEditRounds = 32;
// The API server gives up on a request by then.
constexpr Duration kLifeOfAWrite = std::chrono::minutes(1);

// Why a write that the object still needs, unchanged, is not worth sending again. Empty if it is.
std::string ReasonToGiveUp(const kube::Reply& reply, int failures) {
  if (reply.ok()) return "the API server accepted the write but dropped it; is a feature gate off?";
  if (!reply.transient() || IsHopeless(reply, failures) || failures >= kEditTries) return reply.Describe();
  return "";
}

// As opposed to an error from a server that has finished with the request.
bool MayYetBeApplied(const kube::Reply& reply) {
  return reply.outcome == kube::Outcome::kUnknown && !IsHopeless(reply, kEditTries);
}

bool IsRefusedEviction(const Write& write, const kube::Reply& reply) {
  return write.subresource == "eviction" && live::RefusesEviction(reply);
}

}  // namespace

Attempt Editor::Run(Kind kind, api::Ref ref, std::string_view flow, std::function<Step(bool gone)> next) {
  std::string sent;
  kube::Reply reply;
  bool gone = false;
  int failures = 0;
  Duration in_doubt_until{};
  for (int round = 0;; ++round) {
    const Step step = next(gone);
    if (!step) co_return std::unexpected(step.error());
    if (!step->has_value()) co_return Result<>();
    const Write& write = **step;
    // Guarded writes carry the object's version, so an equal body means that nothing has moved.
    std::string reason = write.body == sent ? ReasonToGiveUp(reply, failures) : "";
    if (round >= kEditRounds) reason = fmt::format("it changed under {} writes in a row", kEditRounds);
    if (!reason.empty()) {
      if (loop_.Elapsed() >= in_doubt_until) co_return Fail(std::move(reason));
      co_await Sleep(&loop_, in_doubt_until - loop_.Elapsed());
      gone = co_await ReadBack(kind, ref);
      continue;
    }
    sent = write.body;
    reply = co_await Send(kind, ref, &write, failures, flow);
    if (IsRefusedEviction(write, reply)) co_return Fail(reply.Describe());
    if (reply.ok()) {
      if (write.last) co_return Result<>();
      gone = false;
      sources_.Record(kind, reply.body);
      continue;
    }
    if (reply.transient()) ++failures;
    if (MayYetBeApplied(reply)) in_doubt_until = loop_.Elapsed() + kLifeOfAWrite;
    gone = co_await ReadBack(kind, ref);
  }
}

Task<bool> Editor::ReadBack(Kind kind, api::Ref ref) {
  const kube::Reply read = co_await Read(kind, std::move(ref));
  if (read.ok()) sources_.Record(kind, read.body);
  co_return read.code == 404;
}

Task<kube::Reply> Editor::Send(Kind kind, api::Ref ref, const Write* write, int failures, std::string_view flow) {
  const kube::Resource resource = sources_.ResourceOf(kind);
  kube::Request request = write->To(resource, ref);
  kube::Reply reply = co_await writes_.Send(Lane::kUrgent, request, failures, flow);
  for (int tries = 1; reply.code == 429 && !IsRefusedEviction(*write, reply); ++tries) {
    reply = co_await writes_.Send(Lane::kUrgent, request, tries, flow);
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
