#pragma once

#include <string>

#include "core/engine/effects.h"
#include "k8s/api/object.h"

namespace berth::scheduler {

// Stands in for the parts that write: it logs what the engine decides, and how that compares with what the cluster's
// real scheduler then does.
class Shadow {
 public:
  // To be told of every object that the watches bring or take.
  void Put(const api::Object& object);
  void Erase(const api::Object& object);

  void Add(const core::Effects& effects);
  void Add(const core::Report& report);

 private:
  struct Verdict {
    std::string uid;
    // Empty for a pod that would wait.
    std::string node;
    std::string cause;
  };

  // For each pod that has no node yet.
  StringTable<Verdict> verdicts_;
};

}  // namespace berth::scheduler
