#include "controllers/cleanup/gpu_activity.h"

#include <optional>
#include <utility>

#include "base/string_map.h"
#include "model/gpu_reports/usage.h"

namespace berth::cleanup {
namespace {

class AgentReports final : public PodActivitySource {
 public:
  explicit AgentReports(const live::Services& services)
      : loop_(services.loop),
        feed_(services.watches.Subscribe({.kind = "Lease",
                                          .plural = "leases",
                                          .versions = {"coordination.k8s.io/v1"},
                                          .ns = std::string(gpu_reports::kUsageNamespace),
                                          .label_selector = std::string(gpu_reports::kUsageLabel)},
                                         {.put = [this](api::Json lease) { Put(lease); },
                                          .erase = [this](const api::Ref& lease) { reports_.erase(lease.name); },
                                          .without = "ending nothing for idle GPUs"})) {}

  [[nodiscard]] bool synced() const override { return feed_.synced(); }

  [[nodiscard]] Reading Read(const api::Meta& pod, std::string_view node) const override {
    using Activity = gpu_reports::PodUsage::Activity;
    const Received* received = Find(reports_, gpu_reports::UsageLeaseName(node));
    if (!received) return {.detail = "no agent reports on its node"};
    if (loop_.Elapsed() >= received->stale_at) return {.detail = "the agent on its node has stopped reporting"};
    const gpu_reports::PodUsage* usage = received->report.FindPod(pod.uid);
    if (!usage || usage->activity == Activity::kUnknown) return {.detail = "the agent cannot measure its GPUs"};
    if (usage->activity == Activity::kIdle) return {.state = Reading::State::kIdle, .last_active = usage->last_active};
    return {.state = Reading::State::kActive, .last_active = usage->last_active, .detail = "its GPUs are at work"};
  }

 private:
  struct Received {
    gpu_reports::UsageReport report;
    Duration stale_at{};
  };

  void Put(api::Json lease) {
    const std::string name = lease["metadata"]["name"].String();
    std::optional<gpu_reports::UsageReport> report = gpu_reports::DecodeUsage(lease);
    if (!report) return void(reports_.erase(name));
    // A renewal that is seen to happen is fresh whatever the node's clock says.
    const Received* before = Find(reports_, name);
    const bool renewed = before && before->report.time != report->time;
    const Duration age = renewed ? Duration::zero() : std::chrono::abs(loop_.Now() - report->time);
    const Duration stale_at = loop_.Elapsed() + report->lasts - age;
    reports_[name] = {.report = *std::move(report), .stale_at = stale_at};
  }

  kube::Loop& loop_;
  StringMap<Received> reports_;
  live::Feed& feed_;
};

}  // namespace

std::unique_ptr<PodActivitySource> MakePodActivitySource(const live::Services& services) {
  return std::make_unique<AgentReports>(services);
}

}  // namespace berth::cleanup
