#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "core/engine/cache/cache.h"

namespace berth::core {
namespace {

bool SameDevices(const api::Allocation& a, const api::Allocation& b) {
  const auto identity = [](const api::DeviceResult& result) {
    return std::tie(result.request, result.driver, result.pool, result.device, result.admin_access, result.consumed);
  };
  return std::ranges::equal(a.results, b.results, {}, identity, identity);
}

// No pod's end frees such a claim, so it may stand in the way of a gang that is thought never to fit.
bool OutlastsPods(const api::ResourceClaim& claim) {
  return !std::ranges::all_of(claim.reserved_for, &api::Consumer::is_pod);
}

}  // namespace

Claim* ClaimCache::Find(std::string_view key) { return berth::Find(claims_, key); }

Claim& ClaimCache::Named(const std::string& key) {
  const auto [entry, added] = claims_.try_emplace(key);
  if (added) entry->second.key = key;
  return entry->second;
}

void ClaimCache::Refresh(Claim& claim) {
  if (!std::exchange(claim.stale, true)) stale_claims_.push_back(&claim);
}

void ClaimCache::RefreshUsers(const Claim& claim, bool assigned_too) {
  for (Pod* pod : std::vector(claim.named_by)) {
    if (assigned_too || pod->pending()) cache_.pods().Refresh(*pod);
  }
}

void ClaimCache::Deallocate(Claim& claim) {
  RefreshUsers(claim, false);
  Refresh(claim);
  // Dropping a nomination may have revoked it already.
  if (!claim.allocation) return;
  const Allocation allocation = ledger_.DeallocateClaim(claim);
  changes_.NoteFreed(ledger_.inventory().HasSharedPools() ? nullptr : allocation.node, allocation.moment);
  // It may have stood in the way of a gang that was thought never to fit.
  if (allocation.node == nullptr) changes_.cluster = true;
}

void ClaimCache::Put(api::ResourceClaim object) {
  const std::string key = object.meta.key();
  Claim& claim = Named(key);
  if (claim.object && claim.object->meta.uid != object.meta.uid) Erase(key);
  if (claim.object && OutlastsPods(*claim.object) && !OutlastsPods(object)) changes_.cluster = true;
  if (!claim.object) {
    claim.demand = ledger_.inventory().Compile(object.spec);
    RefreshUsers(claim, !claim.allocation);
  } else if (claim.object->meta.deleted != object.meta.deleted || claim.object->reserved_for != object.reserved_for ||
             claim.object->allocation.has_value() != object.allocation.has_value()) {
    RefreshUsers(claim, false);
  }
  if (claim.allocation && object.allocation && SameDevices(*claim.allocation->result, *object.allocation)) {
    claim.allocation->state = State::kBound;
    claim.allocation->to_create.reset();
  } else if (claim.allocation && (object.allocation || claim.allocation->state == State::kBound)) {
    Deallocate(claim);
  }
  claim.object = std::make_unique<api::ResourceClaim>(std::move(object));
  claim.release_asked.reset();
  cache_.pod_sets().TouchDependants(key);
  Refresh(claim);
}

void ClaimCache::Erase(std::string_view key) {
  Claim* claim = Find(key);
  if (claim == nullptr || !claim->object) return;
  if (OutlastsPods(*claim->object)) changes_.cluster = true;
  Deallocate(*claim);
  cache_.pod_sets().TouchDependants(key);
  claim->object.reset();
  claim->demand.reset();
}

bool ClaimCache::IsAbandoned(const Claim& claim) {
  if (!claim.allocation || !claim.object || claim.users > 0) return false;
  const api::ResourceClaim& object = *claim.object;
  if (object.reserved_for.empty()) return object.meta.deleted.has_value();
  return std::ranges::all_of(object.reserved_for, [&](const api::Consumer& consumer) {
    const Pod* pod = cache_.pods().Find(api::Ref{.ns = object.meta.ns, .name = consumer.name, .uid = consumer.uid});
    return consumer.is_pod() && (pod == nullptr || pod->object.finished());
  });
}

void ClaimCache::CountStoredAllocations() {
  for (Claim* stale : stale_claims_) {
    Claim& claim = *stale;
    if (claim.allocation || !claim.object || !claim.object->allocation) continue;
    Allocation allocation{.result = std::make_shared<const api::Allocation>(*claim.object->allocation),
                          .demand = claim.demand,
                          .moment = cache_.moment()};
    allocation.charges = ledger_.ChargesOf(claim, allocation);
    allocation.node = ledger_.NodeOf(*allocation.result);
    ledger_.AllocateClaim(claim, std::move(allocation));
    overbooking_ = overbooking_ || ledger_.inventory().Overbooked(*claim.allocation->result);
    const auto user = std::ranges::find_if(claim.named_by, [](const Pod* pod) {
      return pod->assignment && !pod->assignment->lost && pod->gang != nullptr;
    });
    if (user != claim.named_by.end()) ledger_.Adopt(claim, **user);
    changes_.any = true;
  }
}

std::vector<Claim*> ClaimCache::Allocated() {
  std::vector<Claim*> allocated;
  for (auto& [key, claim] : claims_) {
    if (claim.allocation) allocated.push_back(&claim);
  }
  return allocated;
}

void ClaimCache::SetYielding(StringMap<std::string> causes) {
  std::vector<std::pair<std::string, std::string>> changed;
  std::ranges::set_symmetric_difference(causes, yielding_, std::back_inserter(changed));
  yielding_ = std::move(causes);
  for (const auto& [key, cause] : changed) {
    if (const Claim* claim = Find(key)) RefreshUsers(*claim, false);
  }
}

void ClaimCache::Close() {
  for (Claim* claim : std::exchange(stale_claims_, {})) {
    claim->stale = false;
    Recharge(*claim);
    claim->abandoned = IsAbandoned(*claim) ? claim->abandoned.value_or(cache_.now()) : std::optional<Instant>();
    // Its last user has left, and only the gangs of waiting pods that have reserved it can release it.
    if (claim->users == 0 && !claim->abandoned && claim->object && !claim->object->reserved_for.empty()) {
      for (const Pod* pod : claim->named_by) {
        if (pod->gang != nullptr && pod->pending()) cache_.gangs().Touch(GangInfo::Of(*pod->gang));
      }
    }
    if (!claim->object && !claim->allocation && claim->named_by.empty()) claims_.erase(std::string(claim->key));
  }
}

// What a device is charged as depends on its slice and on every class.
void ClaimCache::Recharge() {
  for (auto& [key, claim] : claims_) Recharge(claim);
}

void ClaimCache::Recharge(Claim& claim) {
  if (!claim.allocation) return;
  Amounts charges = ledger_.ChargesOf(claim, *claim.allocation);
  if (charges == claim.allocation->charges) return;
  Allocation allocation = ledger_.DeallocateClaim(claim);
  allocation.charges = std::move(charges);
  ledger_.AllocateClaim(claim, std::move(allocation));
}

Claim& ClaimCache::Link(Pod& pod, std::string_view name) {
  Claim& claim = Named(api::KeyOf(pod.object.meta.ns, name));
  if (std::ranges::count(pod.claims, &claim) > 0) return claim;
  pod.claims.push_back(&claim);
  claim.named_by.push_back(&pod);
  Refresh(claim);
  if (Pod& first = *claim.named_by.front(); claim.named_by.size() == 2 && first.pending() && first.shape) {
    cache_.pods().MakeSolo(first);
  }
  return claim;
}

}  // namespace berth::core
