#include "core/numa/account.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace berth::core {
namespace {

using Stage = NumaAccount::Tenant::Stage;

// What `a` has beyond `b`, entry by entry.
ByZone Beyond(const ByZone& a, const ByZone& b) {
  ByZone excess(a.size());
  for (size_t zone = 0; zone < a.size(); ++zone) {
    workload::Totals difference = a[zone];
    difference -= b[zone];
    excess[zone].AddPositive(difference, +1);
  }
  return excess;
}

ByZone Least(const ByZone& a, const ByZone& b) { return Beyond(a, Beyond(a, b)); }

NumaAccount::Uses UsesOf(const std::vector<NumaAccount::Tenant>& tenants) {
  NumaAccount::Uses uses;
  for (const NumaAccount::Tenant& tenant : tenants) {
    if (tenant.use) uses.push_back(tenant.use.get());
  }
  return uses;
}

// The largest first, since the small ones fit whatever is left.
std::vector<NumaAccount::Tenant*> InOrderOfCall(std::vector<NumaAccount::Tenant>& tenants) {
  std::vector<NumaAccount::Tenant*> order;
  for (NumaAccount::Tenant& tenant : tenants) {
    if (tenant.stage != Stage::kHeld) order.push_back(&tenant);
  }
  std::ranges::stable_sort(order, std::greater(), [](const NumaAccount::Tenant* tenant) {
    return std::pair(std::min(tenant->stage, Stage::kAdmitted), tenant->ask->Peak());
  });
  return order;
}

}  // namespace

std::optional<NumaAccount> NumaAccount::Open(const api::NumaReport& report, workload::ResourceNames& names) {
  using Policy = api::NumaReport::Policy;
  if (report.policy != Policy::kRestricted && report.policy != Policy::kSingleNumaNode) return std::nullopt;
  NumaAccount account;
  NumaLayout& layout = account.layout_;
  layout = {.single_zone = report.policy == Policy::kSingleNumaNode, .pod_scope = report.pod_scope};
  for (const api::NumaZone& zone : report.zones) {
    workload::Totals totals;
    workload::Totals allocatable;
    workload::Totals in_use;
    for (const auto& [name, capacity] : zone.capacity) {
      if (!capacity.positive()) continue;
      const workload::ResourceId key = names.Intern(name);
      allocatable.at(key) = zone.allocatable.at(name);
      in_use.at(key) = allocatable[key] - zone.available.at(name);
      totals.at(key) = IsMemory(name) ? allocatable[key] : capacity;
      if (std::ranges::count(layout.pinned, key) > 0) continue;
      layout.pinned.push_back(key);
      if (IsMemory(name)) layout.memory.push_back(key);
    }
    if (totals.Entries().empty() || layout.totals.size() == kMostZones) continue;
    layout.totals.push_back(std::move(totals));
    account.allocatable_.push_back(std::move(allocatable));
    account.in_use_.push_back(std::move(in_use));
  }
  if (layout.totals.empty()) return std::nullopt;
  account.foreign_.resize(layout.totals.size());
  return account;
}

bool NumaAccount::SameMachine(const NumaAccount& other) const {
  return layout_ == other.layout_ && allocatable_ == other.allocatable_;
}

NumaRoom NumaAccount::Room(const Uses& seated, NumaHorizon horizon) const {
  NumaRoom room{.free = allocatable_};
  for (size_t zone = 0; zone < room.free.size() && horizon != NumaHorizon::kEventually; ++zone) {
    room.free[zone] -= horizon == NumaHorizon::kNow ? in_use_[zone] : foreign_[zone];
  }
  for (const NumaUse* use : seated) {
    if (horizon != NumaHorizon::kNow || !use->reported) use->zones.PostTo(room.free, -1);
    room.memory_sets.insert(room.memory_sets.end(), use->zones.memory_sets.begin(), use->zones.memory_sets.end());
  }
  return room;
}

ByZone NumaAccount::Lingering(const Uses& seated) const {
  ByZone explained = foreign_;
  for (const NumaUse* use : seated) {
    if (use->reported) use->zones.PostTo(explained, +1);
  }
  return Beyond(in_use_, explained);
}

