#include "model/workload/extended_claim.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "model/workload/requests.h"

namespace berth::workload {
namespace {

const std::string kServed = "example.com/gpu";

// Containers are spelt as "i8" for an init container with 8 devices, "s1" for a sidecar and "m4" for a main one.
api::Pod PodWithContainers(const std::vector<std::string>& containers) {
  api::Pod pod;
  for (const std::string& spelling : containers) {
    api::Container& container = pod.spec.containers.emplace_back();
    container.name = fmt::format("c{}", pod.spec.containers.size());
    if (spelling[0] == 'i') container.role = api::Container::Role::kInit;
    if (spelling[0] == 's') container.role = api::Container::Role::kSidecar;
    container.requests[kServed] = Quantity::Units(spelling[1] - '0');
  }
  return pod;
}

struct Handout {
  int64_t total = 0;
  // By container, the numbers of its devices.
  std::map<std::string, std::set<int64_t>> devices;
  size_t mappings = 0;
};

Handout HandOut(const api::Pod& pod) {
  const ExtendedClaim claim = MakeExtendedClaim(pod, {{kServed, "class"}});
  Handout handout{.mappings = claim.mappings.size()};
  for (const api::DeviceRequest& request : claim.spec.requests) {
    for (int64_t i = 0; i < request.alternatives.at(0).count; ++i, ++handout.total) {
      for (const ExtendedClaim::Mapping& mapping : claim.mappings) {
        if (mapping.request == request.name) handout.devices[mapping.container].insert(handout.total);
      }
    }
  }
  return handout;
}

TEST(ExtendedClaim, GivesAContainerOneRequestWhereOneCanDo) {
  for (const auto& containers : std::vector<std::vector<std::string>>{
           {"i8", "m8"}, {"i1", "m8"}, {"i8", "m4"}, {"i2", "i8", "m1"}, {"s1", "i7", "m7"}, {"i4", "m4", "m4"}}) {
    const Handout handout = HandOut(PodWithContainers(containers));
    EXPECT_EQ(handout.total, 8) << containers[0];
    EXPECT_EQ(handout.mappings, containers.size()) << containers[0];
  }
}

TEST(ExtendedClaim, HoldsTheEffectiveRequestAndSharesNothingThatIsInUse) {
  const std::vector<std::string> early = {"i0", "i1", "i3", "i7", "s1", "s2"};
  for (size_t n = 0; n < size_t{6} * 6 * 6 * 3 * 3; ++n) {
    const api::Pod pod = PodWithContainers({early[n % 6], early[n / 6 % 6], early[n / 36 % 6],
                                            fmt::format("m{}", n / 216 % 3), fmt::format("m{}", n / 648 * 2)});
    Handout handout = HandOut(pod);
    ASSERT_EQ(handout.total, EffectiveRequests(pod.spec)[kServed].Value()) << n;
    std::set<int64_t> in_use;
    for (const api::Container& container : pod.spec.containers) {
      const std::set<int64_t>& devices = handout.devices[container.name];
      ASSERT_GE(std::ssize(devices), container.requests.at(kServed).Value()) << n;
      for (const int64_t device : devices) ASSERT_FALSE(in_use.contains(device)) << n;
      if (container.role != api::Container::Role::kInit) in_use.insert(devices.begin(), devices.end());
    }
  }
}

}  // namespace
}  // namespace berth::workload
