#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"
#include "tools/doctor/checks.h"

namespace berth::doctor {

// Whose work is in which queue, as the objects themselves say. No scheduler needs to run.
struct Tenancy {
  struct Queue {
    // Empty for the root.
    std::string parent;
    std::set<std::string> allowed_namespaces;
    api::ResourceList deserved;
    api::ResourceList capability;
    // By berth's pods, with its descendants'.
    api::ResourceList used;
  };

  // One that has not finished.
  struct Pod {
    api::Meta meta;
    std::string queue;
    // Whether berth is its scheduler.
    bool ours = false;
    bool bound = false;
    bool preemptable = true;
    // What delays or prevents its eviction, in words.
    std::vector<std::string> protections;
    // With its claims' devices, under their class and under the extended resource that the class serves.
    api::ResourceList uses;
    // The devices of its own claims that are not allocated yet, under their class.
    api::ResourceList awaits;
    std::optional<Instant> started;
  };

  struct Group {
    api::Meta meta;
    std::string queue;
    bool completed = false;
    bool has_min_resources = false;
    bool has_pods = false;
    api::ResourceList min_resources;
  };

  // A Kubernetes Job, Volcano Job, RayJob or RayCluster that has not finished.
  struct Job {
    std::string kind;
    api::Meta meta;
    // Empty if berth has no part in it.
    std::string queue;
    bool suspended = false;
    bool names_queue = false;
  };

  // That queue, then its ancestors. It stops at a missing queue or a cycle.
  [[nodiscard]] std::vector<std::string> PathFrom(const std::string& queue) const;

  StringMap<Queue> queues;
  // For the namespaces that name one.
  StringMap<std::string> queue_of_namespace;
  // The extended resource of each DeviceClass that serves one.
  StringMap<std::string> resource_of_class;
  // By namespace and name.
  StringMap<Group> groups;
  std::vector<Pod> pods;
  std::vector<Job> jobs;
};

// Nothing if something could not be listed, which is then a finding.
std::optional<Tenancy> ReadTenancy(Examination& exam, const std::string& dra_version);

// Part of CheckChangedDefaults.
void CheckNewlyRead(Examination& exam, const Tenancy& tenancy);

}  // namespace berth::doctor
