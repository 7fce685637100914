#include "k8s/runtime/reconciler.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"

namespace berth::live {

void Reconciler::Touch(std::string_view key) {
  auto found = entries_.find(key);
  if (found == entries_.end()) found = entries_.emplace(key, Entry{}).first;
  Entry& entry = found->second;
  if (entry.running) {
    entry.touched = true;
  } else if (!std::exchange(entry.queued, true)) {
    queue_.Push(NamespaceInKey(key), std::string(key));
    Resume();
  }
}

void Reconciler::Resume() {
  if (!std::exchange(dispatching_, true)) dispatch_ = loop_.Post([this] { Dispatch(); });
}

void Reconciler::Dispatch() {
  dispatching_ = false;
  // Passes that never wait would otherwise keep the loop from the watches and the Lease.
  constexpr Duration kSlice = std::chrono::milliseconds(10);
  const Duration until = loop_.Elapsed() + kSlice;
  // Only as many as are queued now, since a pass may touch its own key.
  for (size_t left = queue_.size(); left > 0 && !stopped_ && options_.ready(); --left) {
    if (loop_.Elapsed() >= until) return Resume();
    auto turn = queue_.Pop(options_.most_at_once);
    if (!turn) return;
    passes_.Start(Run(std::move(turn->item)));
  }
}

Task<> Reconciler::Run(std::string key) {
  Entry& entry = entries_.find(key)->second;
  entry.queued = false;
  entry.running = true;
  entry.alarm = {};
  const Revisit revisit = co_await options_.pass(key);
  entry.running = false;
  queue_.Done(NamespaceInKey(key));
  if (revisit) {
    entry.failures = 0;
    entry.last_error.clear();
  }
  const std::optional<Duration> pause = revisit ? *revisit : NoteFailure(key, entry, revisit.error());
  // A failed pass may have touched its own key, which must not defeat the pause.
  if (std::exchange(entry.touched, false) && entry.failures < 3) {
    Touch(key);
  } else if (pause) {
    entry.alarm = loop_.After(*pause, [this, key] { Touch(key); });
  } else {
    entries_.erase(key);
  }
  if (!queue_.empty()) Resume();
}

Duration Reconciler::NoteFailure(const std::string& key, Entry& entry, const Error& error) {
  constexpr Duration kFirstPause = std::chrono::milliseconds(100);
  constexpr Duration kLongestPause = std::chrono::minutes(1);
  if (std::exchange(entry.last_error, error.message) != error.message) {
    LogWarning(fmt::format("{} {}: {}; trying again", options_.subject, key, error.message));
  }
  const Duration pause = std::min(kFirstPause * (1 << std::min(entry.failures++, 10)), kLongestPause);
  return pause + loop_.Jitter(pause / 2);
}

}  // namespace berth::live
