#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/engine.h"
#include "core/engine/test_objects.h"
#include "core/engine/test_topology.h"
#include "model/workload/pod_sets.h"

namespace berth::core::testing {

// A busy cluster of any size around an engine, for benchmarks and soaks. For every 5 nodes it has a queue, 40 GPUs and
// about 150 pods, which ask for a quarter more GPUs than there are. docs/benchmarks.md describes the mix.
class Fleet {
 public:
  static constexpr int kNodesPerTeam = 5;
  static constexpr int kJobsPerTeam = 128;
  static constexpr int kTeamsPerDepartment = 20;

  // With `flat`, every team's queue hangs from the root.
  Fleet(int nodes, bool flat) : nodes_(nodes), teams_(nodes / kNodesPerTeam), flat_(flat) { PutCluster(); }

  // Every fourth team is late: it submits only when `late` is true, and the others only when it is not.
  void Submit(bool late) {
    for (int i = 0; i < teams_ * kJobsPerTeam; ++i) {
      const int team = i % teams_;
      if ((team % 4 == 3) == late) Create(jobs_.emplace_back(Draw(team, late)));
    }
  }

  // One job ends or is withdrawn, and its team submits another like it.
  void Replace() {
    Job& job = jobs_[random_() % jobs_.size()];
    for (int i = 0; i < job.pods; ++i) Delete(PodName(job, i));
    if (job.grouped()) engine_->Erase(api::PodGroup{.meta = MetaNamed(job.name, "default")});
    unadmitted_.erase(job.name);
    job.name = fmt::format("job{}", ++serial_);
    Create(job);
  }

  void Cordon(int node, bool cordoned) {
    api::Node object = NodeAt(node);
    object.unschedulable = cordoned;
    engine_->Put(std::move(object));
  }

  // One round and one report, carried out as an API server and the jobs' controllers would. False if nothing came of
  // it.
  bool Step(Duration later) {
    const Effects effects = engine_->Decide(now_ += later);
    const Report report = engine_->TakeReport();
    for (const Start& start : effects.starts) {
      for (const Binding& binding : start.bindings) Bind(binding);
    }
    for (const EvictionPlan& plan : effects.evictions) {
      for (const Eviction& eviction : plan.evictions) Recreate(eviction.pod);
    }
    const bool admitted = CreateAdmitted(report);
    return admitted || !effects.starts.empty() || !effects.evictions.empty();
  }

  // Gives every object to a new engine, which has yet to decide. Returns the old one.
  std::unique_ptr<Engine> Restart() {
    std::unique_ptr<Engine> old = std::exchange(engine_, std::make_unique<Engine>());
    PutCluster();
    const auto copy = [&](const std::string& name) {
      if (const api::Pod* pod = old->FindPod("default/" + name)) engine_->Put(*pod);
      if (const api::ResourceClaim* claim = old->FindClaim("default/" + name)) engine_->Put(*claim);
    };
    for (const Job& job : jobs_) {
      if (job.grouped()) engine_->Put(GroupOf(job));
      for (int i = 0; i < job.pods; ++i) copy(PodName(job, i));
    }
    return old;
  }

  [[nodiscard]] int64_t CountPods(bool only_waiting) const {
    int64_t count = 0;
    for (const Job& job : jobs_) {
      for (int i = 0; i < job.pods; ++i) {
        const api::Pod* pod = engine_->FindPod("default/" + PodName(job, i));
        count += !only_waiting || pod == nullptr || pod->spec.node_name.empty() ? 1 : 0;
      }
    }
    return count;
  }

  Engine& engine() { return *engine_; }
  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] size_t jobs() const { return jobs_.size(); }
  [[nodiscard]] int64_t bindings() const { return bindings_; }
  [[nodiscard]] int64_t evictions() const { return evictions_; }

 private:
  static constexpr int kNodesPerRack = 10;
  static constexpr int kRacksPerBlock = 10;
  static constexpr int kGpusPerNode = 8;
  static constexpr int kGpusPerTeam = kNodesPerTeam * kGpusPerNode;

