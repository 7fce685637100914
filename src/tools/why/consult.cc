#include "tools/why/consult.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "k8s/client/listing.h"
#include "tools/why/capture.h"
#include "tools/why/snapshot.h"

namespace berth::inspect {
namespace {

constexpr Duration kPatience = std::chrono::seconds(10);
constexpr Duration kShortPatience = std::chrono::seconds(2);

Result<inquiry::Reply> AwaitReply(kube::Client& client, const std::string& path, Duration patience) {
  constexpr Duration kLongestPause = std::chrono::milliseconds(500);
  const Duration deadline = client.loop().Elapsed() + patience;
  api::JsonParser parser;
  for (Duration pause(10); client.loop().Elapsed() < deadline; pause = std::min(2 * pause, kLongestPause)) {
    bool rested = false;
    const kube::Handle timer = client.loop().After(pause, [&] { rested = true; });
    client.loop().RunUntil([&] { return rested; });
    const kube::Reply stored = client.Call({.path = path});
    const Result<api::Json> object = stored.ok() ? parser.Parse(stored.body) : Fail(stored.Describe());
    if (!object) return Fail("reading the scheduler's reply: " + object.error().message);
    if (!(*object)["status"]) continue;
    Result<inquiry::Reply> reply = inquiry::DecodeReply((*object)["status"].Dump());
    if (reply && reply->error.empty()) return reply;
    return Fail("the scheduler may be of another version: " + (reply ? reply->error : reply.error().message));
  }
  return Fail(fmt::format("the scheduler did not answer within {}; it may not be running", FormatDuration(patience)));
}

Result<inquiry::Reply> Inquire(kube::Client& client, const inquiry::Question& question, Duration patience) {
  const kube::Resource resource{std::string(inquiry::kApiVersion), std::string(inquiry::kPlural)};
  const kube::Reply made = client.Call(
      {.method = kube::Method::kPost,
       .path = resource.Path(question.ns),
       .body = fmt::format(R"({{"apiVersion":"{}","kind":"{}","metadata":{{"generateName":"berth-"}},"spec":{}}})",
                           inquiry::kApiVersion, inquiry::kKind, inquiry::Encode(question))});
  if (made.code == 403) {
    return Fail(fmt::format("asking the scheduler takes the role edit in namespace {}, or the right to create {} there",
                            question.ns, resource.Name()));
  }
  if (made.code == 404)
    return Fail(fmt::format("the cluster lacks the namespace {} or the CRD {}", question.ns, resource.Name()));
  api::JsonParser parser;
  const Result<api::Json> object = made.ok() ? parser.Parse(made.body) : Fail(made.Describe());
  if (!object) return Fail("asking the scheduler: " + object.error().message);
  const std::string path = resource.Path(question.ns, (*object)["metadata"]["name"].View());
  Result<inquiry::Reply> reply = AwaitReply(client, path, patience);
  (void)client.Call({.method = kube::Method::kDelete, .path = path});
  return reply;
}

Result<inquiry::Reply> AnswerHere(kube::Client& client, const inquiry::Question& question) {
  const auto warn = [](const std::string& text) { LogWarning(text); };
  const Instant now = client.loop().Now();
  Result<api::Manifests> whole = Capture(client);
  Result<Snapshot> snapshot = whole ? TakeSnapshot(*std::move(whole), "", now, warn) : std::unexpected(whole.error());
  if (!snapshot) return std::unexpected(snapshot.error());
  core::Engine engine(snapshot->policy);
  engine.Recall(CapturePast(client, warn));
  (void)Rehearse(engine, std::move(snapshot->cluster.objects), now);
  return inquiry::Answer(engine, {}, question, now);
}

}  // namespace

Result<inquiry::Reply> AskScheduler(kube::Client& client, const inquiry::Question& question) {
  return Inquire(client, question, kPatience);
}

Result<inquiry::Reply> AskSchedulerBriefly(kube::Client& client, const inquiry::Question& question) {
  return Inquire(client, question, kShortPatience);
}

Result<inquiry::Reply> Consult(kube::Client& client, const inquiry::Question& question) {
  if (question.ns.empty()) return AnswerHere(client, question);
  if (!client.Call(kube::ListRequest({"v1", "nodes"}, {.metadata_only = true}, {.limit = 1})).ok())
    return AskScheduler(client, question);
  Result<inquiry::Reply> told = AskSchedulerBriefly(client, question);
  if (told) return told;
  Result<inquiry::Reply> own = AnswerHere(client, question);
  return !own && IsForbidden(own.error()) ? std::move(told) : std::move(own);
}

}  // namespace berth::inspect
