#include "core/placement/confinement.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/placement/domain_gauge.h"
#include "core/placement/pod_placer.h"
#include "core/placement/scope.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// Gives a variable another value for its own life.
template <typename T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

// The search for one scope's domain.
class DomainSearch {
 public:
  DomainSearch(const Placer& placer, const Scope& scope, const Placing& placing)
      : placer_(placer),
        terms_(placer.terms),
        scope_(scope),
        placing_(placing),
        gauge_(placer.ledger, placer.terms, scope),
        readings_(gauge_.Rank()),
        placements_left_(terms_.search_budget) {}

  Result<void, Refusal> Run() {
    {
      const Override quiet(terms_.explain, false);
      const std::vector<const Domain*> domains = WorthTrying();
      const auto in_domain = [&](size_t i) { return TryDomain(*domains[i]); };
      if (placer_.Choose(domains.size(), in_domain)) return {};
      if (!scope_.hard && !Hopeless() && TryCompactly(kAnyTier, Everywhere())) return {};
    }
    return scope_.hard ? Explain() : Attempt(Everywhere());
  }

 private:
  // No gang may stall the others' turn.
  static constexpr int kMostExhaustedSearches = 4;

  std::vector<const Domain*> WorthTrying() {
    std::vector<DomainGauge::Reading> readings = readings_;
    if (placer_.cheapest) {
      const Bitset& within_reach = placer_.within_reach(*scope_.yardstick);
      std::erase_if(readings, [&](const DomainGauge::Reading& each) {
        return gauge_.Capacity(*each.domain, within_reach) < scope_.least ||
               scope_.fabric->IsInner(*each.domain, scope_.highest_tier);
      });
      std::ranges::stable_sort(readings, std::greater(),
                               [&](const DomainGauge::Reading& each) { return std::min(each.pods, scope_.least); });
    } else {
      std::erase_if(readings, [&](const DomainGauge::Reading& each) { return each.pods < scope_.least; });
    }
    std::vector<const Domain*> domains(readings.size());
    std::ranges::transform(readings, domains.begin(), &DomainGauge::Reading::domain);
    return domains;
  }

  [[nodiscard]] Bitset Everywhere() const {
    Bitset nodes;
    for (size_t rank = placer_.ledger.nodes().size(); rank-- > 0;) nodes.Set(rank);
    return nodes;
  }

  Result<void, Refusal> Fenced(Bitset nodes) {
    if (scope_.kind == Scope::Kind::kComputeDomain) {
      StringMap<Bitset> cliques = terms_.cliques != nullptr ? *terms_.cliques : StringMap<Bitset>();
      cliques[scope_.yardstick->shape->key.compute_domain] = std::move(nodes);
      const Override<const StringMap<Bitset>*> fence(terms_.cliques, &cliques);
      return placing_();
    }
    if (terms_.within != nullptr) nodes &= *terms_.within;
    const Override<const Bitset*> fence(terms_.within, &nodes);
    return placing_();
  }

  // Changes nothing if it fails.
  Result<void, Refusal> Attempt(const Bitset& nodes) {
    return placer_.Atomically([&] { return Fenced(nodes); });
  }

  // Where no one rack has room, few racks are better than many. Subgroups choose their own.
  bool TryCompactly(int32_t tier, const Bitset& nodes) {
    const auto chooses = [](const Pod* pod) { return SubgroupTopology(*pod) != nullptr; };
    if (placer_.cheapest || (scope_.kind == Scope::Kind::kGang && std::ranges::any_of(scope_.pods, chooses))) {
      return false;
    }
    Bitset fewest = gauge_.Narrow(tier, nodes);
    const size_t narrowed = fewest.Count();
    if (narrowed == nodes.Count()) return false;
    if (Attempt(fewest)) return true;
    // Loaders that must go elsewhere are no reason to scatter the trainers.
    if (std::ranges::all_of(scope_.pods, [&](const Pod* pod) { return pod->shape == scope_.yardstick->shape; })) {
      return false;
    }
    fewest |= gauge_.Unsuited(nodes);
    return fewest.Count() > narrowed && fewest.Count() < nodes.Count() && Attempt(fewest).has_value();
  }

