#include "agent/usage/history.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

namespace berth::agent {
namespace {

// One sample of all the devices of one pod.
struct PodSample {
  api::Ref pod;
  int devices = 0;
  int64_t granted_bytes = 0;
  bool has_mig = false;
  double work = 0;
  bool work_known = true;
  std::optional<int64_t> memory_bytes = 0;
};

StringMap<PodSample> SamplesByPod(const std::vector<DeviceReading>& devices) {
  StringMap<PodSample> samples;
  for (const DeviceReading& device : devices) {
    std::set<std::string> pods;
    std::set<std::pair<std::string, std::string>> claims;
    for (const Holding& holding : device.holdings) {
      PodSample& sample = samples[holding.pod.uid];
      const bool new_claim = claims.emplace(holding.pod.uid, holding.claim).second;
      if (new_claim) sample.granted_bytes += holding.memory_slice.value_or(device.memory_bytes);
      if (!pods.insert(holding.pod.uid).second) continue;
      const PodShare share = ShareOf(device, holding.pod.uid);
      sample.pod = holding.pod;
      ++sample.devices;
      sample.has_mig = sample.has_mig || holding.mig_start;
      sample.work += share.utilization.value_or(0);
      sample.work_known = sample.work_known && share.utilization && holding.complete;
      sample.memory_bytes = sample.memory_bytes && share.memory_bytes
                                ? std::optional(*sample.memory_bytes + *share.memory_bytes)
                                : std::nullopt;
    }
  }
  return samples;
}

}  // namespace

void UsageHistory::Mean::Add(double value) {
  sum += value;
  ++count;
}

std::optional<double> UsageHistory::Mean::value() const {
  return count > 0 ? std::optional(sum / static_cast<double>(count)) : std::nullopt;
}

void UsageHistory::Add(const std::vector<DeviceReading>& devices, Instant now) {
  const StringMap<PodSample> samples = SamplesByPod(devices);
  std::erase_if(records_, [&](const auto& each) { return !samples.contains(each.first); });
  for (const auto& [uid, sample] : samples) {
    const auto [place, first] = records_.try_emplace(uid);
    Record& record = place->second;
    gpu_reports::PodUsage& usage = record.usage;
    // Loading a model or freeing one is work, which the multiprocessors may not show.
    const bool worked =
        sample.work > 0 || (usage.used_bytes && sample.memory_bytes && usage.used_bytes != sample.memory_bytes);
    record.worked = record.worked || worked;
    record.missed = record.missed || !sample.work_known;
    if (first || worked || !sample.work_known) usage.last_active = now;
    if (sample.work_known) {
      record.recent.Add(sample.work / sample.devices);
      record.overall.Add(sample.work / sample.devices);
    }

    // A peak is only good for a time without gaps.
    if (!usage.peak_bytes || !sample.memory_bytes) usage.observed_since = now;
    usage.peak_bytes = sample.memory_bytes ? std::max(usage.peak_bytes, sample.memory_bytes) : std::nullopt;
    usage.used_bytes = sample.memory_bytes;
    usage.pod = sample.pod;
    usage.granted_bytes = sample.granted_bytes;
    usage.sliceable = sample.devices == 1 && !sample.has_mig;
  }
}

std::vector<gpu_reports::PodUsage> UsageHistory::TakeReport() {
  using Activity = gpu_reports::PodUsage::Activity;
  std::vector<gpu_reports::PodUsage> report;
  for (auto& [uid, record] : records_) {
    gpu_reports::PodUsage& usage = report.emplace_back(record.usage);
    usage.utilization = record.recent.value();
    usage.mean_utilization = record.overall.value();
    if (!record.missed && usage.utilization) usage.activity = Activity::kIdle;
    if (record.worked) usage.activity = Activity::kActive;
    record.recent = {};
    record.worked = record.missed = false;
  }
  return report;
}

}  // namespace berth::agent
