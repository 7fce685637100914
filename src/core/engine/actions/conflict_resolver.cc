#include "core/engine/actions/conflict_resolver.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <tuple>

#include "core/engine/actions/upkeep.h"
#include "model/workload/started.h"

namespace berth::core {
namespace {

constexpr Duration kRepairRetry = std::chrono::seconds(10);

// How firmly a claim stands on its devices, the firmest first. One that is leaving ranks below one with bound pods, so
// that evicting one side of a collision never turns the other side into the loser.
enum class Footing : uint8_t { kFixed, kStarted, kBound, kLeaving, kUnbound };

struct Contender {
  Claim* claim = nullptr;
  Footing footing = Footing::kFixed;

  [[nodiscard]] const api::Allocation& allocation() const { return *claim->allocation->result; }
  [[nodiscard]] bool stored() const { return claim->allocation->state == State::kBound; }
  [[nodiscard]] auto rank() const {
    Instant started;
    for (const Pod* pod : claim->named_by) {
      if (footing == Footing::kStarted && pod->assignment) started = std::max(started, pod->started);
    }
    return std::tuple(footing, started, !stored(), stored() ? claim->object->meta.created : Instant(),
                      std::string_view(claim->key));
  }
};

// A claim that overbooks a device together with a firmer one.
struct Clash {
  Contender loser;
  Contender keeper;
  std::string device;
  // Otherwise the two are partitions that draw on one counter.
  bool same_device = false;
};

Footing FootingOf(const Pod& pod) {
  if (pod.Has(State::kTerminating) || pod.object.meta.deleted) return Footing::kLeaving;
  if (pod.gang == nullptr) return Footing::kFixed;
  if (pod.object.spec.node_name.empty()) return Footing::kUnbound;
  if (pod.traits.essential || (pod.adopted && pod.traits.pinned()) || !pod.assignment->node->in_pool)
    return Footing::kFixed;
  return workload::MayHaveStarted(pod.object) ? Footing::kStarted : Footing::kBound;
}

Footing FootingOf(const Claim& claim, Cache& cache) {
  std::set<Footing> users;
  for (const Pod* pod : claim.named_by) users.insert(FootingOf(*pod));
  for (size_t i = 0; claim.object && i < claim.object->reserved_for.size(); ++i) {
    const api::Consumer& user = claim.object->reserved_for[i];
    if (!user.is_pod()) return Footing::kFixed;
    const Pod* pod = cache.pods().Find(api::Ref{.ns = claim.object->meta.ns, .name = user.name, .uid = user.uid});
    users.insert(pod == nullptr || pod->object.finished() ? Footing::kLeaving : FootingOf(*pod));
  }
  // Nothing shows whose it is.
  return users.empty() ? Footing::kFixed : *users.begin();
}

// Takes allocations out of the inventory alone, for as long as it lives.
class Removed {
 public:
  explicit Removed(devices::Inventory& inventory) : inventory_(inventory) {}
  Removed(const Removed&) = delete;
  Removed& operator=(const Removed&) = delete;
  ~Removed() {
    for (const api::Allocation* allocation : allocations_) inventory_.Take(*allocation);
  }

  void Remove(const api::Allocation& allocation) {
    if (allocations_.insert(&allocation).second) inventory_.Release(allocation);
  }
  void PutBack(const api::Allocation& allocation) {
    if (allocations_.erase(&allocation) > 0) inventory_.Take(allocation);
  }

