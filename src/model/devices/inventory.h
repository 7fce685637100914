#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "k8s/api/cluster.h"
#include "k8s/api/dra.h"

namespace berth::devices {

// A claim's spec, compiled. Equal specs give the same pointer for as long as anyone holds it.
struct Demand;
using DemandPtr = std::shared_ptr<const Demand>;

const api::ClaimSpec& SpecOf(const Demand& demand);
// How many devices NominalCharges counts.
int64_t NominalDevices(const Demand& demand);

struct Wanted {
  const Demand* demand = nullptr;
  // Unique to the claim. Share ids are derived from it, so that equal inputs give equal results.
  std::string_view uid;
};

// Models, as AsWords gives them, whose devices go only to a request that names the model in its selectors or its
// class's. Admin access is exempt.
using Withheld = std::span<const std::string>;

// A quota key that counts the accelerators of one model, or of all.
struct GpuKey {
  std::string name;
  // As AsWords gives it. Empty for all.
  std::string model;

  [[nodiscard]] bool Counts(std::string_view product) const { return product.contains(model); }
  bool operator==(const GpuKey&) const = default;
};

struct SearchOptions {
  // What the claims may be charged in all, by quota key. A missing key is unlimited.
  const api::ResourceList* quota = nullptr;
  // How many candidates the search may try.
  int64_t budget = 100'000;
  Withheld withheld;
  // A share goes on an accelerator with this many thousandths free if it can, and otherwise on the fullest.
  std::optional<int32_t> aim;
  // If set, the name of a GPU key under which every accelerator must count.
  std::string_view only;
};

struct Solution {
  // One for each claim, in order.
  std::vector<api::Allocation> allocations;
  // The index of the alternative chosen for each firstAvailable request, in order. Lexicographically less is better.
  std::vector<uint8_t> alternatives;
};

struct Shortfall {
  enum class Kind : uint8_t {
    // The node cannot give the devices now.
    kUnavailable,
    // It could, but not within SearchOptions::quota. `text` is the key.
    kQuota,
    // The search ran out of budget, so nothing is known.
    kBudget,
    // Something is wrong with this node's pools.
    kNodeError,
    // Something is wrong with the claim, such as a missing class or a failing selector. No other node is tried.
    kClaimError,
  };

  Kind kind = Kind::kUnavailable;
  // Which claim, as an index into those given.
  size_t claim = 0;
  // For a person. With kUnavailable it names neither the node nor the claim, so that nodes can be counted by it, and
  // reads on from "3 nodes: ", as in `too few free devices of class gpu.example.com for request "gpu"`.
  std::string text;
};

// The devices that only this node reaches, in thousandths of a device. A shared device, or one whose counters are
// partly drawn, is free in proportion to what is left of it.
struct NodeStock {
  int64_t total = 0;
  int64_t free = 0;
  // Every device that the node reaches is its own, and is given whole or not at all.
  bool whole_only = true;
  bool has_accelerators = false;
  // Of the accelerators that are no partitions: how many there are, how many are untouched, and what is left of each
  // that is partly taken, in ascending order.
  int32_t packable = 0;
  int32_t untouched = 0;
  std::vector<int32_t> holes;
};

// One accelerator, for people to read.
struct DeviceState {
  // "driver/pool/device".
  std::string id;
  std::string product;
  // In thousandths.
  int32_t free = 0;
  // It is a part of another device.
  bool partition = false;
  // The first taint that keeps requests off it, from its slice or from a rule.
  std::optional<api::Taint> taint;
};

// So many thousandths of each of so many accelerators.
struct Portion {
  int32_t count = 0;
  int32_t share = 0;
};

// Knows every device, which nodes reach it and how much of it is taken, and allocates claims from what is left.
// Equal sequences of calls give equal results, and the order in which objects were put makes no difference.
class Inventory {
 public:
  Inventory();
  Inventory(const Inventory&) = delete;
  Inventory& operator=(const Inventory&) = delete;
  ~Inventory();

  void PutNode(NodeId id, const api::Node& node);
  void RemoveNode(NodeId id);
  void Put(api::ResourceSlice slice);
  void Put(api::DeviceClass device_class);
  void Put(api::DeviceTaintRule rule);
  void RemoveSlice(std::string_view name);
  void RemoveClass(std::string_view name);
  void RemoveTaintRule(std::string_view name);

  // Brings the answers below up to date with the calls above, at a cost that follows the size of the change. True if
  // any answer may now differ.
  bool Settle();
  // True if NominalCharges may have changed with the slices since the last call.
  bool TakeNominalChange();
  // The work done so far on selectors and searches, in steps of about 50 ns. It never falls.
  [[nodiscard]] uint64_t steps() const;

