#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/cache/shapes.h"
#include "core/placement/selection.h"
#include "model/workload/annotations.h"
#include "model/workload/requests.h"

namespace berth::core {
namespace {

constexpr int64_t kMostPlaceholders = 10'000;

std::string_view DescriptionIn(const api::Meta& meta) {
  const std::string* text = Find(meta.annotations, workload::kPodSets);
  return text != nullptr ? std::string_view(*text) : std::string_view();
}

// An API server may add tolerations to a pod that its template lacks, and the gang must not be refused for want of
// them.
void AddLikelyTolerations(api::PodSpec& spec) {
  std::vector<api::Toleration>& tolerations = spec.node_rules.tolerations;
  for (const auto& [name, amount] : workload::EffectiveRequests(spec)) {
    if (name.contains('/')) tolerations.push_back({.key = name, .op = "Exists", .effect = "NoSchedule"});
  }
}

void RaiseToAtLeast(Totals& totals, const Amounts& least) {
  for (const auto& [key, value] : least) totals.at(key) = std::max(totals[key], value);
}

}  // namespace

bool PodSetCache::Differ(const GangInfo& gang, const api::PodGroup& object) {
  const std::string_view text = DescriptionIn(object.meta);
  if (!gang.object) return !text.empty();
  return text != DescriptionIn(gang.object->meta) || (!text.empty() && object.spec != gang.object->spec);
}

void PodSetCache::Read(GangInfo& gang) {
  const api::Meta& meta = gang.object->meta;
  if (DescriptionIn(meta).empty()) return;
  auto pod_sets = std::make_unique<PodSets>();
  Result<std::vector<workload::PodSet>> sets = workload::DecodePodSets(DescriptionIn(meta), meta.ns);
  if (sets) {
    pod_sets->sets = std::move(*sets);
  } else {
    pod_sets->problem = {
        .kind = Refusal::Kind::kUnsupported,
        .message = fmt::format("annotation {} cannot be read: {}", workload::kPodSets, sets.error().message)};
  }
  for (workload::PodSet& set : pod_sets->sets) {
    if (!catalog_.IsOurs(set.pod) && !catalog_.IsGuest(set.pod)) return;
    AddLikelyTolerations(set.pod.spec);
    cache_.pods().NoteNeighbourRules(set.pod);
    pod_sets->pods += set.count;
  }
  // Something that knows nothing of the description has raised the minimum.
  if (sets && pod_sets->pods < gang.spec.min_member) return;
  pod_sets->stated = ledger_.names().Intern(workload::MinimumResources(gang.spec));
  gang.pod_sets = std::move(pod_sets);
  ListDependencies(gang, true);
}

void PodSetCache::Stage(GangInfo& gang, const workload::GangSpec& spec) {
  const std::optional<workload::LatePods>& late = spec.late;
  if (!late) {
    if (!gang.staged()) return;
    cache_.gangs().Unadmit(gang);
    Forget(gang);
    return SetMinResources(gang, {});
  }
  // Placeholders that hold nodes stay as they are.
  if (!gang.staged() || (gang.pod_sets->stages->revision != late->revision && !gang.nominates_placeholders())) {
    Forget(gang);
    std::vector<std::vector<workload::PodSet>> waves = late->waves();
    gang.pod_sets = std::make_unique<PodSets>();
    PodSets& pod_sets = *gang.pod_sets;
    pod_sets.sets = std::move(waves.front());
    waves.erase(waves.begin());
    pod_sets.stages = {.revision = late->revision, .part_of = late->part_of, .later = std::move(waves)};
    for (workload::PodSet& set : pod_sets.sets) {
      AddLikelyTolerations(set.pod.spec);
      // The class may bring tolerations that only an API server knows.
      if (!set.pod.spec.runtime_class.empty())
        set.pod.spec.node_rules.tolerations.push_back({.op = "Exists", .effect = "NoSchedule"});
      cache_.pods().NoteNeighbourRules(set.pod);
      pod_sets.pods += set.count;
    }
    ListDependencies(gang, true);
  }
  gang.pod_sets->stages->due = late->due;
  gang.pod_sets->stages->whole = spec.group.min_member;
}

void PodSetCache::Forget(GangInfo& gang) {
  if (!gang.pod_sets) return;
  StandDown(gang);
  ListDependencies(gang, false);
  gang.pod_sets.reset();
}

void PodSetCache::Reread() {
  for (auto& [key, gang] : cache_.gangs().all()) {
    if (!gang.object || gang.staged() || DescriptionIn(gang.object->meta).empty()) continue;
    Forget(gang);
    Read(gang);
    SetMinResources(gang, ledger_.names().Intern(workload::MinimumResources(gang.spec)));
  }
}

// A claim and a template of one name share an entry, which costs no more than a needless look.
void PodSetCache::ListDependencies(GangInfo& gang, bool listed) {
  for (const workload::PodSet& set : gang.pod_sets->sets) {
    for (const api::PodClaim& entry : set.pod.spec.claims) {
      const std::string key =
          api::KeyOf(gang.key.ns, entry.template_name.empty() ? entry.claim_name : entry.template_name);
      std::set<GangInfo*, GangsByKey>& gangs = dependants_[key];
      listed ? void(gangs.insert(&gang)) : void(gangs.erase(&gang));
      if (gangs.empty()) dependants_.erase(key);
    }
  }
}

void PodSetCache::TouchDependants(std::string_view key) {
  if (const auto* gangs = Find(dependants_, key)) {
    for (GangInfo* gang : *gangs) cache_.gangs().Touch(*gang);
  }
}

void PodSetCache::PutTemplate(const api::ResourceClaimTemplate& object) {
  const std::string key = object.meta.key();
  templates_[key] = ledger_.inventory().Compile(object.spec);
  TouchDependants(key);
}

void PodSetCache::EraseTemplate(const std::string& key) {
  templates_.erase(key);
  TouchDependants(key);
}

Result<devices::DemandPtr> PodSetCache::DemandOf(std::string_view ns, const api::PodClaim& entry) {
  const bool shared = entry.template_name.empty();
  const std::string& name = shared ? entry.claim_name : entry.template_name;
  const auto fail = [&](std::string_view text) {
    return Fail(fmt::format("{} \"{}\"{}", shared ? "ResourceClaim" : "ResourceClaimTemplate", name, text));
  };
  devices::DemandPtr demand;
  if (const Claim* claim = shared ? cache_.claims().Find(api::KeyOf(ns, name)) : nullptr;
      claim != nullptr && claim->object) {
    if (claim->object->meta.deleted) return fail(" is being deleted");
    if (claim->object->allocation) return devices::DemandPtr();
    demand = claim->demand;
  } else if (const devices::DemandPtr* known = shared ? nullptr : Find(templates_, api::KeyOf(ns, name))) {
    demand = *known;
  }
  if (!demand) return fail(" does not exist");
  if (const std::optional<std::string> cause = ledger_.inventory().Problem(*demand)) return fail(": " + *cause);
  return demand;
}

// What a claim with alternatives costs shows only when it is placed. Where it will not be, its first choice counts.
Amounts PodSetCache::LikelyCharges(const GangInfo& gang, const devices::Demand& demand) {
  Amounts charges = ledger_.names().Intern(ledger_.inventory().NominalCharges(demand));
  const auto out_of_reach = [&](const Amount& each) { return CeilingBelow(*gang.queue, each) != nullptr; };
  if (HasAlternatives(demand) && (!gang.pod_sets->by_amounts || std::ranges::any_of(charges, out_of_reach))) return {};
  return charges;
}

void PodSetCache::MeasureSet(GangInfo& gang, const workload::PodSet& set, std::set<std::string>& shared, Totals& ask) {
  PodSets& pod_sets = *gang.pod_sets;
  const api::PodSpec& spec = set.pod.spec;
  const workload::Traits traits =
      workload::TraitsOf(set.pod, gang.object ? &gang.object->meta : nullptr, DefaultsOf(*gang.queue));
  PodSets::Gist gist{.count = set.count,
                     .requests = ledger_.names().Intern(workload::EffectiveRequests(spec)),
                     .rules = spec.node_rules,
                     .pinned = traits.pinned() || catalog_.IsGuest(set.pod),
                     .has_cooldown = traits.cooldown > Duration(),
                     .run_limit = traits.run_limit};
  Amounts each = gist.requests;
  for (const api::PodClaim& entry : spec.claims) {
    const Result<devices::DemandPtr> demand = DemandOf(gang.key.ns, entry);
    if (!demand) {
      if (!pod_sets.problem) pod_sets.problem = {.kind = Refusal::Kind::kClaim, .message = demand.error().message};
    } else if (!entry.template_name.empty()) {
      gist.demands.push_back(*demand);
      workload::AddTo(each, LikelyCharges(gang, **demand));
    } else if (shared.insert(entry.claim_name).second && *demand) {
      ask.Add(LikelyCharges(gang, **demand));
    }
  }
  FeasibleNodes::Key where{.rules = gist.rules, .node_groups = NodeGroupsOf(*gang.queue), .demands = gist.demands};
  workload::AddTo(each, cache_.gpu_estimator().Least(ledger_, std::move(where), gist.requests));
  for (const auto& [key, value] : each) ask.at(key) += value.Times(set.count);
  pod_sets.gists.push_back(std::move(gist));

  const api::PriorityClass* named = catalog_.FindPriorityClass(spec.priority_class);
  if (named != nullptr) pod_sets.priority = std::max(pod_sets.priority.value_or(named->value), named->value);
  pod_sets.never_preempts =
      pod_sets.never_preempts || spec.never_preempts || (named != nullptr && named->never_preempts);
  pod_sets.singular = pod_sets.singular || !shared.empty() || spec.neighbour_rules != api::NeighbourRules() ||
                      !spec.unsupported.empty();
}

// A claim that is missing now may be there by then, and one that is shared is not counted.
void PodSetCache::MeasureLaterWaves(const GangInfo& gang, Totals& ask) {
  for (const std::vector<workload::PodSet>& wave : gang.pod_sets->stages->later) {
    Totals sum;
    for (const workload::PodSet& set : wave) {
      Amounts each = ledger_.names().Intern(workload::EffectiveRequests(set.pod.spec));
      for (const api::PodClaim& entry : set.pod.spec.claims) {
        const devices::DemandPtr* demand = Find(templates_, api::KeyOf(gang.key.ns, entry.template_name));
        if (demand != nullptr) workload::AddTo(each, LikelyCharges(gang, **demand));
      }
      for (const auto& [key, value] : each) sum.at(key) += value.Times(set.count);
    }
    RaiseToAtLeast(ask, sum.Entries());
  }
}

void PodSetCache::Measure(GangInfo& gang) {
  PodSets& pod_sets = *gang.pod_sets;
  // Once a member has succeeded, nothing is kept for pods that may never come.
  if (gang.tally.total() > gang.live && !gang.staged()) {
    pod_sets.measured = false;
    cache_.gangs().Unadmit(gang);
    return SetMinResources(gang, {});
  }
  // What it was admitted for stands.
  if (std::exchange(pod_sets.measured, true) && (gang.admitted || gang.live > 0)) return;
  if (!pod_sets.sets.empty()) pod_sets.problem.reset();
  pod_sets.gists.clear();
  pod_sets.priority.reset();
  pod_sets.never_preempts = false;
  pod_sets.by_amounts = policy_.cluster_autoscaler || pod_sets.pods > kMostPlaceholders;
  Totals ask;
  std::set<std::string> shared;
  for (const workload::PodSet& set : pod_sets.sets) MeasureSet(gang, set, shared, ask);
  if (pod_sets.stages) MeasureLaterWaves(gang, ask);
  RaiseToAtLeast(ask, pod_sets.stated);
  RaiseToAtLeast(ask, {{.key = workload::kPods, .value = Quantity::Units(1)}});
  SetMinResources(gang, ask.Entries());
  // Such a gang may have no status to say that it was admitted.
  if (gang.staged() && gang.live > 0 && !gang.admitted && cache_.recovering()) ledger_.SetAdmitted(gang, true);
}

void PodSetCache::SetMinResources(GangInfo& gang, Amounts amounts) {
  if (amounts == gang.min_resources) return;
  gang.min_resources = std::move(amounts);
  if (gang.admitted) ledger_.SetAdmitted(gang, !gang.min_resources.empty());
}

void PodSetCache::Expect(GangInfo& gang, bool expected) {
  Amounts wanted = expected ? gang.min_resources : Amounts();
  // What claims ask is under both keys already.
  for (const auto& [key, value] : ServedCharges(cache_, wanted)) {
    const Quantity more = value - workload::AmountOf(wanted, key);
    if (more.positive()) workload::AddTo(wanted, {{.key = key, .value = more}});
  }
  if (wanted == gang.expected) return;
  ledger_.queues().Post(*gang.queue, &Usage::wanted, gang.expected, -1);
  gang.expected = std::move(wanted);
  ledger_.queues().Post(*gang.queue, &Usage::wanted, gang.expected, +1);
}

}  // namespace berth::core