// A report leaves out init containers. A resource of which it shows none in use is not being pinned.
NumaAsk NumaAccount::ReportedPart(const NumaAsk& ask) const {
  std::vector<workload::ResourceId> keys = layout_.pinned;
  std::erase_if(keys, [&](workload::ResourceId key) {
    return std::ranges::none_of(in_use_, [&](const workload::Totals& zone) { return zone[key].positive(); });
  });
  NumaAsk part = PinnedPart(ask, keys);
  std::erase_if(part.containers, [](const NumaAsk::Container& each) { return each.init; });
  return part;
}

// Finds the tenant in `budget`: where it was predicted to go, else where a kubelet could have put it, else anywhere.
bool NumaAccount::Match(Tenant& tenant, const ByZone& budget) const {
  std::optional<ZoneUse> zones;
  if (tenant.use && tenant.use->zones.FitsIn(budget) && !tenant.use->zones.shares.empty()) {
    zones = tenant.use->zones;
  } else if (const NumaAsk ask = ReportedPart(*tenant.ask); !ask.empty()) {
    Result<ZoneUse, NumaRejection> aligned = Admit(layout_, {.free = budget}, ask);
    zones = aligned ? *std::move(aligned) : Spread(layout_, budget, ask);
  }
  if (!zones) return false;
  tenant.use = std::make_shared<const NumaUse>(*std::move(zones), serial_, true);
  return true;
}

void NumaAccount::Predict(std::vector<Tenant>& tenants, bool afresh) const {
  std::vector<NumaUsePtr> before(tenants.size());
  for (size_t i = 0; afresh && i < tenants.size(); ++i) {
    Tenant& tenant = tenants[i];
    if (tenant.use && !tenant.use->reported && tenant.stage != Stage::kHeld) before[i] = std::move(tenant.use);
  }
  for (size_t i = 0; i < tenants.size(); ++i) {
    Tenant& tenant = tenants[i];
    if (tenant.use) continue;
    const NumaRoom room = Room(UsesOf(tenants), NumaHorizon::kNow);
    Result<ZoneUse, NumaRejection> aligned = Admit(layout_, room, *tenant.ask);
    if (!aligned && before[i]) {
      tenant.use = std::move(before[i]);
      continue;
    }
    // One that should have been rejected is counted all the same, until it is.
    ZoneUse zones = aligned ? *std::move(aligned) : Spread(layout_, room.free, *tenant.ask).value_or(ZoneUse());
    tenant.use = std::make_shared<const NumaUse>(std::move(zones), serial_, false);
  }
}

void NumaAccount::Reconcile(std::vector<Tenant>& tenants, const NumaAccount* newer) {
  const bool first = !std::exchange(reconciled_, true);
  const bool news = first || newer != nullptr;
  const ByZone lingering = first ? ByZone(in_use_.size()) : Lingering(UsesOf(tenants));
  if (newer != nullptr) in_use_ = newer->in_use_;

  ByZone left = in_use_;
  std::vector<Tenant*> unmatched;
  for (Tenant* tenant : InOrderOfCall(tenants)) {
    const bool stays = tenant->use && tenant->use->reported && tenant->use->zones.FitsIn(left);
    stays ? tenant->use->zones.PostTo(left, -1) : unmatched.push_back(tenant);
  }
  for (Tenant* tenant : unmatched) {
    // What was in use before a pod came is not that pod's, unless it may have taken another's place between reports.
    const bool was_there = tenant->use ? tenant->use->reported : tenant->stage >= Stage::kAdmitted;
    const bool settled = tenant->stage == Stage::kSettled;
    if (!was_there && !news && !settled) continue;
    ByZone budget = was_there || (settled && news) ? left : Beyond(left, foreign_);
    // In the zones that were predicted for it, it does not matter whether the report means it or the pod that has gone.
    const bool as_predicted = tenant->use && tenant->use->zones.FitsIn(budget);
    if (!was_there && !settled && !as_predicted) budget = Beyond(budget, lingering);
    if (Match(*tenant, budget)) {
      tenant->use->zones.PostTo(left, -1);
    } else if (was_there) {
      tenant->use = nullptr;
    }
  }
  // New use may yet turn out to be that of a pod that has found no match.
  const bool in_doubt = !first && std::ranges::any_of(unmatched, [](const Tenant* tenant) {
    return tenant->use && !tenant->use->reported && !tenant->use->zones.shares.empty();
  });
  foreign_ = in_doubt ? Least(left, foreign_) : Beyond(left, Least(lingering, Beyond(left, foreign_)));
  Predict(tenants, news);
}

}  // namespace berth::core