  // What was met holds in every domain.
  [[nodiscard]] bool Hopeless() const {
    return gravest_.kind == Refusal::Kind::kClaim ||
           (gravest_.limit && !placer_.ledger.names().IsDevice(gravest_.limit->key));
  }

  bool TryDomain(const Domain& domain) {
    if (Hopeless()) return false;
    if (!worked_ && (placements_left_ <= 0 || exhausted_searches_ >= kMostExhaustedSearches)) {
      cut_short_ = true;
      return false;
    }
    placements_left_ -= std::ssize(scope_.pods);
    if (TryCompactly(domain.tier, domain.nodes)) return true;
    Result<void, Refusal> result = Fenced(domain.nodes);
    if (result) return worked_ = true;
    const Refusal& refusal = result.error();
    if (refusal.kind == Refusal::Kind::kSearchBudget) ++exhausted_searches_;
    personal_ = personal_ || refusal.personal;
    reserved_ = reserved_ || refusal.reserved;
    if (telling_ == nullptr && (refusal.kind != Refusal::Kind::kNoRoom || refusal.limit)) {
      telling_ = &domain;
      gravest_ = refusal;
    }
    return false;
  }

  [[nodiscard]] Refusal NoDomain() const {
    std::string_view cause = "none has a node that suits its pods";
    if (!scope_.anchors.empty()) {
      cause = scope_.Choices().empty() ? "none has all of those that run already"
                                       : "the one where the others run has no node that suits the rest";
    }
    std::string message = fmt::format("{}, and {}", scope_.Rule(), cause);
    const StringMap<size_t>& refusals = scope_.yardstick->shape->key.feasible->refusals;
    if (!refusals.empty() && !scope_.Choices().empty()) message += fmt::format(" ({})", ListCauses(refusals));
    return {.message = std::move(message)};
  }

  // Tries the likeliest domain once more, for the sake of its refusal.
  Result<void, Refusal> Explain() {
    if (readings_.empty()) return std::unexpected(NoDomain());
    const Domain* roomiest = std::ranges::max_element(readings_, {}, &DomainGauge::Reading::pods)->domain;
    const Domain& domain = telling_ != nullptr ? *telling_ : *roomiest;
    Result<void, Refusal> result;
    {
      const Override restored(terms_.explain, terms_.explain);
      result = Attempt(domain.nodes);
    }
    if (result) return result;
    Refusal& refusal = result.error();
    refusal.personal = refusal.personal || personal_;
    refusal.reserved = refusal.reserved || reserved_;
    if (refusal.kind != Refusal::Kind::kNoRoom || refusal.limit) return result;
    if (cut_short_) {
      refusal.kind = Refusal::Kind::kSearchBudget;
      refusal.message = fmt::format("{}, and the search for one ran out of its budget", scope_.Rule());
    } else if (terms_.explain) {
      std::string which = fmt::format("the roomiest of {}", readings_.size());
      if (readings_.size() == 1) which = "the only one";
      if (!scope_.anchors.empty()) which = "where the others run";
      refusal.message = fmt::format("{}; in \"{}\", {}: {}", scope_.Rule(), domain.name, which, refusal.message);
    }
    return result;
  }

  const Placer& placer_;
  Terms& terms_;
  const Scope& scope_;
  const Placing& placing_;
  DomainGauge gauge_;
  std::vector<DomainGauge::Reading> readings_;

  int64_t placements_left_;
  int exhausted_searches_ = 0;
  bool cut_short_ = false;
  // A way that has worked may be tried again, and must then not meet the budget.
  bool worked_ = false;
  // The first domain that was refused for more than want of room, and how.
  const Domain* telling_ = nullptr;
  Refusal gravest_;
  bool personal_ = false;
  bool reserved_ = false;
};

Result<void, Refusal> AssumeWithin(const Placer& placer, const std::optional<Scope>& scope, const Placing& placing) {
  // Nobody is evicted for a preference.
  if (!scope || (!scope->hard && (placer.cheapest || scope->fabric->all().empty()))) return placing();
  return DomainSearch(placer, *scope, placing).Run();
}

