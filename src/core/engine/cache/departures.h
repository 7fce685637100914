#pragma once

#include <deque>
#include <string>
#include <utility>

#include "core/engine/cache/part.h"

namespace berth::core {

// Takes note of why each pod leaves its node, for the sake of its gang and of the gang that replaces that.
class Departures : CachePart {
 public:
  explicit Departures(Cache& cache) : CachePart(cache) {}

  // The pod's object is about to become `next`, or with null, to go.
  void Note(Pod& pod, const api::Pod* next);
  // For a gang that has no object, and whose first pod is joining.
  void Inherit(GangInfo& gang, const Pod& pod);
  void Expire();

 private:
  struct Legacy {
    workload::GangKey key;
    Evictions evictions;
    Duration ran{};
    // It was there at the last expiry.
    bool old = false;
  };

  void NoteEviction(const Pod& pod);
  void Bequeath(const GangInfo& gang, const Pod& pod);

  // By WorkOf, the oldest first.
  StringMap<std::deque<Legacy>> legacies_;
  Instant next_expiry_;
};

}  // namespace berth::core
