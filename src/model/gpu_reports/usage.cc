#include "model/gpu_reports/usage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/settings.h"

namespace berth::gpu_reports {
namespace {

constexpr int kUsageVersion = 1;
constexpr std::array<std::string_view, 3> kActivityWords = {"unknown", "active", "idle"};
constexpr int64_t kGibibyte = int64_t{1} << 30U;

nlohmann::json EncodePod(const PodUsage& usage) {
  nlohmann::json pod = {{"namespace", usage.pod.ns},
                        {"name", usage.pod.name},
                        {"uid", usage.pod.uid},
                        {"grantedBytes", usage.granted_bytes},
                        {"sliceable", usage.sliceable},
                        {"observedSince", FormatTime(usage.observed_since)},
                        {"activity", kActivityWords.at(std::to_underlying(usage.activity))},
                        {"lastActive", FormatMicroTime(usage.last_active)}};
  if (usage.used_bytes) pod["usedBytes"] = *usage.used_bytes;
  if (usage.peak_bytes) pod["peakBytes"] = *usage.peak_bytes;
  if (usage.utilization) pod["utilization"] = std::lround(*usage.utilization);
  if (usage.mean_utilization) pod["meanUtilization"] = std::lround(*usage.mean_utilization);
  return pod;
}

Instant RequiredTime(api::Json value) {
  if (!value.Time()) value.Reject("is missing");
  return *value.Time();
}

PodUsage DecodePodUsage(api::Json pod) {
  PodUsage usage{.pod = {.ns = pod["namespace"].String(), .name = pod["name"].String(), .uid = pod["uid"].String()},
                 .granted_bytes = pod["grantedBytes"].Int(),
                 .sliceable = pod["sliceable"].Bool(),
                 .observed_since = RequiredTime(pod["observedSince"]),
                 .activity = api::ReadChoice<PodUsage::Activity>(pod["activity"], kActivityWords),
                 .last_active = RequiredTime(pod["lastActive"])};
  if (pod["usedBytes"]) usage.used_bytes = pod["usedBytes"].Int();
  if (pod["peakBytes"]) usage.peak_bytes = pod["peakBytes"].Int();
  if (pod["utilization"]) usage.utilization = pod["utilization"].Int();
  if (pod["meanUtilization"]) usage.mean_utilization = pod["meanUtilization"].Int();
  return usage;
}

}  // namespace

const PodUsage* UsageReport::FindPod(std::string_view uid) const {
  const auto found = std::ranges::find_if(pods, [&](const PodUsage& each) { return each.pod.uid == uid; });
  return found == pods.end() ? nullptr : &*found;
}

std::string UsageLeaseName(std::string_view node) {
  // The end of a long name tells nodes apart, and ends as a name must.
  constexpr size_t kLongestNodePart = 230;
  node.remove_prefix(node.size() - std::min(node.size(), kLongestNodePart));
  return "berth-gpu-usage-" + std::string(node.starts_with('.') ? node.substr(1) : node);
}

std::string EncodeUsage(const UsageReport& report, std::string_view node_uid) {
  nlohmann::json usage = {{"version", kUsageVersion}, {"pods", nlohmann::json::array()}};
  for (const PodUsage& pod : report.pods) usage["pods"].push_back(EncodePod(pod));
  const nlohmann::json owner = {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", report.node}, {"uid", node_uid}};
  nlohmann::json lease = {{"apiVersion", "coordination.k8s.io/v1"}, {"kind", "Lease"}};
  lease["metadata"] = {{"name", UsageLeaseName(report.node)}, {"ownerReferences", nlohmann::json::array({owner})}};
  lease["metadata"]["labels"][std::string(kUsageLabel)] = "true";
  lease["metadata"]["annotations"][std::string(kUsageLabel)] = usage.dump();
  lease["spec"] = {{"holderIdentity", report.node},
                   {"renewTime", FormatMicroTime(report.time)},
                   {"leaseDurationSeconds", std::chrono::ceil<std::chrono::seconds>(report.lasts).count()}};
  return lease.dump();
}

std::optional<UsageReport> DecodeUsage(api::Json lease) try {
  api::JsonParser parser;
  const Result<api::Json> usage = parser.Parse(lease["metadata"]["annotations"][kUsageLabel].View());
  if (!usage || (*usage)["version"].Int() != kUsageVersion) return std::nullopt;
  UsageReport report{.node = lease["spec"]["holderIdentity"].String(),
                     .time = RequiredTime(lease["spec"]["renewTime"]),
                     .lasts = std::chrono::seconds(lease["spec"]["leaseDurationSeconds"].Int())};
  if (lease["metadata"]["name"].View() != UsageLeaseName(report.node)) return std::nullopt;
  for (const api::Json pod : (*usage)["pods"].Items()) report.pods.push_back(DecodePodUsage(pod));
  return report;
} catch (const api::FieldError&) {
  return std::nullopt;
}

std::optional<int64_t> AdviseSlice(const PodUsage& usage, Instant now, Duration least) {
  // A pod that keeps the GPU busy wastes nothing that another could use.
  constexpr double kBusyPercent = 50;
  if (!usage.sliceable || !usage.peak_bytes || now - usage.observed_since < least) return std::nullopt;
  if (usage.mean_utilization.value_or(0) >= kBusyPercent || *usage.peak_bytes > usage.granted_bytes / 2) {
    return std::nullopt;
  }
  const int64_t with_headroom = *usage.peak_bytes + (*usage.peak_bytes / 4);
  const int64_t slice = std::max<int64_t>((with_headroom + kGibibyte - 1) / kGibibyte, 1) * kGibibyte;
  return slice <= usage.granted_bytes / 2 ? std::optional(slice) : std::nullopt;
}

}  // namespace berth::gpu_reports