// To search each ComputeDomain's cliques within the last one's would take exponential time. So each in turn takes the
// best that is left, in a rehearsal that is undone.
Result<void, Refusal> ChooseCliques(const Placer& placer, const std::vector<Scope>& scopes, StringMap<Bitset>& chosen) {
  Result<void, Refusal> result;
  std::ignore = placer.Choose(1, [&](size_t) {
    for (auto scope = scopes.begin(); result && scope != scopes.end(); ++scope) {
      result = AssumeWithin(placer, *scope, [&]() -> Result<void, Refusal> {
        const std::string& uid = scope->yardstick->shape->key.compute_domain;
        chosen[uid] = placer.terms.cliques->at(uid);
        for (Pod* pod : scope->pods) {
          if (Result<void, Refusal> assigned = placer.place(*pod); !assigned) return assigned;
        }
        return {};
      });
    }
    return false;
  });
  return result;
}

Result<void, Refusal> AssumeInCliques(const Placer& placer, const Unit& pods, bool certain, const Placing& placing) {
  // A spare pod of some other ComputeDomain has had no clique chosen for it, and must wait for its own turn.
  StringMap<Bitset> cliques;
  for (const auto& [key, batch] : pods.front()->gang->waiting) {
    if (const std::string& uid = (*batch.pods.begin())->shape->key.compute_domain; !uid.empty()) cliques[uid];
  }
  if (cliques.empty()) return placing();
  for (const Pod* pod : pods) cliques.erase(pod->shape->key.compute_domain);
  const Override<const StringMap<Bitset>*> fence(placer.terms.cliques, &cliques);
  const std::vector<Scope> scopes = CliqueScopes(placer.ledger, pods, certain, placer.terms.exclusive_accelerators);
  if (scopes.size() == 1) return AssumeWithin(placer, scopes.front(), placing);
  if (Result<void, Refusal> chosen = ChooseCliques(placer, scopes, cliques); !chosen) return chosen;
  return placing();
}

Result<void, Refusal> Confine(const Placer& placer, const Unit& pods, bool certain, const Placing& placing) {
  return AssumeWithin(placer, GangScope(placer.ledger, pods, certain),
                      [&] { return AssumeInCliques(placer, pods, certain, placing); });
}

}  // namespace

bool Placer::Choose(size_t count, const PlacingWay& way) const {
  if (cheapest) return cheapest(count, way);
  for (size_t i = 0; i < count; ++i) {
    Trial trial(ledger);
    if (!way(i)) continue;
    trial.Keep();
    return true;
  }
  return false;
}

Result<void, Refusal> Placer::Atomically(const Placing& placing) const {
  Result<void, Refusal> result;
  std::ignore = Choose(1, [&](size_t) { return (result = placing()).has_value(); });
  return result;
}

Result<Unit, Refusal> ConfineMinimum(const Placer& placer, const Gang& gang,
                                     const std::function<Result<Unit, Refusal>()>& placing) {
  if (!IsConfined(gang)) return placing();
  const Unit likely = SelectMinimum(gang, WaitingUnits(gang, UnitOrder::kByName, INT64_MAX)).pods;
  if (likely.empty()) return placing();
  size_t waiting = 0;
  bool alike = true;
  for (const auto& [key, batch] : gang.waiting) {
    waiting += batch.pods.size();
    alike = alike && key.shape == likely.front()->shape->serial;
  }
  Unit assigned;
  Result<void, Refusal> result =
      Confine(placer, likely, alike || waiting == likely.size(), [&]() -> Result<void, Refusal> {
        Result<Unit, Refusal> placed = placing();
        if (!placed) return std::unexpected(std::move(placed.error()));
        assigned = *std::move(placed);
        return {};
      });
  if (!result) return std::unexpected(std::move(result.error()));
  return assigned;
}

Result<void, Refusal> ConfineElastic(const Placer& placer, const Unit& unit, const Placing& placing) {
  const auto in_a_compute_domain = [](const Pod* pod) { return !pod->shape->key.compute_domain.empty(); };
  if (!unit.front()->gang->spec.topology && std::ranges::none_of(unit, in_a_compute_domain)) return placing();
  return Confine(placer, unit, true, placing);
}

Result<void, Refusal> ConfineSubgroup(const Placer& placer, const Unit& unit, const Placing& placing) {
  return AssumeWithin(placer, SubgroupScope(placer.ledger, unit), placing);
}

}  // namespace berth::core
