#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/packing/ask.h"
#include "core/packing/big_slots.h"
#include "core/packing/hole_prices.h"
#include "core/packing/mix.h"
#include "core/packing/stranding.h"

namespace berth::core::packing {

struct Appraisal {
  // In ten-thousandths of a device, beyond what the pod itself takes.
  int64_t loss = 0;
  // What is free of the accelerator that the pod should go on.
  int32_t hole = kWholeDevice;
};

// Tells how much future use of accelerators is lost by putting a pod on a node: through the holes that it leaves, the
// accelerators that it strands without CPU or memory, and the slots for large pods that it spoils. It knows only the
// pods that it was shown, its memory is bounded, and equal calls give equal results.
class Appraiser {
 public:
  // True if the pod is of a shape that Update has yet to learn of.
  bool Observe(const Ask& ask) { return mix_.Add(ask); }
  // Learns from the pods observed and from what the whole cluster has free. See BigSlots for `giants`.
  void Update(std::span<const Room> rooms, std::span<const Ask> giants);

  // For a room that has the pod's CPU and memory. Nothing if it seems to lack the accelerators.
  [[nodiscard]] std::optional<Appraisal> Appraise(const Ask& ask, const Room& room) const;

 private:
  [[nodiscard]] double WorthTaken(size_t model, int32_t hole, int32_t share) const;

  Mix mix_;
  double doubt_ = 1;
  HolePrices prices_;
  Stranding stranding_;
  BigSlots slots_;
};

}  // namespace berth::core::packing
