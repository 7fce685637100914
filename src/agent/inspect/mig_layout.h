#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/nvml/library.h"
#include "base/result.h"
#include "base/string_map.h"
#include "k8s/api/json.h"

// How a node's GPUs are divided, in the terms of NVIDIA's mig-parted.
namespace berth::agent {

// Of one GPU. In MIG mode with no instances, it leaves the instances to claims and to people.
struct MigLayout {
  bool enabled = false;
  // By profile.
  StringMap<int64_t> counts;
  // Or as many as fit of this profile, or "balanced" for a mix of sizes.
  std::string fill;

  [[nodiscard]] bool has_instances() const { return !counts.empty() || !fill.empty(); }
  // Equal for equal layouts.
  [[nodiscard]] std::string Describe() const;
};

struct MigRule {
  // Each is empty for all: NVML's indexes, and PCI IDs such as 0x20B010DE.
  std::set<int64_t> devices;
  std::set<uint32_t> models;
  MigLayout layout;
};

// By name.
using MigLayouts = StringMap<std::vector<MigRule>>;

// Throws FieldError.
MigLayouts ReadMigLayouts(api::Json map);

// By `own`, or else by a built-in name such as "all-1g.5gb". Nothing if the layout leaves that GPU out.
Result<std::optional<MigLayout>> LayoutFor(const std::string& name, const MigLayouts& own, const nvml::Gpu& gpu,
                                           uint32_t model);

// The instances' profiles and places. The GPU must be in MIG mode, or it has no profiles.
Result<std::vector<nvml::MigInstance>> PlaceLayout(const MigLayout& layout, const nvml::Gpu& gpu);

// An error means that it never will.
Result<bool> HasLayout(const nvml::Gpu& gpu, const std::vector<nvml::MigInstance>& instances, const MigLayout& layout);

// Blocks. A layout that does not fit leaves the GPU as it was.
Result<> ApplyLayout(const nvml::Library& library, const nvml::Gpu& gpu, const MigLayout& layout);

}  // namespace berth::agent
