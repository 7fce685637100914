#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/why/snapshot.h"
#include "tools/why/target.h"

namespace berth::inspect {

// What a waiting gang asks for, and may be asked to change.
struct Ask {
  std::optional<api::PodGroup> group;
  // If its pods do not exist yet, those that its group describes.
  std::vector<api::Pod> pods;
  // Those of the pods that are yet to be allocated.
  std::vector<api::ResourceClaim> claims;
  // A queue to replace.
  std::optional<api::Queue> queue;
};

// Tries changed asks on the real engine, each against the same cluster.
class WhatIf {
 public:
  enum class Outcome : uint8_t { kWaits, kEvicts, kStarts };

  // Keeps the references.
  WhatIf(const Snapshot& snapshot, const Party& party);

  [[nodiscard]] const Ask& ask() const { return ask_; }
  [[nodiscard]] const std::vector<api::Object>& objects() const { return snapshot_.cluster.objects; }
  // Each try reads the whole cluster, so their number is bounded by its size. After that, every ask waits.
  Outcome Try(Ask ask);
  [[nodiscard]] bool exhausted() const { return tries_left_ == 0; }
  // Whether its group has minResources, which the ask leaves out if it has pods.
  [[nodiscard]] bool has_min_resources() const;

 private:
  void AddDescribedPods();
  void AddClaims();

  const Snapshot& snapshot_;
  const Party& party_;
  Ask ask_;
  size_t tries_left_;
};

}  // namespace berth::inspect
