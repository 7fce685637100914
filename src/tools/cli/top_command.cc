#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "k8s/api/object.h"
#include "model/gpu_reports/usage.h"
#include "model/workload/accelerators.h"
#include "tools/cli/commands.h"
#include "tools/cli/dra_resource.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using gpu_reports::PodUsage;

struct TopOptions {
  cmdline::KubeFlags kube;
  bool all_namespaces = false;
  std::string advise_after = "10m";
  std::string output = "text";
};

struct TopRow {
  api::Ref pod;
  std::string node;
  int64_t gpus = 0;
  // Absent without a fresh report.
  std::optional<PodUsage> usage;
  std::optional<Duration> idle_for;
  std::optional<int64_t> advised_slice;
};

// By the claim's key.
Result<StringMap<int64_t>> CountClaimedGpus(kube::Client& client, const std::string& ns) {
  StringMap<int64_t> gpus;
  const std::optional<kube::Resource> claims = FindDraResource(client, "resourceclaims");
  if (!claims) return gpus;
  const Result<> listed = client.List(*claims, {.ns = ns}, [&](api::Json claim) {
    gpus[api::KeyOf(claim["metadata"]["namespace"].View(), claim["metadata"]["name"].View())] = std::ranges::count_if(
        claim["status"]["allocation"]["devices"]["results"].Items(),
        [](api::Json result) { return result["driver"].View().contains("gpu") && !result["adminAccess"].Bool(); });
  });
  if (!listed) return std::unexpected(listed.error());
  return gpus;
}

int64_t GpusRequestedBy(const api::Pod& pod, const StringMap<int64_t>& claimed) {
  int64_t running = 0;
  int64_t starting = 0;
  for (const api::Container& container : pod.spec.containers) {
    for (const auto& [name, amount] : container.requests) {
      if (!workload::NamesAnAccelerator(name)) continue;
      const int64_t count = std::min<int64_t>(amount.Value(), INT32_MAX);
      container.role == api::Container::Role::kInit ? starting = std::max(starting, count) : running += count;
    }
  }
  int64_t gpus = std::max(running, starting);
  for (const api::PodClaim& claim : pod.spec.claims) {
    if (const int64_t* count = Find(claimed, api::KeyOf(pod.meta.ns, claim.claim_name))) gpus += *count;
  }
  return gpus;
}

