#include "simulate/alterations.h"

#include <algorithm>

namespace berth::simulate {

void SpeedUp(Trace& trace, double factor) {
  for (Job& job : trace.jobs) job.arrival = FromSeconds(ToSeconds(job.arrival) / factor);
}

void Partition(Trace& trace) {
  for (api::Object& object : trace.cluster) {
    api::Meta& meta = api::MetaOf(object);
    const std::string* owner = std::holds_alternative<api::Node>(object) ? Find(trace.owners, meta.name) : nullptr;
    if (owner != nullptr) meta.labels["volcano.sh/nodegroup-name"] = *owner;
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
