// Random queue trees, devices and arrivals, judged from the objects alone. BERTH_SEEDS=N runs more seeds, and
// BERTH_SEED=N one.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "core/engine/test_world.h"

namespace berth::core::testing {
namespace {

using ::testing::IsEmpty;

struct Job {
  std::string queue;
  int32_t minimum = 1;
  int32_t pods = 1;
  int32_t priority = 0;
  int64_t cpus = 1;
  int64_t gpus = 0;
  std::string model;
  bool pinned = false;
};

std::string JobOf(const std::string& pod) { return pod.substr(0, pod.rfind('-')); }

class RandomCluster {
 public:
  explicit RandomCluster(uint32_t seed) : random_(seed), dra_(Chance(50)), gpu_key_(dra_ ? kDraGpu : kGpu) {
    world_.policy.reclaim = Chance(15) ? Policy::Reclaim::kStrict : Policy::Reclaim::kOnDemand;
    world_.Put(MakeClass());
    for (int i = Between(1, 4); i > 0; --i) AddNode(fmt::format("n{}", i));
    const bool guarantees = Chance(30);
    int64_t unguaranteed = guarantees ? total_gpus_ : 0;
    for (int i = Between(1, 3); i > 0; --i) AddQueue(fmt::format("q{}", i), "", 0, unguaranteed);
  }

  void Churn() {
    for (int step = 0; step < 25 && !::testing::Test::HasFailure(); ++step) {
      const int choice = Between(1, 100);
      if (choice <= 50) {
        Submit();
      } else if (choice <= 65) {
        FinishAJob();
      } else if (choice <= 80) {
        ReapSome();
      } else if (choice <= 88) {
        Note("restart");
        world_.Restart();
      } else if (choice <= 94) {
        Note("after 11m");
        world_.Reap();
        world_.now += std::chrono::minutes(11);
      } else {
        Settle();
      }
      if (Chance(70)) Decide();
    }
  }

  // With demand steady, evictions end; and no gang sleeps that could start or make room.
  void Settle() {
    for (int round = 0; Decide() || world_.Reap(); ++round) {
      ASSERT_LT(round, 60) << "evictions do not end";
      if (::testing::Test::HasFailure()) return;
    }
    world_.TakeReport();
    for (const auto& [name, pod] : world_.pods) {
      if (!pod.spec.node_name.empty()) continue;
      ASSERT_TRUE(world_.waits.contains(name)) << name << " does not say why it waits";
      EXPECT_FALSE(dra_ && jobs_.at(JobOf(name)).gpus > 0 && world_.claims.at(name).allocation)
          << name << " holds a device";
    }
    // Any change of policy wakes every gang.
    ++world_.policy.search_budget;
    Decide();
    EXPECT_FALSE(acted_) << "a gang was not woken";
  }

  // As jobs end, every gang that fits its quota and the empty cluster starts.
  void Drain() {
    do {
      Settle();
    } while (!::testing::Test::HasFailure() && FinishAJob());
    if (::testing::Test::HasFailure()) return;
    for (const auto& [name, job] : jobs_) {
      EXPECT_TRUE(started_.contains(name) || !CouldEverStart(job))
          << name << " never started: " << world_.waits[name + "-0"].message;
    }
  }

  [[nodiscard]] const std::string& history() const { return history_; }
  int evictions = 0;
  int minimality_checks = 0;

 private:
  int Between(int low, int high) { return low + static_cast<int>(random_() % static_cast<uint32_t>(high - low + 1)); }
  bool Chance(int percent) { return Between(1, 100) <= percent; }
  void Note(const std::string& line) { history_ += line + "\n"; }

  void AddNode(const std::string& name) {
    const int gpus = Between(1, 6);
    const int cpus = Between(4, 16);
    std::string models;
    for (int i = 0; i < gpus; ++i) models += dra_ && Chance(30) ? 'A' : 'H';
    total_gpus_ += gpus;
    total_cpus_ += cpus;
    models_[name] = models;
    world_.Put(MakeNode(name, cpus, dra_ ? 0 : gpus));
    if (dra_) world_.Put(MakeSlice(name, models));
    Note(fmt::format("node {} cpu={} {}", name, cpus, dra_ ? "dra=" + models : fmt::format("gpus={}", gpus)));
  }

