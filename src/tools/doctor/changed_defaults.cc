// The work that the rules between tenants treat differently than the first release did.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "model/workload/accelerators.h"
#include "model/workload/annotations.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/tenancy.h"

namespace berth::doctor {
namespace {

using Affected = std::set<std::string>;

void ReportAffected(Examination& exam, std::string_view check, const Affected& affected, std::string_view what,
                    std::string advice) {
  if (affected.empty()) return;
  exam.Add(check, Finding::Level::kWarning,
           fmt::format("{}: {}", what, Few({affected.begin(), affected.end()}, kMostAffected)), std::move(advice));
}

// The nearest queue, from `queue` upwards, that other namespaces have as their own and that does not let `ns` in.
std::optional<std::string> QueueClosedTo(const Tenancy& tenancy, const Affected& owned, const std::string& ns,
                                         const std::string& queue) {
  const std::vector<std::string> path = tenancy.PathFrom(queue);
  const std::string* own = Find(tenancy.queue_of_namespace, ns);
  // Whoever gave the namespace a queue below an owned one has let it in.
  if (own != nullptr && std::ranges::count(path, *own) > 0) return std::nullopt;
  for (const std::string& name : path) {
    const std::set<std::string>& allowed = tenancy.queues.at(name).allowed_namespaces;
    if (owned.contains(name) && !allowed.contains(ns) && !allowed.contains("*")) return name;
  }
  return std::nullopt;
}

void CheckQueueAccess(Examination& exam, const Tenancy& tenancy) {
  Affected owned;
  for (const auto& [ns, queue] : tenancy.queue_of_namespace) {
    if (queue != "default" && queue != "root") owned.insert(queue);
  }
  std::set<std::pair<std::string, std::string>> uses;
  for (const Tenancy::Pod& pod : tenancy.pods) {
    if (pod.ours) uses.emplace(pod.meta.ns, pod.queue);
  }
  for (const auto& [key, group] : tenancy.groups) {
    if (!group.completed) uses.emplace(group.meta.ns, group.queue);
  }
  for (const Tenancy::Job& job : tenancy.jobs) uses.emplace(job.meta.ns, job.queue);

  StringMap<Affected> outsiders;
  for (const auto& [ns, queue] : uses) {
    if (const auto closed = QueueClosedTo(tenancy, owned, ns, queue)) outsiders[*closed].insert(ns);
  }
  for (const auto& [queue, namespaces] : outsiders) {
    Affected listed = tenancy.queues.at(queue).allowed_namespaces;
    listed.insert(namespaces.begin(), namespaces.end());
    ReportAffected(
        exam, "upgrade-queue-access", namespaces,
        fmt::format("queue {} is another namespace's own, and refuses new work from namespaces that use it", queue),
        fmt::format("To let them in: kubectl annotate --overwrite queue {} {}={}", queue, workload::kAllowedNamespaces,
                    fmt::join(listed, ",")));
  }
}

// The resources for which a child of each queue states a deserved amount.
StringMap<Affected> StatedAmongChildren(const Tenancy& tenancy) {
  StringMap<Affected> stated;
  for (const auto& [name, queue] : tenancy.queues) {
    for (const auto& [resource, amount] : queue.deserved) stated[queue.parent].insert(resource);
  }
  return stated;
}

void CheckProtections(Examination& exam, const Tenancy& tenancy) {
  StringMap<Affected> stated = StatedAmongChildren(tenancy);
  Affected borrowing;
  Affected unstated;
  for (const Tenancy::Pod& pod : tenancy.pods) {
    if (!pod.ours || pod.protections.empty() || pod.meta.ns == "kube-system") continue;
    bool above = false;
    bool without = false;
    for (const std::string& name : tenancy.PathFrom(pod.queue)) {
      const Tenancy::Queue& queue = tenancy.queues.at(name);
      for (const auto& [resource, amount] : pod.uses) {
        const Quantity* deserved = Find(queue.deserved, resource);
        above = above || (pod.bound && deserved != nullptr && queue.used.at(resource) > *deserved);
        without = without || (deserved == nullptr && stated[queue.parent].contains(resource));
      }
    }
    if (!above && !without) continue;
    (above ? borrowing : unstated)
        .insert(fmt::format("{} (queue {}; {})", pod.meta.key(), pod.queue, fmt::join(pod.protections, " and ")));
  }
  ReportAffected(exam, "upgrade-protection", borrowing, "protected pods run in queues that use more than they deserve",
                 "Pods that ran before the upgrade keep their protection. Their successors can be evicted "
                 "maxReclaimDelay after a warning. Raise the queue's deserved, or set maxReclaimDelay: never.");
  ReportAffected(
      exam, "upgrade-no-deserved", unstated,
      "protected pods are in queues that state no deserved amount, while a sibling does",
      "Such a queue has what its siblings' amounts leave. Beyond that, new pods are not protected, and those "
      "that are not preemptable do not start. State the queue's deserved.");
}

// By queue, what its pods without a node and its groups without pods ask for.
StringMap<api::ResourceList> WaitingIn(const Tenancy& tenancy) {
  StringMap<api::ResourceList> waiting;
  const auto add = [&](const std::string& queue, const api::ResourceList& amounts) {
    for (const auto& [resource, amount] : amounts) waiting[queue][resource] += amount;
  };
  for (const Tenancy::Pod& pod : tenancy.pods) {
    if (!pod.ours || pod.bound) continue;
    add(pod.queue, pod.uses);
    add(pod.queue, pod.awaits);
  }
  for (const auto& [key, group] : tenancy.groups) {
    if (!group.has_pods && !group.completed) add(group.queue, group.min_resources);
  }
  return waiting;
}

void CheckRebalancing(Examination& exam, const Tenancy& tenancy) {
  StringMap<Affected> stated = StatedAmongChildren(tenancy);
  // Where no sibling states an amount, the queues share by weight, as they always have.
  const auto borrows = [&](const std::string& name, const std::string& resource, Quantity more) {
    return std::ranges::any_of(tenancy.PathFrom(name), [&](const std::string& each) {
      const Tenancy::Queue& queue = tenancy.queues.at(each);
      const Quantity* used = Find(queue.used, resource);
      const Quantity* deserved = Find(queue.deserved, resource);
      return stated[queue.parent].contains(resource) &&
             (used != nullptr ? *used : Quantity()) + more > (deserved != nullptr ? *deserved : Quantity());
    });
  };
  StringMap<Affected> would_borrow;
  for (const auto& [queue, amounts] : WaitingIn(tenancy)) {
    for (const auto& [resource, amount] : amounts) {
      const bool gpus = resource.starts_with("deviceclass/") || workload::NamesAnAccelerator(resource);
      if (gpus && amount.positive() && borrows(queue, resource, amount)) would_borrow[resource].insert(queue);
    }
  }
  const Instant long_ago = exam.client().loop().Now() - std::chrono::hours(4);
  Affected borrowers;
  for (const Tenancy::Pod& pod : tenancy.pods) {
    if (!pod.ours || !pod.bound || !pod.started || *pod.started > long_ago || pod.meta.ns == "kube-system") continue;
    for (const auto& [resource, amount] : pod.uses) {
      const Affected* queues = Find(would_borrow, resource);
      if (queues != nullptr && queues->size() > queues->count(pod.queue) && borrows(pod.queue, resource, Quantity()))
        borrowers.insert(fmt::format("{} (queue {})", pod.meta.key(), pod.queue));
    }
  }
  ReportAffected(exam, "upgrade-rebalancing", borrowers,
                 "pods have run for over 4 hours in queues that borrow GPUs, while another queue waits to borrow",
                 "Some can be evicted, once, so that the borrowers share what is lent. To prevent that, set "
                 "rebalanceAfter: never.");
}

void CheckCeilings(Examination& exam, const Tenancy& tenancy) {
  Affected ceilings;
  for (const auto& [name, queue] : tenancy.queues) {
    for (const auto& [device_class, resource] : tenancy.resource_of_class) {
      const Quantity* ceiling = Find(queue.capability, resource);
      if (ceiling == nullptr) continue;
      const Quantity* used = Find(queue.used, resource);
      ceilings.insert(fmt::format("{} ({} of {} {} in use)", name, used != nullptr ? used->ToString() : "0",
                                  ceiling->ToString(), resource));
    }
  }
  ReportAffected(exam, "upgrade-ceilings", ceilings,
                 "ceilings on an extended resource count DRA claims too, in the queues",
                 "Nothing is evicted, but a queue that is over its capability starts nothing more. Raise it if the "
                 "claims were meant to come on top.");

  StringMap<StringMap<int>> counts;
  for (const Tenancy::Pod& pod : tenancy.pods) {
    const std::string* queue = Find(tenancy.queue_of_namespace, pod.meta.ns);
    if (queue != nullptr && !pod.ours && workload::Setting(pod.meta, workload::kChargeToGroup) != "true")
      ++counts[*queue][pod.meta.ns];
  }
  Affected charged;
  for (const auto& [queue, namespaces] : counts) {
    for (const auto& [ns, count] : namespaces) charged.insert(fmt::format("{} in {} (queue {})", count, ns, queue));
  }
  ReportAffected(exam, "upgrade-other-schedulers", charged,
                 "other schedulers' pods are charged to the queue that their namespace names",
                 "Raise that queue's deserved and capability by what they use, or move them to another namespace.");
}

void CheckEmptyGroups(Examination& exam, const Tenancy& tenancy) {
  Affected empty;
  for (const auto& [key, group] : tenancy.groups) {
    // A group that describes its pods has always had a timeout.
    const bool described = group.meta.annotations.contains("berth.dev/pod-sets");
    if (group.has_min_resources && !group.has_pods && !group.completed && !described) empty.insert(key);
  }
  ReportAffected(exam, "upgrade-empty-groups", empty, "PodGroups have minResources and no pods",
                 "What such a group holds can be reclaimed, and is released after admissionTimeout. To keep GPUs free "
                 "for a team, give its queue a guarantee.");
}

void CheckVgpuPods(Examination& exam, const Tenancy& tenancy) {
  Affected asking;
  for (const Tenancy::Pod& pod : tenancy.pods) {
    const auto is_vgpu = [](const auto& use) { return use.first.starts_with("volcano.sh/vgpu-"); };
    if (pod.ours && std::ranges::any_of(pod.uses, is_vgpu)) asking.insert(pod.meta.key());
  }
  ReportAffected(
      exam, "upgrade-vgpu", asking, "pods ask for volcano.sh/vgpu-*, which berth does not support",
      "Those that run go on, and new ones wait. Ask for a memory slice or a MIG device through DRA instead.");
}

void CheckSuspendedJobs(Examination& exam, const Tenancy& tenancy) {
  Affected suspended;
  for (const Tenancy::Job& job : tenancy.jobs) {
    if (job.suspended && !job.names_queue && tenancy.queue_of_namespace.contains(job.meta.ns) &&
        workload::Setting(job.meta, "kueue.x-k8s.io/queue-name").empty()) {
      suspended.insert(fmt::format("{} {}", job.kind, job.meta.key()));
    }
  }
  ReportAffected(exam, "upgrade-suspended-jobs", suspended, "jobs are suspended in namespaces that name a queue",
                 "Those from before the upgrade stay suspended until you resume them. One that is created suspended "
                 "there afterwards is admitted and started.");
}

}  // namespace

void CheckChangedDefaults(Examination& exam, const std::string& dra_version) {
  const std::optional<Tenancy> tenancy = ReadTenancy(exam, dra_version);
  if (!tenancy) return;
  const size_t before = exam.findings().size();
  for (const auto check : {CheckQueueAccess, CheckProtections, CheckRebalancing, CheckCeilings, CheckEmptyGroups,
                           CheckVgpuPods, CheckSuspendedJobs, CheckNewlyRead}) {
    check(exam, *tenancy);
  }
  CheckAgentDefaults(exam);
  if (exam.findings().size() == before) exam.Add("upgrade", Finding::Level::kOk, "no changed default affects any work");
}

}  // namespace berth::doctor
