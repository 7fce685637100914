#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "k8s/api/cluster.h"
#include "k8s/api/pod.h"
#include "k8s/api/scheduling.h"

namespace berth::workload {

inline constexpr std::string_view kDeployment = "Deployment";

struct Adapter;

// Names a gang.
struct GangKey {
  enum class Source : uint8_t { kPodGroup, kLabel, kWorkload, kLonePod };

  std::string ns;
  std::string name;
  Source source = Source::kLonePod;
  // What tells gangs of one name apart: a foreign PodGroup's API group, or a workload's kind and revision.
  std::string kind;

  auto operator<=>(const GangKey&) const = default;
};

GangKey KeyOfGroup(const api::PodGroup& group);

// The workload of that kind and name in the pod's namespace, or null.
using FindWorkload = std::function<const api::Workload*(std::string_view kind, std::string_view name)>;

struct Membership {
  GangKey gang;
  // The gang's minimum as the pod or its workload spells it. Empty if neither does.
  std::string minimum;
  // Empty if neither names one.
  std::string queue;
  // Likewise.
  std::string user;
  // The class whose priority the gang is to have, likewise.
  std::string priority_class;
  // Its workload is on hold.
  bool held = false;
  // The queue that another scheduler's label names. It counts only if berth has one that answers to it.
  std::string foreign_queue;
  // How long the pod may run, by such a label.
  std::optional<Duration> run_limit;
  // If an adapter knows the workload behind the pod's controller: that adapter, and the workload's name.
  const Adapter* adapter = nullptr;
  std::string workload;

  bool operator==(const Membership&) const = default;
};

// `workload` is the pod's controller, or null if that is not known. Naming `void_group` is as naming none.
Membership MembershipOf(const api::Pod& pod, const api::Meta* workload, std::string_view void_group = {},
                        const FindWorkload& find = {});
// The name of the PodGroup that Volcano makes for the pods of a controller.
std::string AutomaticGroupOf(const api::Owner& controller);
// berth names the groups of the Jobs that it admits likewise, and those are not.
bool IsAutomaticGroup(const api::Meta& group);
// Whether MembershipOf reads anything from this workload.
bool SteersItsPods(const api::Meta& workload);

// The queue that an object names, or empty.
std::string_view QueueNamedBy(const api::Meta& meta);
// Likewise. Only an annotation counts, since that is what the chart's policy guards.
std::string_view UserNamedBy(const api::Meta& meta);

// Where a pod stands in its gang.
struct Position {
  std::string role;
  // The first subgroup policy that selects the pod, or -1.
  int32_t policy = -1;
  // Equal for the pods of one subgroup, and for no others.
  std::string subgroup;

  auto operator<=>(const Position&) const = default;
};

// The role is left empty unless the group has a minimum for it.
Position PositionOf(const api::Pod& pod, const api::PodGroupSpec& group);

// Orders "worker-2" before "worker-10", so that the lowest indexes of a job start first.
bool NaturallyBefore(std::string_view a, std::string_view b);

}  // namespace berth::workload
