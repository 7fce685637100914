#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "k8s/api/meta.h"
#include "k8s/client/resource.h"
#include "k8s/runtime/fair_gate.h"
#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write_queue.h"

namespace berth::jobs {

// The requests that the controller makes. Each is repeated until the API server has decided on it. Namespaces take
// turns, and leave urgent slots free for bindings however many pods are to be made or deleted.
class Calls {
 public:
  // Is called when the request's turn has come, since a batch of large pods takes long to write out.
  using Manifest = std::function<std::string()>;

  Calls(kube::Loop& loop, live::WriteQueue& writes)
      : writes_(writes), gate_(loop, {.in_all = 18, .each = 16}), large_gate_(loop, {.in_all = 2, .each = 1}) {}

  live::Task<kube::Reply> Get(const kube::Resource& resource, const api::Ref& object);
  // An unknown field is refused.
  live::Task<kube::Reply> Create(const kube::Resource& resource, const std::string& ns, Manifest manifest);
  // Answers as Create would, and creates nothing.
  live::Task<kube::Reply> DryRun(const kube::Resource& resource, const std::string& ns, Manifest manifest);
  // Drops the fields that an older CRD lacks.
  live::Task<kube::Reply> CreateCustom(const kube::Resource& resource, const std::string& ns, Manifest manifest);
  live::Task<kube::Reply> Patch(const kube::Resource& resource, const api::Ref& object, std::string patch,
                                std::string_view subresource = {}, live::Lane lane = live::Lane::kUrgent);
  // Both succeed if the object with that uid is gone, or on its way. The second waits for no kubelet.
  live::Attempt Delete(const kube::Resource& resource, const api::Ref& object);
  live::Attempt ForceDelete(const kube::Resource& resource, const api::Ref& object);

 private:
  live::Task<kube::Reply> Send(std::string ns, kube::Request request, Manifest body = nullptr);
  live::Attempt SendDeletion(kube::Resource resource, api::Ref object, kube::Request request);

  live::WriteQueue& writes_;
  live::FairGate gate_;
  live::FairGate large_gate_;
};

}  // namespace berth::jobs
