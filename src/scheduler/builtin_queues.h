#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "scheduler/context.h"

namespace berth::scheduler {

// Keeps the Queues `root` and `default` in existence, and Volcano's policy and the configuration on `root`.
class BuiltinQueues {
 public:
  // `again` is called when Ensure may have more to do although no object has changed.
  BuiltinQueues(Context context, std::function<void()> again) : context_(context), again_(std::move(again)) {}

  // To be told of every object that the watches bring or take.
  void Put(const api::Object& object);
  void Erase(const api::Object& object);

  // Begins the writes that are needed. Call only while the Queues are known. An empty `policy` leaves the
  // stored one, and an empty `config` removes it.
  void Ensure(std::string_view policy, std::string_view config);
  [[nodiscard]] bool idle() const { return writing_.empty(); }

 private:
  Task<> Send(std::vector<kube::Request> requests);

  Context context_;
  std::function<void()> again_;
  std::optional<api::Meta> root_;
  bool has_default_ = false;
  // Gives the watch time to show a write, or an operator to mend what refused it.
  Duration quiet_until_{};
  kube::Handle quiet_;
  TaskSet writing_;
};

}  // namespace berth::scheduler
