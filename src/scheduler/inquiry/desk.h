#pragma once

#include <functional>
#include <string>

#include "k8s/runtime/reconciler.h"
#include "k8s/runtime/watches.h"
#include "k8s/runtime/write_queue.h"
#include "scheduler/inquiry/inquiry.h"

namespace berth::inquiry {

// Answers Inquiries, the namespaces in turn, in a tenth of the loop's time at most. It deletes those that their askers
// have left behind.
class Desk {
 public:
  // `engine` gives one that has just decided, or null while the cluster is not known.
  Desk(kube::Loop& loop, live::Watches& watches, live::WriteQueue& writes, std::function<core::Engine*()> engine);
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;

  Cordons& cordons() { return cordons_; }
  void Stop() { reconciler_.Stop(); }

 private:
  struct Entry {
    api::Ref ref;
    std::string question;
    Duration expires{};
    bool answered = false;
  };

  void Put(api::Json object);
  live::Task<live::Revisit> Pass(std::string key);
  std::string ReplyTo(const Entry& entry, core::Engine& engine);

  kube::Loop& loop_;
  live::WriteQueue& writes_;
  std::function<core::Engine*()> engine_;
  Cordons cordons_;
  StringMap<Entry> entries_;
  Duration rest_until_{};
  live::Feed& feed_;
  live::Reconciler reconciler_;
};

}  // namespace berth::inquiry
