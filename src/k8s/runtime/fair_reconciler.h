#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "k8s/runtime/fair_gate.h"
#include "k8s/runtime/reconciler.h"

namespace berth::live {

// A Reconciler for keys that begin with "NAMESPACE/". Namespaces take turns, and each has at most `in_a_namespace`
// passes under way, so that no number of slow passes in one delays another.
class FairReconciler {
 public:
  FairReconciler(kube::Loop& loop, size_t in_a_namespace, Reconciler::Options options)
      : options_(std::move(options)),
        gate_(loop, {.in_all = options_.most_at_once, .each = in_a_namespace}),
        passes_(loop, {.subject = options_.subject,
                       .ready = options_.ready,
                       .pass = [this](std::string key) { return Pass(std::move(key)); },
                       .most_at_once = std::numeric_limits<size_t>::max()}) {}

  void Touch(std::string_view key) { passes_.Touch(key); }
  void Resume() { passes_.Resume(); }
  void Stop() {
    stopped_ = true;
    passes_.Stop();
  }
  [[nodiscard]] bool idle() const { return passes_.idle(); }

 private:
  Task<Revisit> Pass(std::string key) {
    std::string ns = key.substr(0, key.find('/'));
    const FairGate::Slot slot = co_await gate_.Enter(std::move(ns));
    if (!stopped_ && options_.ready()) co_return co_await options_.pass(std::move(key));
    passes_.Touch(key);
    co_return Revisit();
  }

  Reconciler::Options options_;
  bool stopped_ = false;
  FairGate gate_;
  Reconciler passes_;
};

}  // namespace berth::live
