#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "controllers/cleanup/rules.h"
#include "k8s/runtime/watches.h"

namespace berth::cleanup {

inline constexpr std::string_view kWithoutCleanup = "cleaning nothing up";

// The namespaces and queues, whose annotations apply to the workloads in them.
class Scopes {
 public:
  // `changed` is called when a rule or `synced` may have changed.
  Scopes(live::Watches& watches, std::function<void()> changed);

  [[nodiscard]] bool synced() const;
  // The queue of that PodGroup, or empty.
  [[nodiscard]] std::string_view QueueOfGroup(std::string_view ns, std::string_view group) const;
  // Adds the namespace, then the queue and its ancestors. A workload that names no queue is in one only if it is
  // `scheduled_by_berth`.
  void AddAround(std::vector<Scope>& scopes, std::string_view ns, std::string_view queue,
                 bool scheduled_by_berth) const;

 private:
  struct Entry {
    Scope scope;
    // A namespace's queue, or a queue's parent.
    std::string above;
  };

  void Put(StringMap<Entry>& entries, const std::string& name, Entry entry);

  std::function<void()> changed_;
  StringMap<Entry> namespaces_;
  StringMap<Entry> queues_;
  StringTable<std::string> group_queues_;
  std::vector<const live::Feed*> feeds_;
};

}  // namespace berth::cleanup
