#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/engine/policy.h"
#include "core/ledger/records.h"
#include "k8s/api/object.h"
#include "model/workload/adapters/kueue.h"

namespace berth::core {

// The objects that steer pods and take no resources themselves: namespaces, workloads, priority classes and the like.
// A call that changes it returns whether any answer may have changed.
class Catalog {
 public:
  explicit Catalog(const Policy& policy) : policy_(policy) {}

  bool Put(const api::Workload& object, bool exists);
  bool Put(const api::Queue& object, bool exists) { return aliases_.Put(object.meta, exists); }
  bool Put(const api::Namespace& object, bool exists);
  bool Put(const api::PriorityClass& object, bool exists);
  bool Put(const api::ComputeDomain& object, bool exists);
  // For any PodGroup. Only those that Volcano made for a controller's pods are kept.
  bool Put(const api::PodGroup& object, bool exists);

  [[nodiscard]] bool IsOurs(const api::Pod& pod) const;
  // Another scheduler places it, and its group pays for it.
  [[nodiscard]] bool IsGuest(const api::Pod& pod) const;
  // Whether the pod belongs to a gang, and so to a queue.
  [[nodiscard]] bool IsCharged(const api::Pod& pod) const;
  [[nodiscard]] workload::Membership MembershipOf(const api::Pod& pod) const;
  // Null unless it steers its pods, or an adapter reads it.
  [[nodiscard]] const api::Workload* FindWorkload(std::string_view kind, std::string_view ns,
                                                  std::string_view name) const;
  [[nodiscard]] const workload::QueueAliases& aliases() const { return aliases_; }

  // The one that the namespace names, or else "default".
  [[nodiscard]] std::string_view QueueOf(std::string_view ns) const;
  // The queue, or the nearest above it, that takes no work from the namespace. Null if there is none.
  [[nodiscard]] const Queue* ClosedTo(std::string_view ns, const Queue& queue) const;

  [[nodiscard]] const api::PriorityClass* FindPriorityClass(std::string_view name) const {
    return Find(priority_classes_, name);
  }
  [[nodiscard]] int32_t DefaultPriority() const;
  // Its uid, or empty.
  [[nodiscard]] std::string ComputeDomainOf(const Pod& pod) const;

 private:
  const Policy& policy_;
  // By kind, namespace and name.
  StringMap<api::Workload> workloads_;
  workload::QueueAliases aliases_;
  // By namespace and name.
  StringMap<api::PodGroupSpec> automatic_groups_;
  StringMap<std::string> namespace_queues_;
  // How many namespaces name each queue.
  StringMap<int32_t> owners_;
  StringMap<api::PriorityClass> priority_classes_;
  // By the key of their claim template.
  StringMap<api::Ref> compute_domains_;
};

}  // namespace berth::core
