#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"

// How the pods of one node use their GPUs. Its agent keeps that in a Lease, which few programs watch.
namespace berth::gpu_reports {

// Reports count only here, where users cannot forge one.
inline constexpr std::string_view kUsageNamespace = "kube-system";
inline constexpr std::string_view kUsageLabel = "berth.dev/gpu-usage";

struct PodUsage {
  enum class Activity : uint8_t { kUnknown, kActive, kIdle };

  api::Ref pod;
  // The GPU memory that it was given, over all its devices.
  int64_t granted_bytes = 0;
  // Whether that is one whole GPU or one memory slice, so that a smaller slice could stand in.
  bool sliceable = false;

  // At the last sample, and the mean in percent since the last report.
  std::optional<int64_t> used_bytes;
  std::optional<double> utilization;
  // Over the time from `observed_since`. The peak is absent if a sample was missed.
  Instant observed_since;
  std::optional<int64_t> peak_bytes;
  std::optional<double> mean_utilization;

  // kIdle only if every sample since the last report showed it idle.
  Activity activity = Activity::kUnknown;
  // The last sample that did not show it idle, or the first sample.
  Instant last_active;
};

struct UsageReport {
  std::string node;
  Instant time;
  // It says nothing once this long has passed.
  Duration lasts{};
  std::vector<PodUsage> pods;

  [[nodiscard]] const PodUsage* FindPod(std::string_view uid) const;
};

std::string UsageLeaseName(std::string_view node);
// The whole Lease, which goes when the Node does.
std::string EncodeUsage(const UsageReport& report, std::string_view node_uid);
// Nothing if the Lease is damaged, or in a format that this version does not know.
std::optional<UsageReport> DecodeUsage(api::Json lease);

// A memory slice, in bytes, that would have done for a pod that has left most of its GPU unused for `least`.
std::optional<int64_t> AdviseSlice(const PodUsage& usage, Instant now, Duration least);

}  // namespace berth::gpu_reports
