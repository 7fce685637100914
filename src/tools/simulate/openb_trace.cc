#include "tools/simulate/openb_trace.h"

#include <utility>

#include "tools/simulate/openb.h"

namespace berth::simulate {

Result<Trace> ReadOpenbTrace(const std::string& nodes_path, const std::string& pods_path) {
  const Result<std::vector<OpenbNode>> nodes = ReadOpenbNodes(nodes_path);
  if (!nodes) return std::unexpected(nodes.error());
  const Result<std::vector<OpenbPod>> pods = ReadOpenbPods(pods_path, OpenbTimes::kNeeded);
  if (!pods) return std::unexpected(pods.error());
  Trace trace{.cluster = ObjectsOf(*nodes), .excerpt = true};
  for (const OpenbPod& pod : *pods) {
    Job job{.name = pod.name, .queue = "default", .arrival = pod.created, .gpus = pod.gpus, .objects = [pod] {
              return ObjectsOf(pod);
            }};
    if (pod.deleted) job.duration = *pod.deleted - pod.created;
    trace.jobs.push_back(std::move(job));
  }
  return trace;
}

}  // namespace berth::simulate
