#pragma once

#include <string>
#include <vector>

#include "core/engine/overview.h"
#include "k8s/api/object.h"

namespace berth::inquiry {

// Why nodes and devices are cordoned. The engine does not keep that, since it bears on no decision.
class Cordons {
 public:
  // For objects of any kind.
  void Put(const api::Object& object);
  void Erase(const api::Object& object);

  // Adds the cordons of the diagnosis' selected nodes, and the reasons of all.
  void Explain(core::Diagnosis& diagnosis) const;

 private:
  // By node.
  StringMap<std::vector<core::Diagnosis::Cordon>> of_nodes_;
  // Those that give a reason, by name.
  StringMap<api::DeviceTaintRule> rules_;
};

}  // namespace berth::inquiry
