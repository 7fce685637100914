#include "agent/usage/history.h"

#include <gtest/gtest.h>

namespace berth::agent {
namespace {

using gpu_reports::PodUsage;
using Activity = PodUsage::Activity;

constexpr int64_t kGi = int64_t{1} << 30U;

class Usage : public testing::Test {
 protected:
  DeviceReading Gpu(std::optional<double> utilization, const std::vector<std::string>& pods,
                    std::vector<ProcessReading> processes = {ProcessOf("a", 0)}) {
    DeviceReading device{
        .gpu = &gpu_,
        .memory_bytes = 40 * kGi,
        .sample = {.utilization = utilization, .memory_used_bytes = 3 * kGi, .process_utilization = true},
        .processes = std::move(processes)};
    for (const std::string& pod : pods) device.holdings.push_back({.pod = {.uid = "uid-" + pod}});
    return device;
  }
  static ProcessReading ProcessOf(const std::string& pod, uint32_t utilization) {
    return {{.memory_bytes = kGi, .utilization = utilization}, "0::/kubepods/poduid-" + pod};
  }
  void Sample(const std::vector<DeviceReading>& devices) { history_.Add(devices, now_ += std::chrono::minutes(1)); }
  PodUsage Report() { return history_.TakeReport().at(0); }

  NodeGpu gpu_;
  UsageHistory history_;
  Instant now_;
};

TEST_F(Usage, IdleTakesEverySampleOfEveryDevice) {
  Sample({Gpu(0, {"a"})});
  const Instant first = now_;
  Sample({Gpu(0, {"a"})});
  const PodUsage idle = Report();
  EXPECT_EQ(idle.activity, Activity::kIdle);
  EXPECT_EQ(idle.last_active, first);
  EXPECT_EQ(Report().activity, Activity::kUnknown) << "no sample, no verdict";

  Sample({Gpu(0, {"a"}), Gpu(1, {"a"})});
  Sample({Gpu(0, {"a"}), Gpu(0, {"a"})});
  EXPECT_EQ(Report().activity, Activity::kActive);

  Sample({Gpu(0, {"a"}), Gpu(std::nullopt, {"a"})});
  const Instant missed = now_;
  Sample({Gpu(0, {"a"}), Gpu(0, {"a"})});
  const PodUsage unknown = Report();
  EXPECT_EQ(unknown.activity, Activity::kUnknown);
  EXPECT_EQ(unknown.last_active, missed);
}

TEST_F(Usage, AFailedGpuOrAnUnreadClaimIsNeverIdle) {
  DeviceReading partly = Gpu(0, {"a"});
  partly.holdings[0].complete = false;
  Sample({partly});
  EXPECT_EQ(Report().activity, Activity::kUnknown);
  gpu_.fault.emplace();
  Sample({Gpu(0, {"a"})});
  EXPECT_EQ(Report().activity, Activity::kUnknown);
}

TEST_F(Usage, MovingMemoryIsWork) {
  DeviceReading loading = Gpu(0, {"a"});
  Sample({loading});
  loading.sample.memory_used_bytes = 2 * kGi;
  Sample({loading});
  const PodUsage usage = Report();
  EXPECT_EQ(usage.activity, Activity::kActive);
  EXPECT_EQ(usage.peak_bytes, 3 * kGi);
}

TEST_F(Usage, ASharedGpuIsSplitByProcessOrNotAtAll) {
  const DeviceReading split = Gpu(60, {"a", "b"}, {ProcessOf("a", 0), ProcessOf("b", 60)});
  EXPECT_EQ(ShareOf(split, "uid-a").utilization, 0);
  EXPECT_EQ(ShareOf(split, "uid-a").memory_bytes, kGi);
  EXPECT_EQ(ShareOf(split, "uid-b").utilization, 60);

  const DeviceReading through_server = Gpu(60, {"a", "b"}, {ProcessOf("a", 0), ProcessOf("server", 60)});
  EXPECT_EQ(ShareOf(through_server, "uid-a").utilization, std::nullopt);
  EXPECT_EQ(ShareOf(through_server, "uid-b").memory_bytes, std::nullopt);
  EXPECT_EQ(ShareOf(Gpu(60, {"a", "b"}), "uid-a").utilization, std::nullopt) << "work that no process explains";
  EXPECT_EQ(ShareOf(Gpu(0, {"a", "b"}), "uid-b").utilization, 0);
}

TEST_F(Usage, ASliceIsAdvisedOnlyForLastingWaste) {
  Sample({Gpu(10, {"a"})});
  PodUsage usage = Report();
  const Duration hour = std::chrono::hours(1);
  EXPECT_EQ(AdviseSlice(usage, now_, hour), std::nullopt);
  EXPECT_EQ(AdviseSlice(usage, now_ + hour, hour), 4 * kGi);
  usage.peak_bytes = 17 * kGi;
  EXPECT_EQ(AdviseSlice(usage, now_ + hour, hour), std::nullopt);
  usage.peak_bytes = kGi;
  usage.mean_utilization = 90;
  EXPECT_EQ(AdviseSlice(usage, now_ + hour, hour), std::nullopt);
}

}  // namespace
}  // namespace berth::agent
