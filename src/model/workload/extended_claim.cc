#include "model/workload/extended_claim.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace berth::workload {

ExtendedClaim MakeExtendedClaim(const api::Pod& pod, const StringMap<std::string>& classes) {
  ExtendedClaim claim;
  for (size_t i = 0; i < pod.spec.containers.size(); ++i) {
    const api::Container& container = pod.spec.containers[i];
    size_t position = 0;
    for (const auto& [resource, amount] : container.requests) {
      const size_t j = position++;
      const std::string* device_class = Find(classes, resource);
      if (device_class == nullptr || !amount.positive()) continue;
      std::string request = fmt::format("container-{}-request-{}", i, j);
      claim.spec.requests.push_back(
          {.name = request, .alternatives = {{.device_class = *device_class, .count = amount.Value()}}});
      claim.mappings.push_back({.container = container.name, .resource = resource, .request = std::move(request)});
    }
  }
  return claim;
}

std::string ExtendedClaimName(const api::Pod& pod) {
  uint32_t hash = 2166136261U;  // FNV-1a, which every build computes alike.
  for (const unsigned char c : pod.meta.uid) hash = (hash ^ c) * 16777619U;
  constexpr size_t kLongestStem = 200;
  std::string stem = pod.meta.name.substr(0, kLongestStem);
  while (stem.ends_with('.')) stem.pop_back();
  return fmt::format("{}-extended-resources-{:08x}", stem, hash);
}

}  // namespace berth::workload