  struct Job {
    std::string name;
    int team = 0;
    int pods = 1;
    int minimum = 1;
    int cpus = 1;
    int gibibytes = 1;
    int gpus = 0;
    int priority = 0;
    std::optional<api::NetworkTopology> topology;
    // Its PodGroup describes its pods, which are made once it is admitted.
    bool described = false;
    Instant created;

    [[nodiscard]] bool grouped() const { return pods > 1; }
  };

  // Teams and racks use DRA or a device plugin by turns.
  static bool UsesDra(int team) { return team / 4 % 2 == 0; }
  static std::string TeamName(int team) { return fmt::format("team{}", team); }
  static std::string PodName(const Job& job, int index) { return fmt::format("{}-{}", job.name, index); }
  static bool HasDra(int node) { return node / kNodesPerRack % 2 == 0; }

  static api::Node NodeAt(int index) {
    api::Node node = MakeNode(fmt::format("n{}", index), 96, HasDra(index) ? 0 : kGpusPerNode);
    node.allocatable["memory"] -= Quantity::Units((index % 7) << 20);
    return node;
  }

  void PutCluster() {
    engine_->Put(MakeClass());
    engine_->Put(api::ResourceClaimTemplate{.meta = MetaNamed("node", "default"),
                                            .spec = MakeClaim("node", kGpusPerNode, "H").spec});
    std::vector<std::string> rack;
    std::vector<std::string> block;
    for (int i = 0; i < nodes_; ++i) {
      api::Node node = NodeAt(i);
      rack.push_back(node.meta.name);
      if (HasDra(i)) engine_->Put(MakeSlice(node.meta.name, std::string(kGpusPerNode, 'H')));
      engine_->Put(std::move(node));
      if (rack.size() < kNodesPerRack) continue;
      block.push_back(fmt::format("rack{}", i));
      engine_->Put(MakeHyperNode(block.back(), 1, std::exchange(rack, {})));
      if (block.size() == kRacksPerBlock) {
        engine_->Put(MakeHyperNode(fmt::format("block{}", i), 2, {}, std::exchange(block, {})));
      }
    }
    for (int team = 0; team < teams_; ++team) PutQueue(team);
  }

  // Two teams in three state what they deserve, and the others share the rest by weight.
  void PutQueue(int team) {
    api::Queue queue{.meta = MetaNamed(TeamName(team))};
    const std::string& key = UsesDra(team) ? kDraGpu : kGpu;
    if (team % 3 != 0) queue.spec.deserved[key] = Quantity::Units(kGpusPerTeam);
    if (team % 5 == 0) queue.spec.capability[key] = Quantity::Units(2 * kGpusPerTeam);
    if (team % 10 == 1) queue.spec.guarantee[key] = Quantity::Units(kGpusPerNode);
    if (!flat_) {
      queue.spec.parent = fmt::format("department{}", team / kTeamsPerDepartment);
      engine_->Put(api::Queue{.meta = MetaNamed(queue.spec.parent)});
    }
    engine_->Put(std::move(queue));
  }

  int Among(int count) { return static_cast<int>(random_() % count); }

  // Late teams ask for fewer GPUs than they deserve, and find that the others have borrowed them.
  Job Draw(int team, bool late) {
    Job job{.name = fmt::format("job{}", ++serial_), .team = team, .priority = Among(10) == 0 ? 100 : 0};
    const int kind = Among(late ? 2 * kJobsPerTeam : kJobsPerTeam);
    if (kind < 12) {
      job.gpus = kind < 9 ? 1 : 2;
    } else if (kind < 14) {
      job.gpus = 1;
      job.pods = 8;
      job.minimum = 4;
    } else if (kind == 14) {
      job.gpus = kGpusPerNode;
      job.pods = job.minimum = 2 + Among(4);
      const int style = Among(4);
      if (style < 2) job.topology = MakeTopology(style == 0 ? "1" : "soft");
      job.described = style == 2;
    }
    job.cpus = job.gpus > 0 ? 3 * job.gpus : 1 + Among(3);
    job.gibibytes = (1 + Among(8)) * std::max(1, 4 * job.gpus);
    return job;
  }

