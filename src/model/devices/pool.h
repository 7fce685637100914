#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/id.h"
#include "k8s/api/dra.h"
#include "model/devices/device.h"

namespace berth::devices {

class Pool;

struct Slice {
  std::string name;
  // Without its devices.
  api::ResourceSliceSpec spec;
  std::vector<Device> devices;
  Pool* pool = nullptr;
};

std::unique_ptr<Slice> PackSlice(api::ResourceSlice slice, Models& models);
bool SameContent(const Slice& a, const Slice& b);

// Which nodes reach the device, by its own word or its slice's.
const api::NodeReach& ReachOf(const Device& device);

struct Counter {
  Quantity size;
  // What taken devices leave of it. Negative if they overdraw it.
  Quantity room;
  // The counters of its set are [set_begin, set_end).
  uint32_t set_begin = 0;
  uint32_t set_end = 0;
  // Equal for counters whose names differ at most in a final number, such as memorySlice0 and memorySlice1. Any
  // grouping gives the search a sound bound; this one adds up like with like.
  uint32_t family = 0;
};

struct CounterDraw {
  Quantity amount;
  uint32_t counter = 0;
};

// A device that is in use although its driver publishes it no more.
struct Unlisted {
  // Both as it was last seen. The model is null if it never was, as after a restart.
  std::shared_ptr<const Model> model;
  std::string slice;
};

// Slices of one generation that make up a whole pool, checked and with their counters resolved.
class Edition {
 public:
  Edition(const Pool& pool, std::span<Slice* const> slices);

  // Why none of its devices may be used, or empty.
  [[nodiscard]] const std::string& flaw() const { return flaw_; }
  // What each of the slice's devices draws, in order, or null if none draws anything.
  [[nodiscard]] const std::vector<CounterDraw>* DrawsOf(const Slice& slice) const;
  // As of the latest Take or Release.
  const std::vector<Counter>& Counters();
  // What a device draws that is none of the edition's, by the names of its counters.
  [[nodiscard]] std::vector<CounterDraw> DrawsOf(const Unlisted& device) const;
  // Whether taken devices draw more than some counter has. Kubernetes then gives out no further partition of the pool.
  bool Overdrawn();

 private:
  // A set's name and, if it lies beside devices and so serves only them, its slice's.
  using SetKey = std::pair<std::string_view, std::string_view>;
  using CounterIndex = std::map<SetKey, std::map<std::string_view, uint32_t>>;
  struct Partitions {
    const Slice* slice = nullptr;
    std::vector<std::vector<CounterDraw>> draws;
  };

  Result<CounterIndex> AddCounters(std::span<Slice* const> slices);
  Result<> AddPartitions(const Slice& slice, const CounterIndex& index);
  void DrawForUnlisted();
  void CloseCountersOf(std::string_view unknown);

  const Pool* pool_;
  int64_t generation_;
  // Those that define counters.
  std::vector<const Slice*> counter_slices_;
  std::string flaw_;
  std::vector<Counter> counters_;
  std::map<std::string_view, Partitions> partitions_;
  uint64_t counted_at_ = 0;
  bool overdrawn_ = false;
};

// The slices that one driver publishes under one pool name, in all generations, and what is taken of their devices.
class Pool {
 public:
  enum class Standing : uint8_t { kComplete, kIncomplete, kObsolete };

  // Call Reindex after a batch of these. It invalidates every Edition.
  void Add(Slice& slice) { slices_[slice.name] = &slice; }
  void Remove(const Slice& slice) { slices_.erase(slice.name); }
  void Reindex();

  // For a node that `reached`, all of one generation, are the pool's newest slices to reach.
  [[nodiscard]] Standing StandingOf(std::span<Slice* const> reached) const;
  Edition& EditionOf(std::span<Slice* const> reached);
  Edition& WholeEdition(int64_t generation);

  [[nodiscard]] const Usage* FindUsage(std::string_view device) const { return Find(usage_, device); }
  // Counts a result in (+1) or out (-1). Returns the newest device of that name, if any is listed.
  const Device* Book(const api::DeviceResult& result, int sign);
  // They are remembered past their release, which a trial may undo, until ForgetReleased.
  [[nodiscard]] const StringMap<Unlisted>& unlisted() const { return unlisted_; }
  // True if that frees counters.
  bool ForgetReleased();
  [[nodiscard]] bool IsTaken(std::string_view device) const;
  // Changes with every call of Book.
  [[nodiscard]] uint64_t bookings() const { return bookings_; }

  [[nodiscard]] const std::map<std::string_view, Slice*>& slices() const { return slices_; }
  [[nodiscard]] bool has_counters() const { return has_counters_; }
  [[nodiscard]] bool unused() const { return slices_.empty() && usage_.empty() && unlisted_.empty(); }
  // The nodes that any of its slices reaches.
  std::set<NodeId>& viewers() { return viewers_; }

 private:
  std::map<std::string_view, Slice*> slices_;
  std::map<int64_t, int64_t> slices_by_generation_;
  // By generation and the names of the slices, with no names for all of them.
  std::map<std::pair<int64_t, std::vector<std::string_view>>, Edition> editions_;
  StringTable<Usage> usage_;
  StringMap<Unlisted> unlisted_;
  std::set<NodeId> viewers_;
  uint64_t bookings_ = 1;
  bool has_counters_ = false;
};

}  // namespace berth::devices
