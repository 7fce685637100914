#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"
#include "core/ledger/records.h"

namespace berth::core {

// Whether the pod failed because its kubelet would not admit it.
bool RejectedByKubelet(const api::Pod& pod);

// Keeps pods off a node that has just rejected one like them: for a minute, doubling with each rejection to 16.
class Rejections {
 public:
  // What a rejection holds for.
  struct Likeness {
    Amounts requests;
    NumaAsk numa;
    // Empty if the kubelet could not align the pod. Any other rejection may be the pod's own doing, and must not keep
    // other tenants off the node.
    std::string ns;

    bool operator==(const Likeness&) const = default;
  };

  // A rejection may be noted any number of times, and counts once.
  void Note(const api::Pod& pod, Instant bound_at, ResourceNames& names);
  // Null unless the pod is to keep off the node.
  [[nodiscard]] const Likeness* Against(const Pod& pod, const Node& node) const;

  // Ends the pauses that are over, and returns their nodes.
  std::vector<std::string> Settle(Instant now);
  [[nodiscard]] std::optional<Instant> next_expiry() const;
  [[nodiscard]] bool empty() const { return nodes_.empty(); }

 private:
  struct Pause {
    Likeness of;
    Instant rejected;
    int32_t rejections = 0;
    bool in_force = false;

    [[nodiscard]] Instant end() const;
  };

  StringMap<std::vector<Pause>> nodes_;
};

}  // namespace berth::core
