#include "model/workload/extended_claim.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace berth::workload {
namespace {

using ContainerRole = api::Container::Role;

// What one container asks of one resource.
struct ContainerAsk {
  const api::Container* container = nullptr;
  std::string request;
  int64_t wanted = 0;
  // How many devices its request has. With none, the request is left out.
  int64_t own = 0;

  [[nodiscard]] bool is_init() const { return container->role == ContainerRole::kInit; }
};

// The requests whose devices an init container gets, of those of the containers that start after it has ended.
// Kubernetes 1.34 takes only one for a container, so several are the last resort.
std::vector<ContainerAsk*> Borrow(ContainerAsk& init, std::span<ContainerAsk> later) {
  std::vector<ContainerAsk*> lenders;
  int64_t missing = init.wanted;
  for (ContainerAsk& ask : later) {
    if (ask.own > 0) lenders.push_back(&ask);
    missing = std::max<int64_t>(0, missing - ask.own);
  }
  // A sidecar's request cannot grow, as it is in use beside the init containers that follow it.
  if (lenders.size() == 1 && lenders.front()->container->role != ContainerRole::kSidecar) {
    lenders.front()->own += missing;
  } else if (missing > 0) {
    init.own = missing;
    lenders.push_back(&init);
  }
  std::ranges::stable_sort(lenders, {}, &ContainerAsk::own);
  const auto enough = std::ranges::lower_bound(lenders, init.wanted, {}, &ContainerAsk::own);
  if (enough != lenders.end()) return {*enough};
  std::vector<ContainerAsk*> taken;
  for (int64_t left = init.wanted; left > 0; lenders.pop_back()) left -= taken.emplace_back(lenders.back())->own;
  return taken;
}

void AddResource(ExtendedClaim& claim, const api::PodSpec& spec, const std::string& resource,
                 const std::string& device_class) {
  std::vector<ContainerAsk> asks;
  for (size_t i = 0; i < spec.containers.size(); ++i) {
    const api::ResourceList& requests = spec.containers[i].requests;
    const auto entry = requests.find(resource);
    if (entry == requests.end() || !entry->second.positive()) continue;
    asks.push_back({.container = &spec.containers[i],
                    .request = fmt::format("container-{}-request-{}", i, std::distance(requests.begin(), entry)),
                    .wanted = entry->second.Value()});
  }
  for (size_t i = asks.size(); i-- > 0;) {
    ContainerAsk& ask = asks[i];
    if (!ask.is_init()) ask.own = ask.wanted;
    for (const ContainerAsk* giver : ask.is_init() ? Borrow(ask, std::span(asks).subspan(i + 1)) : std::vector{&ask}) {
      claim.mappings.push_back({.container = ask.container->name, .resource = resource, .request = giver->request});
    }
  }
  for (const ContainerAsk& ask : asks) {
    if (ask.own == 0) continue;
    claim.spec.requests.push_back(
        {.name = ask.request, .alternatives = {{.device_class = device_class, .count = ask.own}}});
  }
}

}  // namespace

ExtendedClaim MakeExtendedClaim(const api::Pod& pod, const StringMap<std::string>& classes) {
  ExtendedClaim claim;
  for (const auto& [resource, device_class] : classes) AddResource(claim, pod.spec, resource, device_class);
  return claim;
}

void NameResources(const ExtendedClaim& claim, std::string& text) {
  for (const ExtendedClaim::Mapping& each : claim.mappings) {
    const std::string request = "request \"" + each.request + "\"";
    for (size_t at = text.find(request); at != std::string::npos; at = text.find(request, at + each.resource.size()))
      text.replace(at, request.size(), each.resource);
  }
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
