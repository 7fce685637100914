#include "k8s/runtime/fair_gate.h"

#include <gtest/gtest.h>

#include "k8s/client/fake.h"
#include "k8s/runtime/waiting.h"

namespace berth::live {
namespace {

Task<> Visit(kube::Loop* loop, FairGate* gate, std::string tenant, std::string* order) {
  const FairGate::Slot slot = co_await gate->Enter(tenant);
  *order += tenant;
  co_await Sleep(loop, std::chrono::seconds(1));
}

TEST(FairGate, ALateTenantPassesAnothersBacklog) {
  kube::FakeLoop loop;
  FairGate gate(loop, {.in_all = 3, .each = 2});
  TaskSet tasks;
  std::string order;
  for (int i = 0; i < 6; ++i) tasks.Start(Visit(&loop, &gate, "a", &order));
  loop.Drain();
  EXPECT_EQ(order, "aa");
  for (const char* tenant : {"b", "c"}) tasks.Start(Visit(&loop, &gate, tenant, &order));
  loop.Drain();
  EXPECT_EQ(order, "aab");
  loop.Advance(std::chrono::seconds(10));
  EXPECT_EQ(order, "aabcaaaa");
  EXPECT_TRUE(tasks.empty());
}

}  // namespace
}  // namespace berth::live
