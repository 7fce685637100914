// Random scenarios that mix every feature with objects that come, change and go. They pass if each `decide` settles,
// leaves the ledger's sums right and nothing overbooked, gives every waiting pod a reason, and misses no wake-up.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "core/engine/test_scenario.h"

namespace berth::core::testing {
namespace {

class Upheaval {
 public:
  Upheaval(uint32_t seed, bool gpu_keys) : random_(seed), gpu_keys_(gpu_keys) {}

  void Run(int steps) {
    Do("queue default");
    for (int i = 0; i < 3; ++i) Do(NewNode());
    for (int step = 0; step < steps && !::testing::Test::HasFailure(); ++step) {
      Do(NextCommand());
      if (Below(2) != 0) continue;
      Do("decide");
      ExpectNoStrayGroups();
      if (Below(2) == 0) ExpectNoMissedWakeUp();
    }
  }

  [[nodiscard]] const std::string& history() const { return history_; }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  std::string Pick(const std::vector<std::string>& choices) { return choices[Below(choices.size())]; }
  std::string Sometimes(size_t one_in, const std::vector<std::string>& choices) {
    return Below(one_in) == 0 ? " " + Pick(choices) : "";
  }
  std::string AnyQueue() { return Pick({"default", "default", "a", "b", "c"}); }

  std::string Do(const std::string& command) {
    std::string output = scenario_.Run(command);
    history_ += command + "\n" + (output.empty() || output == "nothing\n" ? "" : "----\n" + output + "\n");
    return output;
  }

  // Once the engine has gone quiet, trying every gang again starts, admits and evicts nothing.
  void ExpectNoMissedWakeUp() {
    for (int quiet = 0, rounds = 0; quiet < 3; ++rounds) {
      if (rounds == 20) return;
      quiet = Do("decide") == "nothing\n" ? quiet + 1 : 0;
    }
    Do("rouse");
    StringMap<PodWait> waits = scenario_.world().waits;
    const Effects effects = scenario_.DecideOnce();
    for (const Start& start : effects.starts) {
      const std::string& pod = start.bindings.front().pod.name;
      ADD_FAILURE() << pod << " was not woken: " << waits[pod].message;
    }
    for (const EvictionPlan& plan : effects.evictions) EXPECT_TRUE(plan.report_only) << plan.evictions.front().message;
    for (const Notice& notice : effects.notices) ADD_FAILURE() << notice.pod.name << ": " << notice.message;
  }

  // A queue counts the groups that name it or are still charged to it, and no others.
  void ExpectNoStrayGroups() const {
    for (const api::Queue& queue : scenario_.world().All<api::Queue>()) {
      const api::QueueStatus& status = scenario_.queues().at(queue.meta.name).status;
      const auto belongs = [&](const auto& entry) {
        const std::string* charged_to = Find(entry.second.meta.annotations, "berth.dev/charged-to");
        return (charged_to != nullptr ? *charged_to : entry.second.spec.queue) == queue.meta.name;
      };
      EXPECT_EQ(status.pending + status.inqueue + status.running + status.unknown + status.completed,
                std::ranges::count_if(scenario_.world().groups, belongs))
          << "groups in " << queue.meta.name;
    }
  }

  std::string NewNode() {
    std::string line = fmt::format("node n{} cpu=12 gpus=4", nodes_++);
    line += Pick({" dra=HH", " dra=HAH", " dra=H shareable", ""});
    line += Pick({" labels=zone:x", " labels=zone:y"});
    return gpu_keys_ ? line + Pick({",gpu-model:H", ",gpu-model:A", ",nvidia.com/gpu.replicas:2"}) : line;
  }

  std::string NewJob() {
    const size_t pods = Below(5);
    const bool described = pods > 0 && Below(3) == 0;
    if (described) podless_.push_back(fmt::format("j{}", jobs_));
    std::string line = fmt::format("{} j{} pods={} min={} cpu={} queue={} priority={}", described ? "job" : "submit",
                                   jobs_, pods, Below(pods + 2), 1 + Below(4), AnyQueue(), Below(3));
    line += Pick({" gpus=1", " gpus=2", " dra=1", " dra=1 model=H", " dra=2 else=H:1", " dra=1 vram=30Gi",
                  " dra=1 shared=x", " dra=1 all", " dra=1 admin", ""});
    const std::string other = fmt::format("j{}", Below(++jobs_));
    line += Sometimes(4, {"port=80", "apart=" + other + ":host", "near=" + other + ":zone", "selector=zone:x",
                          "spread=" + other + ":zone", "apart=" + other + ":zone", "ownedBy=" + other + "-0"});
    line += Sometimes(
        4, {"ungrouped", "group=" + other, "size=2 subgroups=1", "minResources=gpu:3,cpu:4", "minResources=dra:1"});
    return line +
           Sometimes(
               4, {"pinned", "patient", "runs=20m", "gates=g", "grace=1h", "annotations=volcano.sh/cooldown-time:5m"}) +
           Sometimes(2, {"user=u1", "user=u2", "says=5m", "movable", "movable", "notice=2m"});
  }

