// How pods use Volcano's API. Its PodGroup is berth's own, and k8s/api reads it.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "model/workload/adapters/adapter.h"
#include "model/workload/annotations.h"

namespace berth::workload {
namespace {

NamedTopology VolcanoTopology(const api::Meta& pod) {
  constexpr std::string_view kMode = "volcano.sh/network-topology-mode";
  constexpr std::string_view kHighestTier = "volcano.sh/network-topology-highest-tier";
  const std::string_view mode = Setting(pod, kMode);
  const std::string_view tier = Setting(pod, kHighestTier);
  if (mode.empty() && tier.empty()) return std::nullopt;
  // As in Volcano, any other mode is hard.
  const auto lower = [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); };
  api::NetworkTopology topology{.hard = !std::ranges::equal(mode, std::string_view("soft"), {}, lower),
                                .highest_tier = ReadInt(tier)};
  if (topology.hard && !tier.empty() && !topology.highest_tier) {
    return Fail(fmt::format("{} is \"{}\", which is not a whole number", kHighestTier, tier));
  }
  return topology;
}

}  // namespace

Adapter VolcanoAdapter() {
  return {.group_of = [](const api::Pod& pod) { return Setting(pod.meta, "scheduling.k8s.io/group-name"); },
          .minimum_key = kGroupMinMember,
          .topology = VolcanoTopology};
}

}  // namespace berth::workload
