// The labels and annotations that Kueue's users write.

#include "model/workload/adapters/adapter.h"

namespace berth::workload {

Adapter KueueAdapter() {
  return {.gang_key = "kueue.x-k8s.io/pod-group-name", .minimum_key = "kueue.x-k8s.io/pod-group-total-count"};
}

}  // namespace berth::workload
