#include "agent/node/keeper.h"

#include <utility>

#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write.h"

namespace berth::agent {
namespace {

// Lets the watch bring the change, and bounds a quarrel with another writer.
constexpr Duration kPauseAfterWrite = std::chrono::milliseconds(500);

}  // namespace

Keeper::Keeper(const live::Services& services, Options options)
    : services_(services),
      options_(std::move(options)),
      passes_(services.loop, {.subject = "this node's",
                              .ready = [] { return true; },
                              .pass = [this](const std::string&) { return Pass(); }}) {}

live::Task<live::Revisit> Keeper::Pass() {
  const std::optional<kube::Request> request = options_.plan();
  if (!request) co_return std::nullopt;
  const kube::Reply reply = co_await services_.writes.Send(live::Lane::kBackground, *request);
  if (!reply.ok()) co_return Fail(reply.Describe());
  if (options_.applied) options_.applied(*request);
  co_await live::Sleep(&services_.loop, kPauseAfterWrite);
  co_return std::nullopt;
}

std::optional<kube::Request> AnnotateNode(const std::optional<api::Meta>& node, std::string_view key,
                                          const std::string& value) {
  if (!node) return std::nullopt;
  const std::string* shown = Find(node->annotations, key);
  if (shown != nullptr ? *shown == value : value.empty()) return std::nullopt;
  return live::Annotate(node->uid, key, value).To({"v1", "nodes"}, node->ref());
}

kube::Request ApplyRequest(const kube::Resource& resource, const api::Ref& object, std::string body) {
  return {.method = kube::Method::kPatch,
          .path = resource.Path(object.ns, object.name) + "?fieldManager=berth-agent&force=true",
          .body = std::move(body),
          .content_type = kube::kApplyPatch,
          .accept = kube::kMetadataOnly};
}

}  // namespace berth::agent