  void AddQueue(const std::string& name, const std::string& parent, int depth, int64_t& unguaranteed) {
    api::Queue queue{
        .meta = MetaNamed(name),
        .spec = {.parent = parent, .weight = Between(1, 3), .priority = Chance(15) ? 1 : 0, .reclaimable = Chance(90)}};
    const int total = static_cast<int>(total_gpus_);
    int64_t guarantee = Chance(50) ? Between(0, static_cast<int>(unguaranteed)) : 0;
    unguaranteed -= guarantee;
    const int64_t deserved = std::max<int64_t>(guarantee, Between(0, total) / (depth + 1));
    if (guarantee > 0) queue.spec.guarantee[gpu_key_] = Quantity::Units(guarantee);
    if (Chance(60)) queue.spec.deserved[gpu_key_] = Quantity::Units(deserved);
    if (Chance(15)) queue.spec.deserved["cpu"] = Quantity::Units(Between(0, 20));
    if (Chance(35)) queue.spec.capability[gpu_key_] = Quantity::Units(deserved + Between(0, 4));
    guaranteed_ = guaranteed_ || guarantee > 0;
    queues_[name] = queue.spec;
    world_.Put(queue);
    const auto spell = [&](const api::ResourceList& list) {
      std::string text;
      for (const auto& [key, value] : list) {
        text += fmt::format("{}:{},", key == "cpu" ? "cpu" : dra_ ? "dra" : "gpu", value.ToString());
      }
      return text;
    };
    Note(fmt::format("queue {} parent={} weight={} priority={} capability={} deserved={} guarantee={}{}", name, parent,
                     queue.spec.weight, queue.spec.priority, spell(queue.spec.capability), spell(queue.spec.deserved),
                     spell(queue.spec.guarantee), queue.spec.reclaimable ? "" : " unreclaimable"));
    if (depth == 2 || Chance(65)) return leaves_.push_back(name);
    for (int i = Between(1, 3); i > 0; --i) AddQueue(fmt::format("{}.{}", name, i), name, depth + 1, guarantee);
  }

  void Submit() {
    const std::string name = fmt::format("j{}", jobs_.size());
    Job job{.queue = leaves_[Between(0, static_cast<int>(leaves_.size()) - 1)],
            .pods = Between(1, 4),
            .priority = Chance(30) ? Between(1, 2) : 0,
            .cpus = Between(1, 4),
            .gpus = Between(0, 9) == 0 ? 0 : Between(1, 2),
            .pinned = Chance(8)};
    job.minimum = Between(1, job.pods);
    if (dra_ && Chance(25)) job.model = Chance(50) ? "A" : "H";
    world_.Put(MakeGroup(name, job.minimum, job.queue));
    for (int i = 0; i < job.pods; ++i) {
      api::Pod pod = MakePod(fmt::format("{}-{}", name, i), name, job.cpus, dra_ ? 0 : job.gpus);
      pod.spec.priority = job.priority;
      if (job.pinned) pod.meta.annotations["volcano.sh/preemptable"] = "false";
      if (dra_ && job.gpus > 0) {
        pod.spec.claims = {{.name = "gpu", .claim_name = pod.meta.name}};
        world_.Put(MakeClaim(pod.meta.name, job.gpus, job.model));
      }
      world_.Put(pod);
    }
    Note(fmt::format("submit {} queue={} pods={} min={} cpu={} {}={} model={} priority={}{}", name, job.queue, job.pods,
                     job.minimum, job.cpus, dra_ && job.gpus > 0 ? "dra" : "gpus", job.gpus, job.model, job.priority,
                     job.pinned ? " pinned" : ""));
    jobs_[name] = job;
  }

