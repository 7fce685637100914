#include "agent/usage/monitor.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agent/node/keeper.h"
#include "agent/usage/history.h"
#include "agent/usage/metrics.h"
#include "k8s/api/settings.h"

namespace berth::agent {
namespace {

// A report lasts this many periods, and at least this long, so that one late write raises no alarm.
constexpr int kPeriodsOfReport = 3;
constexpr Duration kShortestReport = std::chrono::seconds(5);

class Monitor final : public Part {
 public:
  Monitor(const Context& context, const MonitorSettings& settings)
      : context_(context),
        settings_(settings),
        holders_(context),
        keeper_(context.services,
                {.what = "report of GPU use", .plan = [this] { return std::exchange(unsent_, {}); }}) {}

  void Changed() override {
    if (context_.state.nvml && !std::exchange(started_, true)) Sample();
  }

  void Stop() override {
    next_.Cancel();
    keeper_.Stop();
  }

 private:
  void Sample() {
    const NodeState& state = context_.state;
    const std::vector<DeviceReading> devices = ReadDevices(context_.host, state, holders_.All());
    context_.server.SetGauges(MetricsText(devices, context_.host.node_name, state.nvml->versions()));
    history_.Add(devices, context_.loop.Now());
    if (settings_.report_every > Duration::zero() && state.node && context_.loop.Elapsed() >= report_due_) Report();
    next_ = context_.loop.After(settings_.sample_every, [this] { Sample(); });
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
  bool had_pods_ = false;
  Duration report_due_{};
  std::optional<kube::Request> unsent_;
  Keeper keeper_;
  kube::Handle next_;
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
