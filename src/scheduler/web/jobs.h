#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "scheduler/web/snapshot.h"

namespace berth::web {

// A job with its wait and its GPUs. Refers to the Snapshot.
struct Job {
  const core::JobView* view = nullptr;
  // That of its gang which is furthest ahead. Null if none waits.
  const core::WaitView* wait = nullptr;
  // Held, in thousandths.
  int64_t gpus = 0;
  size_t waiting_pods = 0;
  // Those on nodes that have not finished.
  size_t placed_pods = 0;

  [[nodiscard]] std::string key() const { return api::KeyOf(view->ns, view->name); }
  [[nodiscard]] bool waits() const { return wait != nullptr || waiting_pods > 0; }
  // Waiting, Starting, Running, Terminating, Finished or "No pods".
  [[nodiscard]] std::string_view state() const;
};

class JobIndex {
 public:
  explicit JobIndex(const Snapshot& snapshot);

  [[nodiscard]] const std::vector<Job>& all() const { return jobs_; }
  // These take "namespace/name", and give null if there is none.
  [[nodiscard]] const Job* Named(std::string_view key) const;
  [[nodiscard]] const Job* OfPod(std::string_view key) const;
  [[nodiscard]] const core::Tenant* HoldingOf(std::string_view pod) const;

 private:
  std::vector<Job> jobs_;
  StringTable<size_t> by_pod_;
  StringTable<const core::Tenant*> holdings_;
};

// What a viewer has narrowed the page to.
class Search {
 public:
  // `queue` is a queue's whole name, and brings those below it. `text` is a part of any name, in either case.
  Search(const core::Overview& overview, std::string_view text, std::string_view queue);

  [[nodiscard]] bool has_text() const { return !text_.empty(); }
  [[nodiscard]] bool Covers(std::string_view queue) const;
  [[nodiscard]] bool Matches(std::string_view name) const;
  [[nodiscard]] bool Finds(const Job& job) const;

 private:
  std::string text_;
  // By name: whether it is the chosen one or below it. Empty if none is chosen.
  StringTable<bool> queues_;
};

// In thousandths.
int64_t GpusOf(const core::Tenant& tenant);

}  // namespace berth::web