  bool FinishAJob() {
    std::vector<std::string> running;
    for (const auto& [name, pod] : world_.pods) {
      if (World::Runs(pod)) running.push_back(JobOf(name));
    }
    if (running.empty()) return false;
    const std::string job = running[Between(0, static_cast<int>(running.size()) - 1)];
    for (int i = 0; i < jobs_.at(job).pods; ++i) world_.Erase(api::Pod(world_.pods.at(fmt::format("{}-{}", job, i))));
    world_.Erase(api::PodGroup(world_.groups.at(job)));
    Note(fmt::format("delete {}\nremove group={}", job, job));
    return true;
  }

  void ReapSome() {
    for (const auto& [name, pod] : StringMap<api::Pod>(world_.pods)) {
      if (!pod.meta.deleted || Chance(30)) continue;
      Note("recreate " + name);
      world_.Recreate(name);
    }
  }

  // The queue and those above it, but for the root.
  [[nodiscard]] std::vector<std::string> Lineage(std::string queue) const {
    std::vector<std::string> lineage;
    for (; !queue.empty(); queue = queues_.at(queue).parent) lineage.push_back(queue);
    return lineage;
  }

  [[nodiscard]] static int64_t Stated(const api::ResourceList& list, const std::string& key, int64_t fallback) {
    return list.contains(key) ? list.at(key).Value() : fallback;
  }

  template <typename Counts>
  [[nodiscard]] StringMap<int64_t> GpusByQueue(const StringMap<api::Pod>& pods, const Counts& counts) const {
    StringMap<int64_t> used;
    for (const auto& [name, pod] : pods) {
      const Job& job = jobs_.at(JobOf(name));
      for (const std::string& queue : Lineage(job.queue)) used[queue] += counts(pod) ? job.gpus : 0;
    }
    return used;
  }

  // What it states, or else what its siblings' stated amounts leave of its parent's.
  [[nodiscard]] int64_t MostPinned(const std::string& queue, const std::string& key, int64_t total) const {
    if (queue.empty()) return total;
    const api::QueueSpec& spec = queues_.at(queue);
    int64_t left = MostPinned(spec.parent, key, total);
    for (const auto& [name, other] : queues_) left -= other.parent == spec.parent ? Stated(other.deserved, key, 0) : 0;
    return Stated(spec.deserved, key, std::max<int64_t>(left, 0));
  }

  [[nodiscard]] bool CouldEverStart(const Job& job) const {
    const int64_t gpus = job.gpus * job.minimum;
    const std::vector<std::string> lineage = Lineage(job.queue);
    int64_t kept_for_others = 0;
    for (const std::string& queue : lineage) {
      const api::QueueSpec& spec = queues_.at(queue);
      if (gpus > Stated(spec.capability, gpu_key_, gpus) - (gpus > 0 ? kept_for_others : 0)) return false;
      if (job.pinned && (gpus > MostPinned(queue, gpu_key_, total_gpus_) ||
                         job.cpus * job.minimum > MostPinned(queue, "cpu", total_cpus_))) {
        return false;
      }
      for (const auto& [name, other] : queues_) {
        if (other.parent == spec.parent && name != queue) kept_for_others += Stated(other.guarantee, gpu_key_, 0);
      }
    }
    int64_t seats = 0;
    for (const api::Node& node : world_.All<api::Node>()) {
      const std::string& models = models_.at(node.meta.name);
      const int64_t usable = job.model.empty() ? std::ssize(models) : std::ranges::count(models, job.model[0]);
      seats += std::min(node.allocatable.at("cpu").Value() / job.cpus, job.gpus > 0 ? usable / job.gpus : 99);
    }
    // Strict reclaim holds a gang to deserved for as long as a sibling's gang waits, which may be for ever.
    return seats >= job.minimum && (gpus == 0 || gpus <= total_gpus_ - kept_for_others) &&
           world_.policy.reclaim != Policy::Reclaim::kStrict;
  }

