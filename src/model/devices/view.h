#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/devices/pool.h"

namespace berth::devices {

// A device as one node sees it.
struct Offer {
  Device* device = nullptr;
  Edition* edition = nullptr;
  std::span<const CounterDraw> draws;
};

// The devices that one node can use, in order of driver, pool, slice and place in the slice.
struct View {
  struct Part {
    Slice* slice = nullptr;
    Edition* edition = nullptr;
    // See Edition::DrawsOf.
    const std::vector<CounterDraw>* draws = nullptr;
    // Which of the slice's devices, or empty for all.
    std::vector<uint32_t> only;

    bool operator==(const Part&) const = default;
  };

  // The first pool that the node reaches but cannot use. An invalid one goes before an incomplete one.
  struct Unusable {
    const Slice* slice = nullptr;
    // Null if the pool is incomplete.
    const std::string* flaw = nullptr;

    bool operator==(const Unusable&) const = default;
  };

  std::vector<Part> parts;
  Unusable unusable;

  template <typename Visit>
  void ForEachOffer(Visit visit) const {
    for (const Part& part : parts) {
      const size_t count = part.only.empty() ? part.slice->devices.size() : part.only.size();
      for (size_t n = 0; n < count; ++n) {
        const size_t i = part.only.empty() ? n : part.only[n];
        Offer offer{.device = &part.slice->devices[i], .edition = part.edition};
        if (part.draws != nullptr) offer.draws = part.draws[i];
        visit(offer);
      }
    }
  }

  bool operator==(const View&) const = default;
};

}  // namespace berth::devices
