#include "controllers/jobs/calls.h"

#include <fmt/format.h>

#include <utility>

#include "k8s/runtime/deletion.h"
#include "k8s/runtime/write.h"

namespace berth::jobs {
namespace {

kube::Request Creation(const kube::Resource& resource, const std::string& ns, std::string manifest) {
  return live::Write{.method = kube::Method::kPost, .body = std::move(manifest)}.To(resource, {.ns = ns});
}

}  // namespace

live::Task<kube::Reply> Calls::Get(const kube::Resource& resource, const api::Ref& object) {
  return writes_.Deliver(live::Lane::kUrgent, {.path = resource.Path(object.ns, object.name)});
}

live::Task<kube::Reply> Calls::Create(const kube::Resource& resource, const std::string& ns, std::string manifest) {
  return writes_.Deliver(live::Lane::kUrgent, Creation(resource, ns, std::move(manifest)));
}

live::Task<kube::Reply> Calls::Rehearse(const kube::Resource& resource, const std::string& ns, std::string manifest) {
  kube::Request request = Creation(resource, ns, std::move(manifest));
  request.path += "&dryRun=All";
  return writes_.Deliver(live::Lane::kUrgent, std::move(request));
}

live::Task<kube::Reply> Calls::Patch(const kube::Resource& resource, const api::Ref& object, std::string patch,
                                     std::string_view subresource, live::Lane lane) {
  return writes_.Deliver(lane, live::Write{.subresource = subresource, .body = std::move(patch)}.To(resource, object));
}

live::Attempt Calls::Delete(kube::Resource resource, api::Ref object) {
  const kube::Reply reply = co_await writes_.Deliver(live::Lane::kUrgent, live::Delete(object).To(resource, object));
  if (reply.ok() || reply.code == 404 || reply.code == 409) co_return Result<>();
  co_return Fail(fmt::format("cannot delete {} {}: {}", resource.Name(), object.key(), reply.Describe()));
}

}  // namespace berth::jobs
