#pragma once

#include <cstddef>

#include "sim/plan.h"
#include "sim/scene.h"

namespace berth::sim {

// Sets up the plan's nodes, devices and queues, and takes some of them away.
class Operators {
 public:
  Operators(Scene& scene, const Plan& plan);

  // What goes mostly comes back under the same name, before the storm is over.
  void Upset();

 private:
  void RestoreNode(size_t index);
  void PublishDevices(size_t index, int first);
  void UpsetNode(size_t index);
  void RecreateQueue();
  void Soon(kube::Loop::Task task);

  Scene& scene_;
  const Plan& plan_;
};

}  // namespace berth::sim
