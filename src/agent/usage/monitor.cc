#include "agent/usage/monitor.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agent/node/driver_lane.h"
#include "agent/node/keeper.h"
#include "agent/usage/history.h"
#include "agent/usage/metrics.h"
#include "agent/usage/readings.h"
#include "k8s/api/settings.h"

namespace berth::agent {
namespace {

// A report lasts this many periods, and at least this long, so that one late write raises no alarm.
constexpr int kPeriodsOfReport = 3;
constexpr Duration kShortestReport = std::chrono::seconds(5);
// A GPU that takes longer is left out of that sample.
constexpr Duration kLongestSample = std::chrono::seconds(3);

class Monitor final : public Part {
 public:
  Monitor(const Context& context, const MonitorSettings& settings)
      : context_(context),
        settings_(settings),
        holders_(context),
        keeper_(context.services,
                {.what = "report of GPU use", .plan = [this] { return std::exchange(unsent_, {}); }}) {}

  void Changed() override {
    if (!context_.state.gpus.empty() && !std::exchange(started_, true)) sampling_.Start(Sample());
  }

  void Stop() override {
    stopped_ = true;
    keeper_.Stop();
  }

 private:
  live::Task<> Sample() {
    const NodeState& state = context_.state;
    while (!stopped_) {
      std::vector<live::Attempt> takings;
      for (const NodeGpu& gpu : state.gpus) {
        if (state.nvml) takings.push_back(Take(gpu));
      }
      co_await live::All(&context_.loop, std::move(takings));
      const std::vector<DeviceReading> devices = ReadDevices(context_.host, state, samples_, holders_.All());
      samples_.clear();
      context_.server.SetGauges(MetricsText(devices, context_.host.node_name, state.versions));
      history_.Add(devices, context_.loop.Now());
      if (settings_.report_every > Duration::zero() && state.node && context_.loop.Elapsed() >= report_due_) Report();
      co_await live::Sleep(&context_.loop, settings_.sample_every);
    }
  }

  live::Attempt Take(nvml::Gpu gpu) {
    std::function<Result<GpuSamples>()> take = [library = context_.state.nvml, gpu] {
      return TakeSamples(*library, gpu);
    };
    Result<GpuSamples> taken = co_await lanes_[gpu.uuid].Run(context_.loop, kLongestSample, std::move(take));
    if (!taken) co_return std::unexpected(taken.error());
    samples_[gpu.uuid] = *std::move(taken);
    co_return Result<>();
  }

  // One that cannot be sent is not repeated: the next one shows by `last_active` what happened meanwhile.
  void Report() {
    const Duration period = std::max(settings_.report_every, settings_.sample_every);
    const gpu_reports::UsageReport report{.node = context_.host.node_name,
                                          .time = context_.loop.Now(),
                                          .lasts = std::max(kPeriodsOfReport * period, kShortestReport),
                                          .pods = history_.TakeReport()};
    if (!std::exchange(had_pods_, !report.pods.empty()) && report.pods.empty()) return;
    report_due_ = context_.loop.Elapsed() + period;
    unsent_ = ApplyRequest(
        {.api_version = "coordination.k8s.io/v1", .plural = "leases"},
        {.ns = std::string(gpu_reports::kUsageNamespace), .name = gpu_reports::UsageLeaseName(report.node)},
        gpu_reports::EncodeUsage(report, context_.state.node->uid));
    keeper_.Touch();
  }

  const Context& context_;
  MonitorSettings settings_;
  Holders holders_;
  UsageHistory history_;
  bool started_ = false;
  bool stopped_ = false;
  bool had_pods_ = false;
  Duration report_due_{};
  std::optional<kube::Request> unsent_;
  Keeper keeper_;
  // By UUID.
  StringMap<DriverLane> lanes_;
  StringMap<GpuSamples> samples_;
  live::TaskSet sampling_;
};

}  // namespace

MonitorSettings ReadMonitorSettings(api::Json section) {
  api::RejectUnknownKeys(section, {"sampleEvery", "reportEvery"});
  MonitorSettings settings;
  if (section["sampleEvery"]) settings.sample_every = api::ReadPositiveSpan(section["sampleEvery"]);
  if (section["reportEvery"]) settings.report_every = api::ReadSpan(section["reportEvery"]);
  return settings;
}

std::unique_ptr<Part> MakeMonitor(const Context& context, const MonitorSettings& settings) {
  return std::make_unique<Monitor>(context, settings);
}

}  // namespace berth::agent
