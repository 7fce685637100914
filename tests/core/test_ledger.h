#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/test_objects.h"
#include "core/ledger/gang.h"
#include "core/ledger/ledger.h"

namespace berth::core::testing {

// A ledger without the engine around it. Its pods ask for a device plugin's GPUs and nothing else.
class LedgerTest : public ::testing::Test {
 protected:
  struct Bounds {
    std::optional<int64_t> deserved;
    std::optional<int64_t> capability;
  };

  static constexpr Instant kNow{std::chrono::hours(500'000)};

  LedgerTest() { AddQueue("root"); }

  void TearDown() override {
    std::vector<const Pod*> pods;
    std::vector<const Gang*> gangs;
    pods.reserve(pods_.size());
    gangs.reserve(gangs_.size());
    for (const Pod& pod : pods_) pods.push_back(&pod);
    for (const Gang& gang : gangs_) gangs.push_back(&gang);
    EXPECT_EQ(ledger_.Audit(pods, {}, gangs), std::vector<std::string>());
  }

  void AddNode(const std::string& name, int64_t gpus) {
    ledger_.PutNode(MakeNode(name, 64, gpus));
    Settle();
  }

  void AddQueue(const std::string& name) { AddQueue(name, {}); }
  void AddQueue(const std::string& name, const Bounds& bounds) {
    api::Queue queue{.meta = MetaNamed(name)};
    if (bounds.deserved) queue.spec.deserved[kGpu] = Quantity::Units(*bounds.deserved);
    if (bounds.capability) queue.spec.capability[kGpu] = Quantity::Units(*bounds.capability);
    ledger_.queues().Put(std::move(queue));
    Settle();
  }

  // A gang with a pod for each of `sizes`, called NAME-0 and so on. All of them are its minimum.
  Gang& Waiting(const std::string& name, const std::string& queue, const std::vector<int64_t>& sizes) {
    Gang& gang = AddGang(name, queue, sizes);
    for (Pod* pod : gang.members) {
      gang.waiting[BatchKeyOf(*pod)].pods.insert(pod);
      ledger_.queues().Post(*gang.queue, &Usage::wanted, pod->shape->key.nominal, +1);
    }
    return gang;
  }

  Gang& Running(const std::string& name, const std::string& queue, const std::vector<int64_t>& sizes,
                const std::string& node) {
    Gang& gang = AddGang(name, queue, sizes);
    for (Pod* pod : gang.members) ledger_.AssumePod(*pod, {.node = &ledger_.NodeNamed(node)});
    return gang;
  }

  void Settle() {
    ledger_.Settle();
    ledger_.CountDevices();
    ledger_.queues().Settle();
  }

  static Pod& FirstOf(const Gang& gang) { return **gang.members.begin(); }
  // Of each pod in turn, with "" for one that has none.
  static std::vector<std::string> NodesOf(const Gang& gang) {
    std::vector<std::string> nodes;
    nodes.reserve(gang.members.size());
    for (const Pod* pod : gang.members) nodes.push_back(pod->assignment ? pod->assignment->node->name() : "");
    return nodes;
  }
  int64_t FreeOn(const std::string& node) { return ledger_.NodeNamed(node).Free(gpu_).Value(); }
  const Usage& UsageOf(const std::string& queue) { return ledger_.queues().Named(queue).usage; }

  Ledger ledger_;
  ResourceId gpu_ = ledger_.names().Intern(kGpu);

 private:
  Gang& AddGang(const std::string& name, const std::string& queue, const std::vector<int64_t>& sizes) {
    Gang& gang = gangs_.emplace_back();
    gang.key = {.ns = "default", .name = name};
    gang.spec.min_member = static_cast<int32_t>(sizes.size());
    gang.queue = &ledger_.queues().Named(queue);
    for (const int64_t gpus : sizes) {
      Pod& pod = pods_.emplace_back();
      pod.object = MakePod(name + "-" + std::to_string(gang.members.size()), name, 0, gpus);
      const Amounts requests =
          ledger_.names().Intern(api::ResourceList{{kGpu, Quantity::Units(gpus)}, {"pods", Quantity::Units(1)}});
      pod.shape = ledger_.Intern(Shape::Key{
          .requests = requests,
          .nominal = requests,
          .accelerators = Quantity::Units(gpus).MilliValue(),
          .feasible = ledger_.Intern(FeasibleNodes::Key{.accelerated = true, .requests_accelerators = true})});
      pod.gang = &gang;
      pod.started = kNow - std::chrono::minutes(1);
      pod.attached = true;
      gang.members.insert(&pod);
    }
    return gang;
  }

  std::deque<Gang> gangs_;
  std::deque<Pod> pods_;
};

}  // namespace berth::core::testing
