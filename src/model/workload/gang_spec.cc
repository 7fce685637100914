#include "model/workload/gang_spec.h"

#include "model/workload/adapters/adapter.h"

namespace berth::workload {

Result<std::optional<api::NetworkTopology>> TopologyNamedBy(const api::Meta& meta) {
  for (const Adapter& adapter : Adapters()) {
    if (adapter.topology == nullptr) continue;
    if (auto topology = adapter.topology(meta); !topology || *topology) return topology;
  }
  return std::nullopt;
}

}  // namespace berth::workload
