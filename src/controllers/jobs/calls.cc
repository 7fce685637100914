#include "controllers/jobs/calls.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "k8s/api/encode.h"
#include "k8s/runtime/deletion.h"
#include "k8s/runtime/write.h"

namespace berth::jobs {
namespace {

// An API server works long on each such object, and many at once keep it from binding anyone's pods.
constexpr size_t kLargeBody = size_t{32} << 10U;

kube::Request Creation(const kube::Resource& resource, const std::string& ns, std::string_view query) {
  return {.method = kube::Method::kPost, .path = resource.Path(ns).append(query)};
}

}  // namespace

live::Task<kube::Reply> Calls::Send(std::string ns, kube::Request request, Manifest body) {
  const live::FairGate::Slot slot = co_await gate_.Enter(ns);
  if (body) request.body = body();
  std::optional<live::FairGate::Slot> large_slot;
  if (request.body.size() > kLargeBody) large_slot.emplace(co_await large_gate_.Enter(ns));
  co_return co_await writes_.Deliver(live::Lane::kUrgent, std::move(request));
}

live::Task<kube::Reply> Calls::Get(const kube::Resource& resource, const api::Ref& object) {
  return Send(object.ns, {.path = resource.Path(object.ns, object.name)});
}

live::Task<kube::Reply> Calls::Create(const kube::Resource& resource, const std::string& ns, Manifest manifest) {
  return Send(ns, Creation(resource, ns, "?fieldValidation=Strict"), std::move(manifest));
}

live::Task<kube::Reply> Calls::DryRun(const kube::Resource& resource, const std::string& ns, Manifest manifest) {
  return Send(ns, Creation(resource, ns, "?fieldValidation=Strict&dryRun=All"), std::move(manifest));
}

live::Task<kube::Reply> Calls::CreateCustom(const kube::Resource& resource, const std::string& ns, Manifest manifest) {
  return Send(ns, Creation(resource, ns, "?fieldValidation=Ignore"), std::move(manifest));
}

live::Task<kube::Reply> Calls::Patch(const kube::Resource& resource, const api::Ref& object, std::string patch,
                                     std::string_view subresource, live::Lane lane) {
  kube::Request request = live::Write{.subresource = subresource, .body = std::move(patch)}.To(resource, object);
  return lane == live::Lane::kUrgent ? Send(object.ns, std::move(request)) : writes_.Deliver(lane, std::move(request));
}

live::Attempt Calls::Delete(const kube::Resource& resource, const api::Ref& object) {
  return SendDeletion(resource, object, live::Delete(object).To(resource, object));
}

live::Attempt Calls::ForceDelete(const kube::Resource& resource, const api::Ref& object) {
  const live::Write write{
      .method = kube::Method::kDelete,
      .body = fmt::format(R"({{"gracePeriodSeconds":0,"preconditions":{{"uid":{}}}}})", api::Quote(object.uid))};
  return SendDeletion(resource, object, write.To(resource, object));
}

live::Attempt Calls::SendDeletion(kube::Resource resource, api::Ref object, kube::Request request) {
  live::Task<kube::Reply> sending = Send(object.ns, std::move(request));
  const kube::Reply reply = co_await sending;
  if (reply.ok() || reply.code == 404 || reply.code == 409) co_return Result<>();
  co_return Fail(fmt::format("cannot delete {} {}: {}", resource.Name(), object.key(), reply.Describe()));
}

}  // namespace berth::jobs