  std::string NewQueue() {
    std::string line = "queue " + Pick({"a", "b", "c", "dept"});
    line += Sometimes(2, {"parent=dept", "parent=dept", "parent=a"});
    if (gpu_keys_ && Below(4) > 0) {
      line += Sometimes(
          2, {"deserved=gpu/all:4", "deserved=gpu/h:3", "deserved=gpu/h:1,gpu/a:2", "deserved=gpu/a:1,gpu:2"});
      return line +
             Sometimes(2, {"capability=gpu/all:5", "capability=gpu/h:2", "guarantee=gpu/h:2", "guarantee=gpu/all:3"});
    }
    line += Sometimes(2, {"deserved=gpu:4", "deserved=dra:2", "deserved=gpu:2,dra:1,cpu:9", "deserved=vram:80Gi"});
    line += Sometimes(
        3, {"capability=gpu:5", "capability=dra:2", "capability=vram:100Gi", "guarantee=gpu:2", "guarantee=dra:1"});
    return line +
           Sometimes(5, {"fifo", "closed", "unreclaimable", "priority=1", "annotations=berth.dev/max-run-time:30m",
                         "annotations=berth.dev/max-gpus-per-user:3", "annotations=berth.dev/monthly-gpu-hours:1"});
  }

  std::string ChangeAPod() {
    const auto& pods = scenario_.world().pods;
    if (pods.empty()) return NewJob();
    const auto pod = std::next(pods.begin(), static_cast<std::ptrdiff_t>(Below(pods.size())));
    if (Below(8) == 0)
      return fmt::format("change {} {}", pod->first, Pick({"pinned", "labels=job:j0", "labels=job:j1"}));
    if (Below(12) == 0 && World::Runs(pod->second)) return Pick({"terminate ", "reject "}) + pod->first;
    return Pick({"finish ", "finish ", "fail ", "delete ", "recreate ", "refuse "}) + pod->first;
  }

  std::string NextCommand() {
    const size_t choice = Below(100);
    const auto terminating = [](const auto& entry) { return entry.second.meta.deleted.has_value(); };
    if (choice < 8 && !podless_.empty()) {
      std::swap(podless_[Below(podless_.size())], podless_.back());
      const std::string job = podless_.back();
      podless_.pop_back();
      return "create " + job;
    }
    if (choice < 30) return NewJob();
    if (choice < 32)
      return "book " + Pick({"r1 selector=zone:x", "r2 nodes=1 queues=a"}) + Pick({" in=5m", " in=1h"}) + " for=1h";
    if (choice < 52) return ChangeAPod();
    if (choice < 67) return NewQueue();
    if (choice < 78 && std::ranges::any_of(scenario_.world().pods, terminating)) return "reap";
    if (choice < 82) return "after " + Pick({"10s", "6m", "40m"});
    if (choice < 86) return "restart";
    if (choice < 88) return NewNode();
    if (choice < 89) return "namespace other" + Pick({" queue=a", " queue=dept", ""});
    if (choice < 93)
      return "policy " + Pick({"reclaim=strict", "reclaim=onDemand", "eviction=reportOnly", "eviction=enabled", "cap=3",
                               "model=proportion", "autoscaler=on", "autoscaler=off", "delay=1m", "steps=1",
                               "yieldAfter=20m", "rebalanceAfter=20m"});
    if (choice < 95) return "remove queue=" + Pick({"a", "dept"});
    if (choice < 97) return fmt::format("remove node=n{}", Below(nodes_));
    return fmt::format("remove group=j{}", Below(jobs_ + 1));
  }

  std::mt19937 random_;
  bool gpu_keys_;
  Scenario scenario_;

  size_t nodes_ = 0;
  size_t jobs_ = 0;
  std::vector<std::string> podless_;
  std::string history_;
};

void RunUpheavals(bool gpu_keys) {
  const uint32_t only = FromEnvironment("BERTH_SEED", 0);
  for (uint32_t seed = std::max(only, 1U); seed <= (only > 0 ? only : FromEnvironment("BERTH_SEEDS", 150)); ++seed) {
    Upheaval upheaval(seed, gpu_keys);
    upheaval.Run(60);
    ASSERT_FALSE(::testing::Test::HasFailure()) << "seed " << seed << ":\n" << upheaval.history();
  }
}

TEST(Property, NoUpheavalUpsetsTheLedger) { RunUpheavals(false); }
TEST(Property, NoUpheavalUpsetsTheGpuKeys) { RunUpheavals(true); }

}  // namespace
}  // namespace berth::core::testing
