#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "controllers/cleanup/reaper.h"
#include "k8s/runtime/watches.h"

namespace berth::cleanup {

// The pods that hold GPUs, and the workloads that they belong to.
class GpuHolders {
 public:
  struct Pod {
    // With no labels, and only the annotations under berth.dev/.
    api::Meta meta;
    std::string node;
    std::string scheduler_name;
    std::string queue;
    std::string group;
    std::optional<Subject> controller;
    // Still waiting for a node, or starting.
    bool pending = false;
    int64_t plugin_gpus = 0;
    std::vector<std::string> claims;
  };

  struct Workload {
    // The topmost controller, or the pod if it has none. Under a CronJob, the Job.
    Subject subject;
    bool has_clock = false;
    std::string queue;
    // Of the owners that are watched from the top down, then of the pods.
    std::vector<Scope> scopes;
    // Valid until the loop next runs.
    std::vector<const Pod*> pods;
  };

  GpuHolders(live::Watches& watches, const std::function<void()>& listed);

  [[nodiscard]] bool synced() const;
  // By the subject's uid. DaemonSets, static pods and kube-system are left out.
  [[nodiscard]] StringMap<Workload> Workloads() const;
  // The GPUs of the pods under that owner, at any depth, or of that pod. A shared claim counts once.
  [[nodiscard]] int64_t GpusUnder(std::string_view uid) const;

 private:
  struct Owner {
    Scope scope;
    std::string queue;
    bool has_clock = false;
    std::optional<Subject> controller;
  };

  void PutPod(api::Json json);
  void PutClaim(api::Json json);
  void PutOwner(std::string_view kind, api::Json json);
  void Erase(const std::string& uid);
  [[nodiscard]] bool HoldsGpus(const Pod& pod) const;
  // From the pod itself upwards.
  [[nodiscard]] std::vector<Subject> LineOf(const Pod& pod) const;

  // All by uid, but claims by key.
  StringTable<Pod> pods_;
  StringTable<Owner> owners_;
  StringTable<int64_t> claim_gpus_;
  // The uids of each controller and of a pod or an owner that it controls.
  std::set<std::pair<std::string, std::string>> dependents_;
  std::vector<const live::Feed*> feeds_;
};

}  // namespace berth::cleanup
