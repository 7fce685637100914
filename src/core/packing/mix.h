#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/packing/ask.h"

namespace berth::core::packing {

// The shapes of the accelerator pods seen so far. It holds a bounded number, and old pods fade.
class Mix {
 public:
  // True if the shape is new. Ignores a pod that takes no accelerator.
  bool Add(const Ask& ask);

  // The greatest volume first. The weights add up to one.
  [[nodiscard]] std::vector<Trend> Trends() const;
  // How little the trends can be relied on: one before any pod is seen, and next to nothing after a few hundred.
  [[nodiscard]] double Doubt() const;

 private:
  std::map<Ask, double> counts_;
  int32_t since_fading_ = 0;
};

}  // namespace berth::core::packing
