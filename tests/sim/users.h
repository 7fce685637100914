#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/cluster.h"
#include "sim/plan.h"
#include "sim/scene.h"

namespace berth::sim {

// Submits the plan's work, makes its pods as a workload's controller would, and changes its mind.
class Users {
 public:
  Users(Scene& scene, const Plan& plan, Cluster& cluster);

  // Deletes, fails, finishes, commands, scales or resubmits something.
  void Upset();
  // Takes away the object that berth is about to write, and if it can puts another of that name in its place.
  void Interfere(const std::string& key);
  void WithdrawAll();
  // Adds pods that ask for all that the nodes have of one resource, and so need berth to know that it is free.
  void AskForEverything();

 private:
  struct Tenant {
    Work work;
    bool submitted = false;
    bool due = false;
    // The pods that are not to be made again.
    std::set<std::string> spent;
  };

  Tenant* TenantOf(std::string_view object_name);
  void Notice(const std::string& key);
  void Submit(Tenant& tenant);
  void Withdraw(Tenant& tenant);
  void Tend(Tenant& tenant);
  void MakePods(Tenant& tenant, const Json* job);
  void ReportProgress(const Tenant& tenant, const std::string& job);

  void UpsetPod(const std::string& key);
  void UpsetWork(Tenant& tenant);
  void UpsetJob(Tenant& tenant);

  Scene& scene_;
  Cluster& cluster_;
  Duration lag_;
  // Keeps its size, since tasks point into it.
  std::vector<Tenant> tenants_;
  int commands_ = 0;
};

}  // namespace berth::sim
