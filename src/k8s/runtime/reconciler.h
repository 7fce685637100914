#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/client/loop.h"
#include "k8s/runtime/fair_queue.h"
#include "k8s/runtime/task.h"

namespace berth::live {

// When to look at a key again if nothing changes before, or why this pass failed.
using Revisit = Result<std::optional<Duration>>;

// Brings things to their wanted state, a key at a time. Passes over one key never overlap, and changes that come
// during a pass are merged into one more. A failed pass is logged and repeated after a growing pause, which holds up no
// other key. Keys that start with "namespace/" share the passes fairly by namespace.
class Reconciler {
 public:
  struct Options {
    // What a key names, for the log: "Job".
    std::string_view subject;
    // No pass begins while this is false. Call Resume when it may have become true.
    std::function<bool()> ready;
    std::function<Task<Revisit>(std::string key)> pass;
    // A namespace with no pass under way may go beyond it, by kSpareSlots in all.
    size_t most_at_once = 16;
  };

  Reconciler(kube::Loop& loop, Options options) : loop_(loop), options_(std::move(options)) {}

  // The pass begins from the loop, never within this call.
  void Touch(std::string_view key);
  void Resume();
  // Begins no more passes.
  void Stop() { stopped_ = true; }
  [[nodiscard]] bool idle() const { return passes_.empty(); }

 private:
  struct Entry {
    bool queued = false;
    bool running = false;
    bool touched = false;
    int failures = 0;
    std::string last_error;
    kube::Handle alarm;
  };

  void Dispatch();
  Task<> Run(std::string key);
  Duration NoteFailure(const std::string& key, Entry& entry, const Error& error);

  kube::Loop& loop_;
  Options options_;
  StringMap<Entry> entries_;
  FairQueue<std::string> queue_;
  bool stopped_ = false;
  bool dispatching_ = false;
  kube::Handle dispatch_;
  TaskSet passes_;
};

}  // namespace berth::live