Result<std::vector<TopRow>> ListGpuPods(kube::Client& client, const std::string& ns) {
  const Result<StringMap<int64_t>> claimed = CountClaimedGpus(client, ns);
  if (!claimed) return std::unexpected(claimed.error());
  std::vector<TopRow> rows;
  const kube::Selection placed{.ns = ns,
                               .field_selector = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"};
  const Result<> listed = client.List({.api_version = "v1", .plural = "pods"}, placed, [&](api::Json json) {
    const api::Pod pod = std::get<api::Pod>(api::DecodeOrThrow({.api_version = "v1", .kind = "Pod"}, json));
    const int64_t gpus = GpusRequestedBy(pod, *claimed);
    if (gpus > 0) rows.push_back({.pod = pod.meta.ref(), .node = pod.spec.node_name, .gpus = gpus});
  });
  if (!listed) return std::unexpected(listed.error());
  return rows;
}

void AddUsage(kube::Client& client, Duration advise_after, std::vector<TopRow>& rows) {
  StringMap<gpu_reports::UsageReport> reports;
  const Instant now = client.loop().Now();
  const Result<> listed = client.List(
      {.api_version = "coordination.k8s.io/v1", .plural = "leases"},
      {.ns = std::string(gpu_reports::kUsageNamespace), .label_selector = std::string(gpu_reports::kUsageLabel)},
      [&](api::Json lease) {
        const std::optional<gpu_reports::UsageReport> report = gpu_reports::DecodeUsage(lease);
        if (report && now < report->time + report->lasts) reports[report->node] = *report;
      });
  if (!listed) return cmdline::ReportWarning("use is not shown: " + listed.error().message);
  for (TopRow& row : rows) {
    const gpu_reports::UsageReport* report = Find(reports, row.node);
    const PodUsage* usage = report ? report->FindPod(row.pod.uid) : nullptr;
    if (!usage) continue;
    row.usage = *usage;
    row.advised_slice = gpu_reports::AdviseSlice(*usage, report->time, advise_after);
    if (usage->activity != PodUsage::Activity::kIdle) continue;
    row.idle_for = std::chrono::floor<std::chrono::seconds>(report->time - usage->last_active);
  }
  const auto unknown = std::ranges::count_if(rows, [](const TopRow& row) { return !row.usage; });
  if (unknown > 0)
    cmdline::ReportWarning(fmt::format("no berth-agent has lately reported on {} of these pods", unknown));
}

std::string SliceText(int64_t bytes) { return Quantity::Units(bytes).ToString(Quantity::Format::kBinarySi); }

std::string TopText(const std::vector<TopRow>& rows) {
  if (rows.empty()) return "No pod holds a GPU.\n";
  const auto memory = [](std::optional<int64_t> bytes) {
    return bytes ? fmt::format("{:.1f}Gi", static_cast<double>(*bytes) / (1U << 30U)) : "-";
  };
  cmdline::Table table({"NAMESPACE", "POD", "NODE", "GPUS", "BUSY", "MEMORY", "USED", "PEAK", "IDLE", "ADVICE"});
  for (const TopRow& row : rows) {
    const PodUsage usage = row.usage.value_or(PodUsage());
    table.Add({row.pod.ns, row.pod.name, row.node, std::to_string(row.gpus),
               usage.utilization ? fmt::format("{:.0f}%", *usage.utilization) : "-",
               row.usage ? memory(usage.granted_bytes) : "-", memory(usage.used_bytes), memory(usage.peak_bytes),
               row.idle_for ? FormatDuration(*row.idle_for) : "-",
               row.advised_slice ? "ask for a memory slice of " + SliceText(*row.advised_slice) : ""});
  }
  return table.Text();
}

std::string TopJson(const std::vector<TopRow>& rows) {
  nlohmann::json pods = nlohmann::json::array();
  for (const TopRow& row : rows) {
    nlohmann::json& pod =
        pods.emplace_back(nlohmann::json{{"pod", row.pod.key()}, {"node", row.node}, {"gpus", row.gpus}});
    if (!row.usage) continue;
    pod["memoryGrantedBytes"] = row.usage->granted_bytes;
    if (row.usage->used_bytes) pod["memoryUsedBytes"] = *row.usage->used_bytes;
    if (row.usage->peak_bytes) pod["memoryPeakBytes"] = *row.usage->peak_bytes;
    if (row.usage->utilization) pod["utilization"] = *row.usage->utilization / 100;
    if (row.idle_for) pod["idleSeconds"] = *row.idle_for / std::chrono::seconds(1);
    if (row.advised_slice) pod["advisedMemorySlice"] = SliceText(*row.advised_slice);
  }
  return nlohmann::json{{"pods", pods}}.dump(2) + "\n";
}

int RunTop(const TopOptions& options) {
  const Result<Duration> advise_after = ParseDuration(options.advise_after);
  if (!advise_after) return cmdline::ReportFailure({"--advise-after: " + advise_after.error().message});
  const Result<kube::Config> config = options.kube.Load();
  if (!config) return cmdline::ReportFailure(config.error());
  Result<kube::Client> client = kube::Client::Connect(*config);
  if (!client) return cmdline::ReportFailure(client.error());
  Result<std::vector<TopRow>> rows = ListGpuPods(*client, options.all_namespaces ? "" : config->ns);
  if (!rows) return cmdline::ReportFailure(rows.error());
  if (!rows->empty()) AddUsage(*client, *advise_after, *rows);
  return cmdline::Print(options.output == "json" ? TopJson(*rows) : TopText(*rows));
}

}  // namespace

void AddTop(cmdline::Command berth) {
  cmdline::Command command = berth.Add("top", "Show the GPUs that pods hold against what they use");
  TopOptions& options = command.Runs(RunTop);
  options.kube.AddTo(command);
  options.kube.AddNamespaceTo(command);
  command.Switch("-A,--all-namespaces", options.all_namespaces, "Show the pods of every namespace");
  command.Option("--advise-after", options.advise_after, "How long a pod must have been observed to be given advice")
      .Takes("DURATION")
      .ShowDefault();
  command.Option("-o,--output", options.output, "The format").OneOf({"text", "json"}).ShowDefault();
}

}  // namespace berth::cli