 private:
  devices::Inventory& inventory_;
  std::set<const api::Allocation*> allocations_;
};

// Devices that are held for a gang overlap on purpose with those of the pods that are making way.
void RemoveNominated(const Context& context, Removed& removed) {
  for (const GangInfo* gang : context.nominees) {
    for (const Unit& unit : gang->nominated) {
      for (const Pod* pod : unit) {
        for (const Claim* claim : pod->claims) {
          if (claim->allocation && claim->allocation->state == State::kNominated)
            removed.Remove(*claim->allocation->result);
        }
      }
    }
  }
}

// Nothing if the claim fits, or is too much by itself, as when its device has shrunk.
std::optional<Clash> ClashOf(const devices::Inventory& inventory, const Contender& claim,
                             const std::vector<Contender>& firmer) {
  const auto overbooked = [&](const api::DeviceResult& result) { return inventory.Overbooked({.results = {result}}); };
  std::optional<Clash> clash;
  for (const api::DeviceResult& own : claim.allocation().results) {
    if (!overbooked(own)) continue;
    for (const Contender& rival : firmer) {
      for (const api::DeviceResult& other : rival.allocation().results) {
        const bool same = other.device == own.device;
        if (other.pool != own.pool || other.driver != own.driver || (clash && !same) || !overbooked(other)) continue;
        clash = {.loser = claim,
                 .keeper = rival,
                 .device = fmt::format("{}/{}/{}", own.driver, own.pool, own.device),
                 .same_device = same};
        if (same) return clash;
      }
    }
  }
  return clash;
}

// Books the claims afresh, the firmest first, and finds those for which there is then no room.
std::vector<Clash> FindClashes(devices::Inventory& inventory, std::vector<Contender> contenders) {
  std::ranges::sort(contenders, {}, &Contender::rank);
  Removed removed(inventory);
  for (const Contender& each : contenders) removed.Remove(each.allocation());
  std::vector<Contender> staying;
  std::vector<Clash> clashes;
  for (const Contender& each : contenders) {
    removed.PutBack(each.allocation());
    std::optional<Clash> clash = ClashOf(inventory, each, staying);
    // Partitions that both run have been set up side by side, whatever their counters now say.
    if (clash && each.footing == Footing::kStarted && !clash->same_device) clash->loser.footing = Footing::kFixed;
    const bool goes = clash && clash->loser.footing != Footing::kFixed && clash->loser.footing != Footing::kLeaving;
    goes ? removed.Remove(each.allocation()) : staying.push_back(each);
    if (clash) clashes.push_back(*std::move(clash));
  }
  return clashes;
}

std::string CauseOf(const Clash& clash) {
  return fmt::format("ResourceClaim {} was given device {}, {} ResourceClaim {} has too", clash.loser.claim->key,
                     clash.device, clash.same_device ? "which" : "whose counters", clash.keeper.claim->key);
}

std::string_view RemedyFor(Footing footing, bool may_evict) {
  if (footing == Footing::kUnbound) return "its pods have no node yet, and get other devices";
  if (footing == Footing::kLeaving) return "its pods are leaving or gone";
  if (footing == Footing::kFixed) return "berth may disturb the pods of neither; delete those of one";
  if (footing == Footing::kStarted)
    return may_evict ? "its pods started later, and are evicted" : "its pods started later, but eviction is off";
  return may_evict ? "its pods have not started, and are evicted" : "its pods have not started, but eviction is off";
}

Collision CollisionOf(const Clash& clash, bool may_evict) {
  const Footing footing = clash.loser.footing;
  return {.claim = clash.loser.claim->object->meta.ref(),
          .rival = clash.keeper.claim->object->meta.ref(),
          .repaired =
              footing != Footing::kFixed && (footing == Footing::kLeaving || footing == Footing::kUnbound || may_evict),
          .message = fmt::format("{}; {}", CauseOf(clash), RemedyFor(footing, may_evict))};
}

}  // namespace

std::vector<Claim*> ConflictResolver::Contenders() {
  Cache& cache = context_.cache;
  std::vector<Claim*> claims;
  if (cache.claims().TakeOverbooking()) {
    claims = cache.claims().Allocated();
  } else {
    for (const std::string& key : contenders_) claims.push_back(cache.claims().Find(key));
  }
  std::erase_if(claims, [&](const Claim* claim) {
    return claim == nullptr || !claim->allocation || claim->allocation->state == State::kNominated ||
           !context_.ledger.inventory().Overbooked(*claim->allocation->result);
  });
  return claims;
}

bool ConflictResolver::Review() {
  const std::vector<Claim*> claims = Contenders();
  if (claims.empty() && contenders_.empty()) return false;
  contenders_.clear();
  std::vector<Clash> clashes;
  {
    devices::Inventory& inventory = context_.ledger.inventory();
    Removed holds(inventory);
    RemoveNominated(context_, holds);
    std::vector<Contender> contenders;
    for (Claim* claim : claims) {
      if (!inventory.Overbooked(*claim->allocation->result)) continue;
      contenders.push_back({.claim = claim, .footing = FootingOf(*claim, context_.cache)});
      contenders_.push_back(claim->key);
    }
    clashes = FindClashes(inventory, std::move(contenders));
  }

  std::vector<Collision> collisions;
  StringMap<std::string> yielding;
  for (const Clash& clash : clashes) {
    yielding[clash.loser.claim->key] = CauseOf(clash);
    // What berth has yet to write is no collision.
    if (clash.loser.stored() && clash.keeper.stored()) {
      collisions.push_back(CollisionOf(clash, evictor_.mode() == Policy::Eviction::kOn));
    }
  }
  Report(std::move(collisions));
  for (const Clash& clash : clashes) {
    Claim& claim = *clash.loser.claim;
    const bool started = clash.loser.footing == Footing::kStarted;
    if (started || clash.loser.footing == Footing::kBound) EvictUsers(claim, yielding.at(claim.key), started);
    if (clash.loser.footing == Footing::kUnbound && clash.loser.stored()) Release(claim);
  }
  context_.cache.claims().SetYielding(std::move(yielding));
  return true;
}

void ConflictResolver::Report(std::vector<Collision> collisions) {
  const std::map<Pair, bool> before = std::exchange(reported_, {});
  for (Collision& collision : collisions) {
    const Pair pair = std::minmax(collision.claim, collision.rival);
    reported_[pair] = collision.repaired;
    const bool* repaired = Find(before, pair);
    if (repaired == nullptr || *repaired != collision.repaired)
      context_.effects.collisions.push_back(std::move(collision));
  }
}

void ConflictResolver::EvictUsers(const Claim& claim, const std::string& cause, bool started) {
  const Eviction how{
      .reason = std::string(kCollisionReason),
      .message = cause + (started ? ", and this pod is the one that must give way" : ", and this pod has not started"),
      .forced = started,
      .only_if_unstarted = !started};
  std::map<GangInfo*, Unit, GangsByKey> by_gang;
  for (Pod* pod : claim.named_by) {
    if (!pod->Has(State::kBound)) continue;
    GangInfo& gang = GangInfo::Of(*pod->gang);
    pod->rest_until <= context_.now ? by_gang[&gang].push_back(pod) : context_.RemindAt(gang, pod->rest_until);
  }
  for (auto& [gang, pods] : by_gang) {
    if (!evictor_.Expel(*gang, pods, how)) {
      context_.RemindAt(*gang, context_.now + kRepairRetry);
    }
  }
}

// A pod that is being bound first has its Start undone, through ObjectionTo.
void ConflictResolver::Release(Claim& claim) {
  if (claim.users > 0 || claim.named_by.empty()) return;
  const Pod& pod = *claim.named_by.front();
  AskToRelease(context_, GangInfo::Of(*pod.gang), claim, &claim == pod.extended);
}

std::optional<std::string> ConflictResolver::ObjectionTo(const Pod& pod) const {
  if (!pod.Has(State::kAssumed)) return std::nullopt;
  for (const Claim* claim : pod.claims) {
    if (const std::string* cause = context_.cache.claims().WhyYielding(*claim)) return *cause;
  }
  const Node& node = *pod.assignment->node;
  if (!node.exists) return fmt::format("node {} is gone", node.name());
  for (const auto& [key, value] : pod.shape->key.requests) {
    Quantity free = node.Free(key);
    if (free >= Quantity() || !value.positive() || !node.Supplies(*pod.shape, key)) continue;
    for (const Pod* other : node.pods) {
      if (other->Has(State::kNominated)) free += workload::AmountOf(other->shape->key.requests, key);
    }
    if (free < Quantity()) {
      return fmt::format("node {} no longer has enough {}", node.name(), context_.ledger.names().Name(key));
    }
  }
  return std::nullopt;
}

}  // namespace berth::core
