#include "tools/simulate/alterations.h"

#include <algorithm>

namespace berth::simulate {

void SpeedUp(Trace& trace, double factor) {
  for (Job& job : trace.jobs) job.arrival = FromSeconds(ToSeconds(job.arrival) / factor);
}

void Partition(Trace& trace) {
  int64_t place = 0;
  for (api::Object& object : trace.cluster) {
    api::Meta& meta = api::MetaOf(object);
    auto* node = std::get_if<api::Node>(&object);
    if (const std::string* owner = node != nullptr ? Find(trace.owners, meta.name) : nullptr) {
      meta.labels["volcano.sh/nodegroup-name"] = *owner;
      // The usual baseline breaks ties of free GPUs by the order of the nodes. The engine's best fit looks at free CPUs
      // next, and a trace whose nodes have owners asks for none.
      node->allocatable["cpu"] = Quantity::Units(++place);
    }
    auto* queue = std::get_if<api::Queue>(&object);
    if (queue == nullptr) continue;
    queue->spec.fifo = true;
    if (!trace.owners.empty()) queue->spec.node_groups = {.required = {meta.name}};
    for (const auto& [key, deserved] : queue->spec.deserved) {
      Quantity& capability = queue->spec.capability.try_emplace(key, deserved).first->second;
      capability = std::min(capability, deserved);
    }
  }
}

}  // namespace berth::simulate
