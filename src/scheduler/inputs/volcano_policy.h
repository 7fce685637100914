#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "k8s/api/object.h"
#include "scheduler/inputs/config.h"

namespace berth::scheduler {

// On the root Queue: the defaults last read from Volcano's ConfigMap.
inline constexpr std::string_view kVolcanoPolicyAnnotation = "berth.dev/volcano-policy";

// The defaults that Volcano's ConfigMap gives. If that breaks or vanishes the last good ones stay, in a later process
// too; if it has only ever been seen broken, they evict nothing.
class VolcanoPolicy {
 public:
  explicit VolcanoPolicy(std::function<void(const std::string&)> warn) : warn_(std::move(warn)) {}

  // To be told of every object, of which it heeds the root Queue.
  void Put(const api::Object& object);
  // Takes the text of volcano-scheduler.conf. False if that is as before.
  bool PutConfig(std::string_view text);

  // Nothing if the cluster has never had the ConfigMap.
  [[nodiscard]] std::optional<Config> Current() const;

 private:
  std::function<void(const std::string&)> warn_;
  std::optional<std::string> text_;
  std::optional<Config> read_;
  std::string stored_text_;
  std::optional<Config> stored_;
  bool broken_ = false;
};

}  // namespace berth::scheduler