  static api::PodGroup GroupOf(const Job& job) {
    api::PodGroup group = MakeGroup(job.name, job.minimum, TeamName(job.team));
    group.meta.created = job.created;
    group.spec.topology = job.topology;
    if (!job.described) return group;
    const bool dra = UsesDra(job.team);
    const std::string pod =
        fmt::format(R"({{"spec":{{"schedulerName":"berth","resourceClaims":[{}],)"
                    R"("containers":[{{"resources":{{"requests":{{"cpu":{},"memory":"{}Gi","{}":{}}}}}}}]}}}})",
                    dra ? R"({"name":"gpu","resourceClaimTemplateName":"node"})" : "", job.cpus, job.gibibytes, kGpu,
                    dra ? 0 : job.gpus);
    group.meta.annotations[std::string(workload::kPodSets)] =
        workload::EncodePodSets({{.count = job.pods, .pod = pod}}).value();
    return group;
  }

  void Create(Job& job) {
    job.created = now_;
    if (job.grouped()) engine_->Put(GroupOf(job));
    job.described ? void(unadmitted_[job.name] = job) : CreatePods(job);
  }

  void CreatePods(const Job& job) {
    const bool dra = job.gpus > 0 && UsesDra(job.team);
    for (int i = 0; i < job.pods; ++i) {
      api::Pod pod = MakePod(PodName(job, i), job.grouped() ? job.name : "", job.cpus, dra ? 0 : job.gpus);
      pod.meta.created = now_;
      pod.meta.labels["app"] = job.name;
      pod.spec.priority = job.described ? 0 : job.priority;
      pod.spec.containers[0].requests["memory"] = Quantity::Units(int64_t{job.gibibytes} << 30);
      if (!job.grouped()) pod.meta.annotations["scheduling.volcano.sh/queue-name"] = TeamName(job.team);
      if (dra) {
        pod.spec.claims = {{.name = "gpu", .claim_name = pod.meta.name}};
        engine_->Put(MakeClaim(pod.meta.name, job.gpus, "H"));
      }
      engine_->Put(std::move(pod));
    }
  }

  bool CreateAdmitted(const Report& report) {
    bool any = false;
    for (const GroupReport& each : report.groups) {
      const auto job = each.status.phase == "Inqueue" ? unadmitted_.find(each.group.ref.name) : unadmitted_.end();
      if (job == unadmitted_.end()) continue;
      CreatePods(unadmitted_.extract(job).mapped());
      any = true;
    }
    return any;
  }

  void Bind(const Binding& binding) {
    api::Pod pod = *engine_->FindPod(binding.pod.key());
    pod.spec.node_name = binding.node;
    pod.phase = api::Pod::Phase::kRunning;
    pod.started = now_;
    for (const ClaimUse& use : binding.claims) {
      api::ResourceClaim claim = *engine_->FindClaim(use.claim.key());
      claim.allocation = *use.allocation;
      claim.reserved_for = {{.resource = "pods", .name = pod.meta.name, .uid = pod.meta.uid}};
      engine_->Put(std::move(claim));
    }
    engine_->Put(std::move(pod));
    ++bindings_;
  }

  void Delete(const std::string& name) {
    engine_->Erase(api::Pod{.meta = MetaNamed(name, "default")});
    engine_->Erase(api::ResourceClaim{.meta = MetaNamed(name, "default")});
  }

  void Recreate(const api::Ref& victim) {
    api::Pod pod = *engine_->FindPod(victim.key());
    std::optional<api::ResourceClaim> claim;
    if (const api::ResourceClaim* old = engine_->FindClaim(victim.key()))
      claim = {.meta = old->meta, .spec = old->spec};
    Delete(victim.name);
    pod.meta.uid = fmt::format("uid{}", ++serial_);
    pod.meta.created = now_;
    pod.spec.node_name.clear();
    pod.phase = api::Pod::Phase::kPending;
    pod.started.reset();
    if (claim) engine_->Put(*std::move(claim));
    engine_->Put(std::move(pod));
    ++evictions_;
  }

  int nodes_;
  int teams_;
  bool flat_;
  std::unique_ptr<Engine> engine_ = std::make_unique<Engine>();
  Instant now_{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};
  std::mt19937 random_{1};
  std::vector<Job> jobs_;
  StringMap<Job> unadmitted_;
  int64_t serial_ = 0;
  int64_t bindings_ = 0;
  int64_t evictions_ = 0;
};

}  // namespace berth::core::testing
