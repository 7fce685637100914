#include "model/jobs/offline.h"

#include <fmt/core.h>

#include "model/jobs/accessories.h"
#include "model/jobs/group.h"
#include "model/jobs/pods.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/loose_ends.h"

namespace berth::jobs {
namespace {

// A plugin can list every host in every pod, so a short Job can make more than memory holds.
void RejectTooMuchText(api::Json json, const Job& job, const std::vector<TaskState>& tasks) {
  size_t bytes = 0;
  for (const TaskState& task : tasks) {
    if (task.open && task.spec->replicas > 0) bytes += task.spec->replicas * PodOf(job, *task.spec, 0, {}).size();
    if (bytes <= api::kMaxMadeBytes) continue;
    json["spec"]["tasks"].Reject(fmt::format("make more than {} MiB of pods", api::kMaxMadeBytes >> 20));
  }
}

}  // namespace

Result<api::Manifests> ReadManifests(const std::vector<std::string>& paths, std::string_view default_namespace) {
  std::vector<api::Extension> extensions = workload::AdaptedTypes();
  extensions.push_back({.type = kJobType, .expand = Expand});
  Result<api::Manifests> manifests = api::ReadManifests(paths, default_namespace, extensions);
  if (manifests) workload::WarnOfLooseEnds(*manifests);
  return manifests;
}

std::vector<std::string> Expand(api::Json json, const api::Meta& meta) {
  const Job job = ReadValidJob(json, meta);
  const PodStates none;
  const std::vector<TaskState> tasks = Survey(job, {}, none);
  RejectTooMuchText(json, job, tasks);
  std::vector<std::string> objects = {GroupOf(job, MinimumOf(job, tasks, {}), DescriptionByTemplates(job))};
  for (const Accessory& each : AccessoriesOf(job)) {
    if (each.kind == Accessory::Kind::kVolumeClaim && !each.manifest.empty()) objects.push_back(each.manifest);
  }
  for (const TaskState& task : tasks) {
    for (int32_t index = 0; task.open && index < task.spec->replicas; ++index) {
      objects.push_back(PodOf(job, *task.spec, index, {}));
    }
  }
  return objects;
}

}  // namespace berth::jobs
