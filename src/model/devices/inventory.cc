#include "model/devices/inventory.h"

#include <algorithm>
#include <utility>

#include "model/devices/allocator.h"
#include "model/devices/broadening.h"
#include "model/devices/catalogue.h"
#include "model/devices/charges.h"
#include "model/devices/classes.h"
#include "model/devices/demand.h"
#include "model/devices/gpus.h"
#include "model/devices/portion.h"
#include "model/devices/screen.h"
#include "model/devices/taint_rules.h"
#include "model/devices/usage.h"

namespace berth::devices {

struct Inventory::State {
  void ClassChanged(std::string_view name) {
    classes_changed = true;
    totals.Invalidate();
    rules.ClassChanged(name);
    served.clear();
    for (const auto& [resource, serving] : classes.serving()) served.push_back(resource);
  }

  const Supersets& CurrentSupersets() {
    totals.Get(catalogue, classes);
    return totals.supersets();
  }

  void Book(const api::Allocation& allocation, int sign) {
    for (const api::DeviceResult& result : allocation.results) {
      if (!result.admin_access) catalogue.Book(result, sign);
    }
  }

  Catalogue catalogue;
  SelectorCache selectors;
  Classes classes;
  bool classes_changed = false;
  std::vector<std::string> served;
  TaintRules rules;
  Interner<api::ClaimSpec, const Demand> demands;
  ClusterTotals totals;
  Supersets reported_supersets;
  Allocator allocator{selectors.work};
};

const api::ClaimSpec& SpecOf(const Demand& demand) { return *demand.spec; }

int64_t NominalDevices(const Demand& demand) {
  int64_t devices = 0;
  for (const Request& request : demand.requests) {
    if (request.asks.empty() || request.asks.front().spec->admin_access) continue;
    devices += std::clamp<int64_t>(request.asks.front().least, 0, INT32_MAX);
  }
  return devices;
}

Inventory::Inventory() : state_(std::make_unique<State>()) {}
Inventory::~Inventory() = default;

void Inventory::PutNode(NodeId id, const api::Node& node) { state_->catalogue.PutNode(id, node); }
void Inventory::RemoveNode(NodeId id) { state_->catalogue.RemoveNode(id); }
void Inventory::Put(api::ResourceSlice slice) { state_->catalogue.PutSlice(std::move(slice)); }
void Inventory::RemoveSlice(std::string_view name) { state_->catalogue.RemoveSlice(name); }
void Inventory::Put(api::DeviceTaintRule rule) { state_->rules.Put(std::move(rule)); }
void Inventory::RemoveTaintRule(std::string_view name) { state_->rules.Remove(name); }

void Inventory::Put(api::DeviceClass device_class) {
  const std::string name = device_class.meta.name;
  if (state_->classes.Put(std::move(device_class), state_->selectors)) state_->ClassChanged(name);
}

void Inventory::RemoveClass(std::string_view name) {
  // The argument may be the class's own name, as ClassServing gives it.
  const std::string copy(name);
  if (state_->classes.Remove(copy)) state_->ClassChanged(copy);
}

bool Inventory::Settle() {
  State& state = *state_;
  const Catalogue::Changes changes = state.catalogue.Settle();
  ++state.selectors.work.round;
  state.selectors.work.devices = state.catalogue.device_count();
  const bool rules_changed = state.rules.Settle(state.catalogue, changes.added, state.classes, state.selectors);
  if (rules_changed) state.totals.Invalidate();
  state.totals.Update(changes, state.classes);
  if (!changes.retired.empty()) {
    state.selectors.by_expression.ForEach([&](CachedSelector& selector) {
      for (const std::unique_ptr<Slice>& slice : changes.retired) {
        for (const Device& device : slice->devices) selector.Forget(device);
      }
    });
  }
  return std::exchange(state.classes_changed, false) || rules_changed || changes.any;
}

bool Inventory::TakeNominalChange() {
  const Supersets& supersets = state_->CurrentSupersets();
  return std::exchange(state_->reported_supersets, supersets) != supersets;
}

uint64_t Inventory::steps() const { return state_->selectors.work.steps; }

void Inventory::Take(const api::Allocation& allocation) { state_->Book(allocation, +1); }
void Inventory::Release(const api::Allocation& allocation) { state_->Book(allocation, -1); }

bool Inventory::Overbooked(const api::Allocation& allocation) const {
  return std::ranges::any_of(allocation.results, [&](const api::DeviceResult& result) {
    Pool* pool = state_->catalogue.FindPool(result.driver, result.pool);
    return !result.admin_access && pool != nullptr && IsOverbooked(*pool, result);
  });
}

NodeStock Inventory::Stock(NodeId node) const { return StockOf(state_->catalogue.ViewOf(node)); }
std::vector<DeviceState> Inventory::Survey(NodeId node) const { return SurveyOf(state_->catalogue.ViewOf(node)); }
void Inventory::DrainRestocked(std::vector<NodeId>& nodes) { state_->catalogue.DrainRestocked(nodes); }
bool Inventory::HasSharedPools() const { return state_->catalogue.HasSharedDevices(); }

std::string Inventory::Products(NodeId node) const { return ProductsIn(state_->catalogue.ViewOf(node)); }

Portion Inventory::PortionOf(std::span<const DemandPtr> demands, NodeId node, Withheld withheld) const {
  return PortionIn(state_->catalogue.ViewOf(node), demands, withheld);
}

DemandPtr Inventory::Compile(const api::ClaimSpec& spec) {
  return state_->demands.Get(spec, state_->classes, state_->selectors);
}

std::optional<std::string> Inventory::Problem(const Demand& demand) { return ProblemOf(demand); }

std::optional<std::string> Inventory::NeverFits(const Demand& demand, NodeId node, Withheld withheld) {
  if (ProblemOf(demand)) return std::nullopt;
  return ScreenNode(demand, state_->catalogue.ViewOf(node), withheld, state_->selectors.work.steps);
}

DemandPtr Inventory::Broaden(const DemandPtr& demand, std::span<const NodeId> sample, Withheld withheld) {
  const std::optional<api::ClaimSpec> broader = BroaderSpec(*demand, state_->catalogue, sample, withheld);
  return broader ? Compile(*broader) : demand;
}

Result<Solution, Shortfall> Inventory::Allocate(NodeId node, std::span<const Wanted> claims,
                                                const SearchOptions& options) {
  const Catalogue& catalogue = state_->catalogue;
  return state_->allocator.Allocate(catalogue.ViewOf(node), catalogue.NameOf(node), claims, options, state_->classes);
}

api::ResourceList Inventory::Charges(const Demand& demand, const api::Allocation& allocation) {
  return ChargesOf(demand, allocation, state_->catalogue, state_->classes);
}

api::ResourceList Inventory::ChargesBeyondTotals(const Demand& demand, const api::Allocation& allocation) {
  return Charges(demand, WithdrawnPart(allocation, state_->catalogue));
}

api::ResourceList Inventory::NominalCharges(const Demand& demand) {
  return NominalChargesOf(demand, state_->catalogue, state_->classes, state_->CurrentSupersets());
}

const api::ResourceList& Inventory::Totals() { return state_->totals.Get(state_->catalogue, state_->classes); }

api::ResourceList Inventory::TotalsWithout(std::span<const NodeId> nodes) {
  api::ResourceList totals = Totals();
  for (const NodeId node : nodes) {
    for (const auto& [key, amount] : state_->totals.OwnPart(state_->catalogue.ViewOf(node), state_->classes)) {
      if (Quantity* total = Find(totals, key)) *total = std::max(Quantity(), *total - amount);
    }
  }
  return totals;
}

void Inventory::SetGpuKeys(std::vector<GpuKey> keys) { state_->classes.SetGpuKeys(std::move(keys)); }

api::ResourceList Inventory::GpuTotals(std::span<const NodeId> nodes) const {
  return GpuTotalsOf(state_->catalogue, nodes, state_->classes.gpu_keys());
}

api::ResourceList Inventory::GpusByProduct(const api::Allocation& allocation) {
  return devices::GpusByProduct(allocation, state_->catalogue);
}

api::ResourceList Inventory::LeastGpus(const Demand& demand, NodeId node, Withheld withheld) const {
  return LeastGpusIn(state_->catalogue.ViewOf(node), demand, withheld, state_->classes.gpu_keys());
}

const std::vector<std::string>& Inventory::ServedResources() const { return state_->served; }

const std::string* Inventory::ClassServing(std::string_view resource) const {
  return state_->classes.Serving(resource);
}

}  // namespace berth::devices
