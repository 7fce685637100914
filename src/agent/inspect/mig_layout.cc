#include "agent/inspect/mig_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "k8s/api/settings.h"

namespace berth::agent {
namespace {

using Profiles = std::vector<const nvml::MigProfile*>;

constexpr std::string_view kBalanced = "balanced";

uint32_t ReadPciModel(api::Json value) {
  // Without quotes, YAML has made a number of it.
  if (!value.is_string()) return static_cast<uint32_t>(api::ReadAtLeast(value, 0));
  const std::string text = value.String();
  const char* end = text.data() + text.size();
  uint32_t model = 0;
  if (text.size() != 10 || !text.starts_with("0x") || std::from_chars(text.data() + 2, end, model, 16).ptr != end)
    value.Reject("must be a PCI device and vendor, such as 0x20B010DE");
  return model;
}

MigRule ReadMigRule(api::Json item) {
  api::RejectUnknownKeys(item, {"devices", "device-filter", "mig-enabled", "mig-devices"});
  MigRule rule;
  const api::Json devices = item["devices"];
  if (devices.is_array() ? devices.Items().empty() : !devices.is_string() || devices.View() != "all")
    devices.Reject("must be all, or a list of GPUs' indexes");
  if (devices.is_array()) {
    for (const api::Json index : devices.Items()) rule.devices.insert(api::ReadAtLeast(index, 0));
  }
  if (const api::Json filter = item["device-filter"]) {
    for (const api::Json model : filter.is_array() ? filter.Items() : std::vector{filter})
      rule.models.insert(ReadPciModel(model));
  }
  if (!item["mig-enabled"]) item["mig-enabled"].Reject("is required");
  rule.layout.enabled = item["mig-enabled"].Bool();
  item["mig-devices"].ForEachField([&](std::string_view profile, api::Json count) {
    if (!rule.layout.enabled) count.Reject("needs mig-enabled: true");
    if (api::ReadAtLeast(count, 0) > 0) rule.layout.counts[std::string(profile)] = count.Int();
  });
  return rule;
}

Result<const nvml::MigProfile*> FindProfile(const nvml::Gpu& gpu, const std::string& name) {
  std::vector<std::string_view> names;
  for (const nvml::MigProfile& profile : gpu.mig_profiles) {
    // A label's value cannot hold a plus.
    if (profile.name == name || profile.resource() == "nvidia.com/mig-" + name) return &profile;
    names.push_back(profile.name);
  }
  return Fail(fmt::format("it has no MIG profile {}, only {}", name, fmt::join(names, ", ")));
}

// Two instances of one slice, and one each of two and three, where the GPU has those.
Profiles BalancedProfiles(const nvml::Gpu& gpu) {
  Profiles chosen;
  for (const uint32_t slices : {1U, 1U, 2U, 3U}) {
    const nvml::MigProfile* least = nullptr;
    for (const nvml::MigProfile& profile : gpu.mig_profiles) {
      if (profile.compute_slices != slices || !profile.name.ends_with("gb")) continue;
      if (least == nullptr || profile.memory_bytes < least->memory_bytes) least = &profile;
    }
    if (least != nullptr) chosen.push_back(least);
  }
  return chosen;
}

// One for each instance.
Result<Profiles> ProfilesIn(const MigLayout& layout, const nvml::Gpu& gpu) {
  if (layout.fill == kBalanced) return BalancedProfiles(gpu);
  Profiles profiles;
  StringMap<int64_t> counts = layout.counts;
  if (!layout.fill.empty()) counts[layout.fill] = 0;
  for (const auto& [name, count] : counts) {
    const Result<const nvml::MigProfile*> profile = FindProfile(gpu, name);
    if (!profile) return std::unexpected(profile.error());
    if (count > (*profile)->most) return Fail(fmt::format("it has room for only {} of {}", (*profile)->most, name));
    profiles.insert(profiles.end(), count == 0 ? (*profile)->most : count, *profile);
  }
  return profiles;
}

bool PlaceRest(const Profiles& profiles, std::vector<nvml::MigInstance>& placed) {
  if (placed.size() == profiles.size()) return true;
  const nvml::MigProfile& profile = *profiles[placed.size()];
  for (const nvml::MigPlacement place : profile.placements) {
    // Equal instances go in order, so that no arrangement is tried twice.
    const auto is_in_the_way = [&](const nvml::MigInstance& other) {
      const nvml::MigPlacement theirs = other.placement;
      return place.start < theirs.start + theirs.size &&
             (theirs.start < place.start + place.size || other.profile_id == profile.id);
    };
    if (std::ranges::any_of(placed, is_in_the_way)) continue;
    placed.push_back({.profile_id = profile.id, .placement = place});
    if (PlaceRest(profiles, placed)) return true;
    placed.pop_back();
  }
  return false;
}

Result<> DestroyInstances(const nvml::Library& library, const std::string& uuid) {
  const Result<std::vector<nvml::MigInstance>> instances = library.MigInstances(uuid);
  if (!instances) return std::unexpected(instances.error());
  for (const nvml::MigInstance& instance : *instances) {
    if (Result<> destroyed = library.DestroyMigInstance(uuid, instance.gpu_instance); !destroyed) return destroyed;
  }
  return {};
}

Result<nvml::Gpu> EnterMigMode(const nvml::Library& library, const nvml::Gpu& gpu) {
  if (gpu.mig_enabled) return gpu;
  if (const Result<> set = library.SetMigMode(gpu.uuid, true); !set) return std::unexpected(set.error());
  const Result<nvml::Survey> survey = library.SurveyGpus();
  if (!survey) return std::unexpected(survey.error());
  const auto found = std::ranges::find(survey->gpus, gpu.uuid, &nvml::Gpu::uuid);
  if (found == survey->gpus.end() || !found->mig_enabled)
    return Fail("its MIG mode takes a reset or a reboot to begin");
  return *found;
}

}  // namespace

std::string MigLayout::Describe() const {
  std::string text = (enabled ? "on " : "off ") + fill;
  for (const auto& [profile, count] : counts) text += fmt::format(" {}={}", profile, count);
  return text;
}

MigLayouts ReadMigLayouts(api::Json map) {
  MigLayouts layouts;
  map.ForEachField([&](std::string_view name, api::Json rules) {
    std::vector<MigRule>& read = layouts[std::string(name)];
    for (const api::Json item : rules.Items()) read.push_back(ReadMigRule(item));
  });
  return layouts;
}

Result<std::optional<MigLayout>> LayoutFor(const std::string& name, const MigLayouts& own, const nvml::Gpu& gpu,
                                           uint32_t model) {
  if (const std::vector<MigRule>* rules = Find(own, name)) {
    for (const MigRule& rule : *rules) {
      if ((rule.devices.empty() || rule.devices.contains(gpu.index)) &&
          (rule.models.empty() || rule.models.contains(model)))
        return rule.layout;
    }
    return std::nullopt;
  }
  if (name == "all-disabled") return MigLayout();
  if (name == "all-enabled") return MigLayout{.enabled = true};
  const std::string fill = name.starts_with("all-") ? name.substr(4) : "";
  if (fill == kBalanced || fill.contains("g.")) return MigLayout{.enabled = true, .fill = fill};
  return Fail("no layout of that name is built in or in the agent's mig.layouts");
}

Result<std::vector<nvml::MigInstance>> PlaceLayout(const MigLayout& layout, const nvml::Gpu& gpu) {
  Result<Profiles> profiles = ProfilesIn(layout, gpu);
  if (!profiles) return std::unexpected(profiles.error());
  std::ranges::stable_sort(*profiles, std::greater(), &nvml::MigProfile::memory_bytes);
  std::vector<nvml::MigInstance> placed;
  if (!PlaceRest(*profiles, placed)) return Fail("the layout's instances do not fit on it together");
  return placed;
}

Result<bool> HasLayout(const nvml::Gpu& gpu, const std::vector<nvml::MigInstance>& instances, const MigLayout& layout) {
  if (layout.enabled && !gpu.mig_capable) return Fail("it does not support MIG");
  if (gpu.mig_enabled != layout.enabled || !layout.has_instances()) return gpu.mig_enabled == layout.enabled;
  const Result<std::vector<nvml::MigInstance>> wanted = PlaceLayout(layout, gpu);
  if (!wanted) return std::unexpected(wanted.error());
  const auto is_whole = [](const nvml::MigInstance& each) { return !each.uuid.empty() && each.subdivisions.empty(); };
  return std::ranges::all_of(instances, is_whole) &&
         std::ranges::is_permutation(instances, *wanted, {}, &nvml::MigInstance::profile_id,
                                     &nvml::MigInstance::profile_id);
}

Result<> ApplyLayout(const nvml::Library& library, const nvml::Gpu& gpu, const MigLayout& layout) {
  if (!layout.enabled) {
    const Result<> destroyed = DestroyInstances(library, gpu.uuid);
    return destroyed ? library.SetMigMode(gpu.uuid, false) : destroyed;
  }
  const Result<nvml::Gpu> divisible = EnterMigMode(library, gpu);
  if (!divisible) return std::unexpected(divisible.error());
  const Result<std::vector<nvml::MigInstance>> wanted = PlaceLayout(layout, *divisible);
  if (!wanted) {
    if (!gpu.mig_enabled) (void)library.SetMigMode(gpu.uuid, false);
    return std::unexpected(wanted.error());
  }
  if (wanted->empty()) return {};
  if (Result<> destroyed = DestroyInstances(library, gpu.uuid); !destroyed) return destroyed;
  for (const nvml::MigInstance& each : *wanted) {
    const Result<nvml::MigInstance> made = library.CreateMigInstance(gpu.uuid, each.profile_id, each.placement);
    if (!made) return std::unexpected(made.error());
  }
  return {};
}

}  // namespace berth::agent
