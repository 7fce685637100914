#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"
#include "core/numa/ask.h"

namespace berth::core {

// Whether a pod failed because its kubelet could not align it.
bool RejectedForAlignment(const api::Pod& pod);

// Keeps pods off a node that has just rejected one like them: for a minute, doubling with each rejection to 16.
class NumaBackOff {
 public:
  // A rejection may be noted any number of times, and counts once.
  void Note(const std::string& node, workload::Amounts requests, NumaAsk ask, Instant at, Instant now);
  [[nodiscard]] bool Bars(std::string_view node, const workload::Amounts& requests, const NumaAsk& ask) const;

  // Ends the pauses that are over, and returns their nodes.
  std::vector<std::string> Expire(Instant now);
  [[nodiscard]] std::optional<Instant> next_expiry() const;
  [[nodiscard]] bool empty() const { return nodes_.empty(); }

 private:
  struct Pause {
    workload::Amounts requests;
    NumaAsk ask;
    Instant rejected;
    int32_t rejections = 0;
    bool in_force = false;

    [[nodiscard]] Instant end() const;
  };

  StringMap<std::vector<Pause>> nodes_;
};

}  // namespace berth::core