  // False if it had no effect, and asks for no other round soon.
  bool Decide() {
    const StringMap<api::Pod> before = world_.pods;
    const bool quiet =
        std::ranges::none_of(before, [](const auto& entry) { return entry.second.meta.deleted.has_value(); });
    const Effects effects = world_.Decide();
    Note("decide");
    for (const Start& start : effects.starts) {
      for (const Binding& binding : start.bindings) {
        started_.insert(JobOf(binding.pod.name));
        Note(fmt::format("# bind {} {}", binding.pod.name, binding.node));
      }
    }
    for (const EvictionPlan& plan : effects.evictions) {
      for (const Eviction& eviction : plan.evictions) {
        Note(fmt::format("# evict {}: {}", eviction.pod.name, eviction.message));
        if (jobs_.at(JobOf(eviction.pod.name)).pinned) {
          const std::string* due = Find(before.at(eviction.pod.name).meta.annotations, workload::kEvictAt);
          EXPECT_TRUE(due != nullptr && ParseTime(*due).value() <= world_.now)
              << eviction.pod.name << " had no warning";
        }
        ++evictions;
      }
    }
    EXPECT_THAT(world_.Faults(), IsEmpty());
    CheckQuota(before, effects);
    CheckGangs();
    if (quiet && effects.starts.empty() && effects.evictions.size() == 1 && effects.evictions[0].annotation &&
        Chance(60)) {
      CheckNoVictimCouldStay(before, effects.evictions[0]);
    }
    const bool sweep_due = effects.wake && *effects.wake <= world_.now + std::chrono::seconds(1);
    acted_ = !effects.starts.empty() || !effects.evictions.empty();
    return acted_ || sweep_due;
  }

  void CheckQuota(const StringMap<api::Pod>& before, const Effects& effects) {
    for (const auto& [queue, used] : GpusByQueue(world_.pods, World::Occupies)) {
      EXPECT_LE(used, Stated(queues_.at(queue).capability, gpu_key_, used)) << queue << " is past its ceiling";
    }
    if (!effects.starts.empty() || effects.evictions.size() != 1) return;
    const EvictionPlan& plan = effects.evictions[0];
    StringMap<int64_t> had = GpusByQueue(before, World::Runs);
    const std::vector<std::string> own =
        plan.annotation ? Lineage(jobs_.at(plan.annotation->on.ref.name).queue) : std::vector<std::string>();
    for (const auto& [queue, has] : GpusByQueue(world_.pods, World::Runs)) {
      // A pull-back may take a leaf's pods while its parent, which has other work waiting, is below its guarantee.
      if (std::ranges::count(own, queue) > 0 || (!plan.annotation && std::ranges::count(leaves_, queue) == 0)) continue;
      EXPECT_GE(has, std::min(had[queue], Stated(queues_.at(queue).guarantee, gpu_key_, 0)))
          << queue << " lost its guarantee";
      EXPECT_TRUE(has == had[queue] || queues_.at(queue).reclaimable) << queue << " is not reclaimable";
    }
  }

  void CheckGangs() {
    StringMap<int32_t> running;
    for (const auto& [name, pod] : world_.pods) running[JobOf(name)] += World::Runs(pod) ? 1 : 0;
    for (const auto& [job, count] : running) {
      EXPECT_TRUE(count == 0 || count >= jobs_.at(job).minimum) << job << " is partial";
    }
  }

