#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "k8s/client/loop.h"
#include "k8s/client/resource.h"
#include "k8s/client/transport.h"

namespace berth::kube {

enum class Unavailable : uint8_t { kNotServed, kForbidden };

// The views last for the call only. The callbacks must not destroy their watcher; post that to the loop.
struct WatchCallbacks {
  // An object is new or has changed. One from a list may lack apiVersion and kind. If this throws FieldError, that is
  // logged and the watcher goes on.
  std::function<void(api::Json object)> put;
  // An object that was put or recorded is gone, or is no longer selected. A new uid under a known name is an erase,
  // then a put.
  std::function<void(const api::Ref& ref)> erase;
  // Optional. A whole list has been delivered: the first, and each later one.
  std::function<void()> synced;
  // Optional. A list was answered 404 or 403; told once until that changes. After 404, everything has been erased;
  // after 403, what was known stays. The watcher keeps trying, and `synced` follows once it succeeds.
  std::function<void(Unavailable why, const std::string& message)> unavailable;
  // Optional. A watch that ended before its time, as when the server restarts or a CRD changes, goes on without a list.
  std::function<void()> resumed;
  // Optional. Whether a failure is worth a line in the log, for an owner whose many watchers fail together.
  std::function<bool(const Reply& failure)> worth_logging;
};

// Keeps its owner up to date with one collection, by list and watch, through every kind of failure. Starts when made
// and stops when destroyed. Every list is a consistent read. Of each object it keeps only uid and resourceVersion, so
// that no version is delivered twice, or after a later one.
class Watcher {
 public:
  Watcher(Loop& loop, Transport& transport, Resource resource, Selection selection, WatchCallbacks callbacks);
  Watcher(Watcher&&) noexcept;
  Watcher& operator=(Watcher&&) noexcept;
  ~Watcher();

  // True from the first whole list on, except while the resource is unavailable.
  [[nodiscard]] bool synced() const;
  // Synced, and neither cut off nor in the middle of a later list, which tells of deletions only at its end.
  [[nodiscard]] bool current() const;
  // How many objects are known.
  [[nodiscard]] size_t size() const;

  // Takes an object from the reply to a write or a read as if the watch had brought it: if it is news, the callbacks
  // run before this returns true, and the watch's events up to that version are dropped. It must be an object that
  // the selection covers. Not to be called from the callbacks.
  bool Record(api::Json object);

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace berth::kube
