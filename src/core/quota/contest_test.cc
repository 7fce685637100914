#include "core/quota/contest.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

namespace berth::core {
namespace {

TEST(Contest, AgreesWithComparingEveryPair) {
  constexpr int kQueues = 12;
  for (uint32_t seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    ResourceNames names;
    QueueTree tree(names);
    Contest contest(tree);
    std::set<QueueId> contenders;
    const auto name = [](uint32_t index) { return fmt::format("q{}", index); };
    const auto put = [&](uint32_t index) {
      api::QueueSpec spec{.parent = index > 2 ? name(random() % index) : "",
                          .weight = static_cast<int32_t>(1 + (random() % 3)),
                          .priority = random() % 8 == 0 ? 1 : 0};
      if (random() % 2 == 0) spec.deserved["cpu"] = Quantity::Units(random() % 20);
      tree.Put({.meta = {.name = name(index)}, .spec = spec});
    };
    for (uint32_t i = 0; i < kQueues; ++i) put(i);
    tree.PostCapacity({{.key = workload::kCpu, .value = Quantity::Units(100)}}, +1);
    tree.Settle();
    for (int step = 0; step < 200; ++step) {
      if (step % 40 == 0) put(random() % kQueues);
      if (step % 5 == 0) tree.Settle();
      const Amounts cpu = {{.key = workload::kCpu, .value = Quantity::Units(1 + (random() % 3))}};
      tree.Post(tree.Named(name(random() % kQueues)), &Usage::used, cpu, +1);
      const QueueId changed = tree.Named(name(random() % kQueues)).id;
      contest.Set(changed,
                  contenders.contains(changed) ? contenders.erase(changed) == 0 : contenders.insert(changed).second);
      std::optional<QueueId> first;
      for (const QueueId each : contenders) {
        if (!first || tree.Precedes(tree.At(each), tree.At(*first))) first = each;
      }
      ASSERT_EQ(contest.First(), first) << "seed " << seed << ", step " << step;
    }
  }
}

}  // namespace
}  // namespace berth::core