  // Lets the victims go and the gang start, and then tries each victim back where it was.
  void CheckNoVictimCouldStay(const StringMap<api::Pod>& before, const EvictionPlan& plan) {
    const StringMap<api::ResourceClaim> old_claims = world_.claims;
    const std::string claimant = plan.annotation->on.ref.name;
    std::vector<api::Pod> victims;
    victims.reserve(plan.evictions.size());
    for (const Eviction& eviction : plan.evictions) victims.push_back(before.at(eviction.pod.name));
    Note("reap\ndecide");
    world_.Reap();
    const Effects effects = world_.Decide();
    StringMap<api::Pod> pods = before;
    int32_t placed = 0;
    for (const Start& start : effects.starts) {
      for (const Binding& binding : start.bindings) {
        started_.insert(JobOf(binding.pod.name));
        if (JobOf(binding.pod.name) == claimant && placed++ < std::stoi(plan.annotation->value)) {
          pods[binding.pod.name].spec.node_name = binding.node;
        }
      }
    }
    ASSERT_GE(placed, std::stoi(plan.annotation->value)) << claimant << " did not get the room that was freed for it";
    // These bound a placement in ways that this check does not model.
    const bool mixed = std::ranges::any_of(
        plan.evictions, [&](const Eviction& each) { return each.reason != plan.evictions[0].reason; });
    if (guaranteed_ || mixed || world_.policy.reclaim == Policy::Reclaim::kStrict) return;
    ++minimality_checks;
    for (const api::Pod& victim : victims) pods.at(victim.meta.name).spec.node_name.clear();
    for (const api::Pod& victim : victims) {
      const std::string job = JobOf(victim.meta.name);
      const auto stays = std::ranges::count_if(
          pods, [&](const auto& entry) { return JobOf(entry.first) == job && World::Runs(entry.second); });
      StringMap<api::Pod> with = pods;
      for (const api::Pod& each : victims) {
        if (&each == &victim || (JobOf(each.meta.name) == job && stays + 1 < jobs_.at(job).minimum)) {
          with[each.meta.name] = each;
        }
      }
      EXPECT_FALSE(IsValid(with, before, old_claims)) << victim.meta.name << " could have been spared";
    }
  }

  [[nodiscard]] bool IsValid(const StringMap<api::Pod>& pods, const StringMap<api::Pod>& before,
                             const StringMap<api::ResourceClaim>& old_claims) const {
    StringMap<int64_t> cpus;
    StringMap<int64_t> gpus;
    std::set<std::string> devices;
    for (const auto& [name, pod] : pods) {
      if (!World::Runs(pod)) continue;
      const Job& job = jobs_.at(JobOf(name));
      cpus[pod.spec.node_name] += job.cpus;
      gpus[pod.spec.node_name] += job.gpus;
      if (!dra_ || job.gpus == 0) continue;
      for (const api::DeviceResult& result :
           (World::Runs(before.at(name)) ? old_claims : world_.claims).at(name).allocation.value().results) {
        if (!devices.insert(result.pool + result.device).second) return false;
      }
    }
    const auto fits = [&](const api::Node& node) {
      return cpus[node.meta.name] <= node.allocatable.at("cpu").Value() &&
             gpus[node.meta.name] <= std::ssize(models_.at(node.meta.name));
    };
    const auto allowed = [&](const auto& entry) {
      return entry.second <= Stated(queues_.at(entry.first).capability, gpu_key_, entry.second);
    };
    return std::ranges::all_of(world_.All<api::Node>(), fits) &&
           std::ranges::all_of(GpusByQueue(pods, World::Runs), allowed);
  }

  std::mt19937 random_;
  bool dra_;
  std::string gpu_key_;
  World world_;
  int64_t total_gpus_ = 0;
  int64_t total_cpus_ = 0;
  bool guaranteed_ = false;
  // Whether the last round started or evicted anything.
  bool acted_ = false;
  StringMap<std::string> models_;
  StringMap<api::QueueSpec> queues_;
  std::vector<std::string> leaves_;
  StringMap<Job> jobs_;
  std::set<std::string> started_;
  std::string history_;
};

TEST(Property, SharingKeepsItsPromises) {
  const uint32_t only = FromEnvironment("BERTH_SEED", 0);
  const uint32_t last = only > 0 ? only : FromEnvironment("BERTH_SEEDS", 300);
  int evictions = 0;
  int minimality_checks = 0;
  for (uint32_t seed = std::max(only, 1U); seed <= last; ++seed) {
    RandomCluster cluster(seed);
    cluster.Churn();
    if (!HasFailure()) cluster.Drain();
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ", roughly as a scenario:\n" << cluster.history();
    evictions += cluster.evictions;
    minimality_checks += cluster.minimality_checks;
  }
  if (only > 0) return;
  EXPECT_GT(evictions, last);
  EXPECT_GT(minimality_checks, last / 10);
}

}  // namespace
}  // namespace berth::core::testing
