#include "scheduler/volume_steps.h"

#include <fmt/format.h>

#include "k8s/api/encode.h"

namespace berth::scheduler {

Step ReserveVolume(const api::PersistentVolume* volume, const api::Ref& claim) {
  if (volume == nullptr) return Fail("its volume was deleted");
  if (volume->IsFor({.ns = claim.ns, .name = claim.name, .uid = claim.uid})) return std::nullopt;
  if (volume->claim) return Fail(fmt::format("volume {} went to {}", volume->meta.name, volume->claim->key()));
  return Write{.body = fmt::format(R"({{"metadata":{{{},"annotations":{{{}:"yes"}}}},"spec":{{"claimRef":{{)"
                                   R"("apiVersion":"v1","kind":"PersistentVolumeClaim",)"
                                   R"("namespace":{},"name":{},"uid":{}}}}}}})",
                                   Guard(volume->meta), api::Quote(api::kBoundByControllerAnnotation),
                                   api::Quote(claim.ns), api::Quote(claim.name), api::Quote(claim.uid))};
}

Step SelectNode(const api::PersistentVolumeClaim* claim, std::string_view node) {
  if (claim == nullptr) return Fail("it was deleted");
  if (claim->bound || claim->selected_node == node) return std::nullopt;
  if (!claim->selected_node.empty()) return Fail("it is being provisioned for node " + claim->selected_node);
  return Write{.body = fmt::format(R"({{"metadata":{{{},"annotations":{{{}:{}}}}}}})", Guard(claim->meta),
                                   api::Quote(api::kSelectedNodeAnnotation), api::Quote(node))};
}

Result<bool> VolumeIsBound(const api::PersistentVolumeClaim* claim, const api::PersistentVolume* volume,
                           const core::VolumeBinding& plan) {
  if (claim == nullptr || claim->meta.deleted) return Fail("it was deleted");
  if (claim->lost) return Fail("it lost its volume");
  if (claim->bound) return true;
  if (plan.volume.empty()) {
    if (claim->selected_node != plan.selected_node)
      return Fail("the provisioner gave up on node " + plan.selected_node);
  } else if (volume == nullptr || !volume->IsFor(claim->meta)) {
    return Fail(fmt::format("volume {} is no longer reserved for it", plan.volume));
  }
  return false;
}

}  // namespace berth::scheduler
