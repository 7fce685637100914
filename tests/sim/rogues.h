#pragma once

#include <string>
#include <vector>

#include "sim/plan.h"
#include "sim/scene.h"

namespace berth::sim {

// What a tenant with the role `edit` can do to get or keep more than its share, and the queue that then asks for its
// own.
class Rogues {
 public:
  explicit Rogues(Scene& scene) : scene_(scene) {}

  // One of the next three.
  void Upset();
  // Marks a running pod, or all the pods of its work, as not preemptable or as cooling down.
  void ProtectLate();
  // Takes a queue past its ceiling on memory, by nodeName or by a resize.
  void Trespass();
  // Makes a PodGroup with minResources that never gets a pod.
  void HoldForNobody();
  // Deletes a pod that has a long grace period.
  void LeaveSlowly();
  // Makes kRefusedPod, with a priority that lets it evict.
  void SubmitRefusedPod();

  // Makes a queue that deserves all of one resource that the others' stated shares leave, and a pod for each unit.
  // Returns the pods' names.
  std::vector<std::string> ClaimShare();

 private:
  // The pods that have a node and are not leaving.
  [[nodiscard]] std::vector<std::string> RunningPods() const;

  Scene& scene_;
  int made_ = 0;
};

}  // namespace berth::sim
