#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "core/numa/ask.h"

// Predicts the kubelet's Topology Manager under the two policies that reject pods. A zone is a NUMA node.
//
// A resource's width is the size of the smallest set of zones whose totals cover the request. A container, or with pod
// scope the pod, is admitted if all its resources have one width and some set of that size has them all free; it gets
// the set with the lowest mask. Under single-numa-node the width must be 1.
namespace berth::core {

// A bit for each zone.
using ZoneMask = uint64_t;
inline constexpr size_t kMostZones = 63;
// An amount of each resource for each zone.
using ByZone = std::vector<workload::Totals>;

struct NumaLayout {
  // As opposed to the policy "restricted".
  bool single_zone = true;
  bool pod_scope = false;
  // What widths are measured by: all CPUs and devices, and the allocatable memory.
  ByZone totals;
  // The resources that the kubelet pins, and those of them that are memory or huge pages.
  std::vector<workload::ResourceId> pinned;
  std::vector<workload::ResourceId> memory;

  bool operator==(const NumaLayout&) const = default;
};

// What one pod has of the zones.
struct ZoneUse {
  struct Share {
    size_t zone = 0;
    workload::ResourceId key;
    Quantity amount;
  };

  // At most one for a zone and a key.
  std::vector<Share> shares;
  // The sets that its memory is pinned to. Memory of other pods goes to the same set or to a disjoint one.
  std::vector<ZoneMask> memory_sets;

  void PostTo(ByZone& amounts, int sign) const;
  [[nodiscard]] bool FitsIn(const ByZone& amounts) const;
};

struct NumaRoom {
  ByZone free;
  std::vector<ZoneMask> memory_sets;

  [[nodiscard]] bool BarsMemoryFrom(ZoneMask set) const;
};

struct NumaRejection {
  enum class Cause : uint8_t {
    // No set of `width` zones has it free.
    kFragmented,
    // The same, among the sets that hold what an init container had.
    kTiedByInit,
    // Its resources need more zones than the policy allows, or differ in how many.
    kTooWide,
    kUnequalWidths,
  };

  Cause cause = Cause::kFragmented;
  workload::Amounts asked;
  size_t width = 1;
};

// The part of the ask that this kubelet pins.
NumaAsk PinnedPart(const NumaAsk& ask, const std::vector<workload::ResourceId>& pinned);

Result<ZoneUse, NumaRejection> Admit(const NumaLayout& layout, NumaRoom room, const NumaAsk& ask);

// Takes the pod's peak from one zone after another, without alignment. Nothing if all together have too little.
std::optional<ZoneUse> Spread(const NumaLayout& layout, ByZone free, const NumaAsk& ask);

std::string Describe(const NumaRejection& rejection, const NumaLayout& layout, const workload::ResourceNames& names);

}  // namespace berth::core
