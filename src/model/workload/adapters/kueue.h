#pragma once

#include <string>
#include <string_view>

#include "base/string_map.h"
#include "k8s/api/meta.h"

namespace berth::workload {

inline constexpr std::string_view kKueueQueue = "kueue.x-k8s.io/queue-name";
inline constexpr std::string_view kKueueRunTime = "kueue.x-k8s.io/max-exec-time-seconds";
// On a Queue: the LocalQueues that it stands for, as "namespace/name" with commas between.
inline constexpr std::string_view kLocalQueues = "berth.dev/local-queues";

// Which Queue answers to a name in another scheduler's label.
class QueueAliases {
 public:
  // Returns whether any answer may have changed.
  bool Put(const api::Meta& queue, bool exists);
  // The Queue that lists that LocalQueue, or else the one of that name. Empty if there is neither.
  [[nodiscard]] std::string_view Resolve(std::string_view ns, std::string_view name) const;

 private:
  // The annotation of each Queue, and the first Queue by name that lists each LocalQueue.
  StringMap<std::string> lists_;
  StringMap<std::string> queues_;
};

}  // namespace berth::workload
