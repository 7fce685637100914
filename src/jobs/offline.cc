#include "jobs/offline.h"

#include "jobs/accessories.h"
#include "jobs/group.h"
#include "jobs/pods.h"

namespace berth::jobs {

Result<api::Manifests> ReadManifests(const std::vector<std::string>& paths, std::string_view default_namespace) {
  return api::ReadManifests(paths, default_namespace, {.type = kJobType, .expand = Expand});
}

std::vector<std::string> Expand(api::Json json, const api::Meta& meta) {
  const Job job = ReadValidJob(json, meta);
  const PodStates none;
  const std::vector<TaskState> tasks = Survey(job, {}, none);
  std::vector<std::string> objects = {GroupOf(job, MinimumOf(job, tasks, {}))};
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
