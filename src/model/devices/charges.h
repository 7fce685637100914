#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "k8s/api/dra.h"
#include "model/devices/catalogue.h"
#include "model/devices/classes.h"
#include "model/devices/demand.h"

// What devices cost in quota. Inventory states the rules.
namespace berth::devices {

api::ResourceList ChargesOf(const Demand& demand, const api::Allocation& allocation, Catalogue& catalogue,
                            const Classes& classes);
api::ResourceList GpusByProduct(const api::Allocation& allocation, Catalogue& catalogue);
// The results whose devices are gone or tainted.
api::Allocation WithdrawnPart(const api::Allocation& allocation, Catalogue& catalogue);
// By class, the other classes that select every one of its devices.
using Supersets = StringMap<std::vector<std::string>>;
api::ResourceList NominalChargesOf(const Demand& demand, const Catalogue& catalogue, const Classes& classes,
                                   const Supersets& supersets);

// One key of a quota, taken apart. It borrows from the quota.
struct Limit {
  std::string_view key;
  const Class* device_class = nullptr;
  // Empty for a count.
  std::string_view dimension;
  // In place of the class.
  const GpuKey* gpus = nullptr;
  // It is about the accelerators that `gpus` does not count.
  bool others = false;
  Quantity room;
};

// Appends the GPU keys, and those that are about a class that exists or a resource that one serves.
void ParseLimits(const api::ResourceList& quota, const Classes& classes, std::vector<Limit>& limits);

// What ChargesOf will put under the limit's key once `ask` has been given `device`.
Quantity CostOf(const Limit& limit, const Ask& ask, const Device& device);

// How much the devices that some node can use come to under each key. Tainted devices add nothing, and partitions add
// only what fits their counters at one time.
class ClusterTotals {
 public:
  void Update(const Catalogue::Changes& changes, const Classes& classes);
  // For when a class or a taint rule changes. The next Get counts every device again.
  void Invalidate();
  const api::ResourceList& Get(Catalogue& catalogue, const Classes& classes);
  // As of the last Get.
  [[nodiscard]] const Supersets& supersets() const { return supersets_; }
  // The part of the last Get that only the node with this view can use.
  [[nodiscard]] api::ResourceList OwnPart(const View& view, const Classes& classes) const;

 private:
  struct Sum {
    Quantity amount;
    int64_t devices = 0;
    int64_t unbounded = 0;
  };

  // A driver, and one of its pools.
  using PoolName = std::pair<std::string, std::string>;

  void Count(const Device& device, int sign, const Classes& classes);
  void Repack(Catalogue& catalogue, const Classes& classes);
  void FindSupersets();

  std::optional<StringMap<Sum>> sums_;
  // What each pool's partitions add to the sums, and the pools for which that is out of date.
  std::map<PoolName, api::ResourceList> packed_;
  std::set<PoolName> to_repack_;
  // How many devices are selected by just these classes, which are in order of name.
  std::map<std::vector<std::string_view>, int64_t> by_classes_;
  Supersets supersets_;
  api::ResourceList list_;
  bool list_is_current_ = false;
};

}  // namespace berth::devices
