#pragma once

#include <string>
#include <string_view>

#include "k8s/api/meta.h"
#include "k8s/client/resource.h"
#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write_queue.h"

namespace berth::jobs {

// The requests that the controller makes. Each is repeated until the API server has decided on it.
class Calls {
 public:
  explicit Calls(live::WriteQueue& writes) : writes_(writes) {}

  live::Task<kube::Reply> Get(const kube::Resource& resource, const api::Ref& object);
  live::Task<kube::Reply> Create(const kube::Resource& resource, const std::string& ns, std::string manifest);
  // Answers as Create would, and creates nothing.
  live::Task<kube::Reply> Rehearse(const kube::Resource& resource, const std::string& ns, std::string manifest);
  live::Task<kube::Reply> Patch(const kube::Resource& resource, const api::Ref& object, std::string patch,
                                std::string_view subresource = {}, live::Lane lane = live::Lane::kUrgent);
  // Succeeds if the object with that uid is gone, or on its way.
  live::Attempt Delete(kube::Resource resource, api::Ref object);

 private:
  live::WriteQueue& writes_;
};

}  // namespace berth::jobs