  // Exact inverses, and valid at any time. A device may be taken more than once, before its slice is known, or after
  // the slice has gone.
  void Take(const api::Allocation& allocation);
  void Release(const api::Allocation& allocation);
  // Whether a device of this allocation, which must be taken, is held twice or is past a capacity or a counter.
  [[nodiscard]] bool Overbooked(const api::Allocation& allocation) const;

  [[nodiscard]] NodeStock Stock(NodeId node) const;
  // The accelerators that only this node reaches, leaving out the partitions that nobody uses.
  [[nodiscard]] std::vector<DeviceState> Survey(NodeId node) const;
  // Hands over the nodes whose stock Take and Release have changed since the last call. There may be repeats.
  void DrainRestocked(std::vector<NodeId>& nodes);
  // Equal for nodes with the same kinds of accelerator, leaving partitions aside.
  [[nodiscard]] std::string Products(NodeId node) const;
  // What the claims would likely take of those accelerators if the node were idle. Unlike shares are averaged.
  [[nodiscard]] Portion PortionOf(std::span<const DemandPtr> demands, NodeId node, Withheld withheld) const;
  // Whether any device is reached by more than one node.
  [[nodiscard]] bool HasSharedPools() const;

  [[nodiscard]] DemandPtr Compile(const api::ClaimSpec& spec);
  // What keeps the claim from being allocated anywhere: a missing class, a selector that does not compile, an unknown
  // mode, too many devices. Selectors that prove too costly in any call below are one from then on.
  [[nodiscard]] std::optional<std::string> Problem(const Demand& demand);
  // A quick necessary condition, whatever is taken: nothing if the node has enough devices that each request selects
  // and tolerates, else a text like that of Shortfall::kUnavailable. A failing selector is left for Allocate to report.
  [[nodiscard]] std::optional<std::string> NeverFits(const Demand& demand, NodeId node, Withheld withheld = {});
  // The demand without the selectors that read what differs on each node of the sample, such as a UUID. It fits
  // wherever the demand does, and is the same for claims that only single out different devices.
  [[nodiscard]] DemandPtr Broaden(const DemandPtr& demand, std::span<const NodeId> sample, Withheld withheld);

  // Finds devices for all of the claims together, and of those that would do the best connected. Takes nothing.
  [[nodiscard]] Result<Solution, Shortfall> Allocate(NodeId node, std::span<const Wanted> claims,
                                                     const SearchOptions& options);

  // What an allocation costs in quota. Each result but those with admin access counts 1 under "deviceclass/C", and what
  // it consumes (all of an exclusive device) under "DIM.deviceclass/C", for the class that its request names and for
  // every other class C that selects the device. DIM is the capacity's key, less a domain that is C or the driver.
  // It also counts 1 under the extendedResourceName that any of those classes serves.
  [[nodiscard]] api::ResourceList Charges(const Demand& demand, const api::Allocation& allocation);
  // The part of that for devices that Totals leaves out, because they are gone or tainted.
  [[nodiscard]] api::ResourceList ChargesBeyondTotals(const Demand& demand, const api::Allocation& allocation);
  // The least that the claim is likely to cost, from its spec alone: first alternatives, and one device for All. It
  // counts under the class that it names, and under those that select all of that class's devices.
  [[nodiscard]] api::ResourceList NominalCharges(const Demand& demand);
  // How much the cluster has under each quota key. The count of a class that selects a shareable device has no bound,
  // and is left out. Tainted devices add nothing, and partitions only what fits their counters at one time.
  [[nodiscard]] const api::ResourceList& Totals();
  // The same without the devices that only one of `nodes` can use.
  [[nodiscard]] api::ResourceList TotalsWithout(std::span<const NodeId> nodes);

  // Charges and quotas take in these keys from now on. An accelerator counts 1, and a share or a partition its
  // fraction.
  void SetGpuKeys(std::vector<GpuKey> keys);
  // What the devices that these nodes reach come to under each GPU key, without the tainted ones.
  [[nodiscard]] api::ResourceList GpuTotals(std::span<const NodeId> nodes) const;
  // An allocation's GPUs by product, whatever the keys. A device that is gone has the empty one.
  [[nodiscard]] api::ResourceList GpusByProduct(const api::Allocation& allocation);
  // The least that the claim can cost on the node, under each GPU key by itself.
  [[nodiscard]] api::ResourceList LeastGpus(const Demand& demand, NodeId node, Withheld withheld) const;

  // Every extendedResourceName of a class.
  [[nodiscard]] const std::vector<std::string>& ServedResources() const;
  // The class that serves an extended resource, or null.
  [[nodiscard]] const std::string* ClassServing(std::string_view resource) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berth::devices
