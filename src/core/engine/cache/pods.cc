

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/cache/shapes.h"
#include "core/engine/gang/persisted_state.h"
#include "model/workload/standing.h"
#include "model/workload/trait_settings.h"

namespace berth::core {
namespace {

bool SameApartFromState(const api::Labels& a, const api::Labels& b) {
  const auto theirs = std::views::filter([](const auto& entry) { return !IsStateKey(entry.first); });
  return std::ranges::equal(a | theirs, b | theirs);
}

// Another scheduler's pod counts on the node that it is nominated to, or both schedulers would fill that.
const std::string& NodeNameOf(const Pod& pod, bool ours) {
  if (pod.assumed) return pod.assumed->node;
  const api::Pod& object = pod.object;
  return ours || !object.spec.node_name.empty() || object.meta.deleted ? object.spec.node_name : object.nominated_node;
}

}  // namespace

Pod* PodCache::Find(std::string_view key) { return berth::Find(pods_, key); }

Pod* PodCache::Find(const api::Ref& ref) {
  Pod* pod = Find(ref.key());
  return pod != nullptr && pod->object.meta.uid == ref.uid ? pod : nullptr;
}

void PodCache::Put(api::Pod object) {
  std::string key = object.meta.key();
  Pod* pod = Find(key);
  if (pod != nullptr && pod->object.meta.uid != object.meta.uid) {
    Erase(key);
    pod = nullptr;
  }
  if (pod != nullptr) cache_.departures().Note(*pod, &object);
  // A rejected pod may be gone by the next Settle.
  if (RejectedByKubelet(object))
    ledger_.rejections().Note(object, pod != nullptr ? pod->started : Instant(), ledger_.names());
  if (pod == nullptr) {
    if (!cache_.recovering() && catalog_.IsOurs(object)) WipePersisted(object.meta, cache_.findings().annotations);
    pod = &pods_[key];
    pod->moment = cache_.moment();
    stale_pods_.push_back(std::move(key));
  } else if (pod->attached) {
    if (UpdateInPlace(*pod, object)) return;
    Refresh(*pod);
  }
  if (!object.spec.node_name.empty() || object.finished()) pod->assumed.reset();
  changes_.demand = changes_.demand || (object.finished() && !pod->evicted);
  NoteNeighbourRules(object);
  pod->object = std::move(object);
}

// Most updates change only the status, or show a binding that was assumed.
bool PodCache::UpdateInPlace(Pod& pod, api::Pod& object) {
  api::Pod& known = pod.object;
  const bool confirms = pod.assumed && pod.assumed->volumes.empty() && pod.assumed->node == object.spec.node_name;
  if (confirms) known.spec.node_name = object.spec.node_name;
  if (known.spec != object.spec || known.finished() || object.finished() || known.meta.deleted != object.meta.deleted ||
      known.meta.labels != object.meta.labels || known.meta.controller != object.meta.controller ||
      known.owning_pods != object.owning_pods ||
      (known.nominated_node != object.nominated_node && pod.gang == nullptr) ||
      !SameApartFromState(known.meta.annotations, object.meta.annotations) ||
      (known.extended_claim != object.extended_claim && !pod.assumed)) {
    return false;
  }
  if (confirms) {
    pod.assumed.reset();
    if (pod.Has(State::kAssumed)) pod.assignment->state = State::kBound;
    pod.failures = 0;
    if (pod.gang != nullptr) changes_.NoteEvictable(*pod.gang);
  }
  if (pod.gang != nullptr && pod.assignment && known.meta.annotations.contains(workload::kStartedUnder) &&
      !object.meta.annotations.contains(workload::kStartedUnder))
    cache_.standings().Stamp(pod);
  if (pod.gang != nullptr && (confirms || known.phase != object.phase || known.started != object.started)) {
    cache_.gangs().Touch(GangInfo::Of(*pod.gang));
  }
  known.meta.resource_version = std::move(object.meta.resource_version);
  known.meta.annotations = std::move(object.meta.annotations);
  known.phase = object.phase;
  known.ready = object.ready;
  known.started = object.started;
  known.scheduled = std::move(object.scheduled);
  known.extended_claim = std::move(object.extended_claim);
  pod.started = object.started.value_or(pod.started);
  return true;
}

void PodCache::Erase(std::string_view key) {
  const auto entry = pods_.find(key);
  if (entry == pods_.end()) return;
  Pod& pod = entry->second;
  cache_.departures().Note(pod, nullptr);
  if (pod.assignment) changes_.NoteFreed(pod.assignment->node, pod.moment);
  changes_.demand = changes_.demand || !pod.evicted;
  if (pod.evicted) cache_.budgets().ForgetEviction(pod.object);
  Detach(pod);
  unreadable_.erase(entry->first);
  pods_.erase(entry);
}

void PodCache::Refresh(Pod& pod) {
  if (!pod.attached) return;
  // It may not come back as it was: until Settle, an update of it is not compared with anything.
  if (pod.assignment) changes_.NoteFreed(pod.assignment->node, pod.moment);
  Detach(pod);
  stale_pods_.push_back(pod.object.meta.key());
}

void PodCache::Detach(Pod& pod) {
  if (!pod.attached) return;
  if (pod.Has(State::kNominated)) cache_.gangs().DropNomination(GangInfo::Of(*pod.gang));
  pod.attached = false;
  if (pod.assignment) {
    // Gangs that were thought never to fit had it in their way.
    if (pod.traits.daemon) changes_.cluster = true;
    if (pod.shape->key.run_limit) --pods_with_ends_;
    cache_.standings().ForgetTerminating(pod);
    pod.last_requests = pod.shape->key.requests;
    pod.last_numa = ledger_.RemovePod(pod).numa;
  } else if (pod.blocker) {
    --GangInfo::Of(*pod.gang).summary.blocked;
  } else if (pod.shape) {
    Delist(pod);
  }
  pending_with_volumes_.erase(&pod);
  for (Claim* claim : std::exchange(pod.claims, {})) {
    std::erase(claim->named_by, &pod);
    cache_.claims().Refresh(*claim);
  }
  if (pod.gang != nullptr && !pod.object.finished() && pod.traits.pinned()) --GangInfo::Of(*pod.gang).summary.pinned;
  if (!pod.object.finished() && pod.traits.movable == true) --movable_;
  if (pod.gang != nullptr) cache_.gangs().CountMember(pod, -1);
  pod.gang = nullptr;
  pod.extended = nullptr;
  pod.shape.reset();
  pod.blocker.reset();
  pod.solo = false;
}

void PodCache::Attach(Pod& pod) {
  pod.attached = true;
  const bool ours = catalog_.IsOurs(pod.object);
  if (catalog_.IsCharged(pod.object)) cache_.gangs().Join(pod);
  const bool placed = !pod.object.finished() && !NodeNameOf(pod, ours).empty();
  if (!placed) {
    pod.last_numa.reset();
    pod.last_requests.clear();
  }
  if (pod.object.finished()) return;
  workload::DefaultTraits defaults = pod.gang != nullptr ? DefaultsOf(*pod.gang->queue) : workload::DefaultTraits();
  if (pod.membership.run_limit) defaults.run_time.reset();
  const workload::Traits before = std::exchange(
      pod.traits,
      workload::TraitsOf(pod.object, pod.gang != nullptr && pod.gang->object ? &pod.gang->object->meta : nullptr,
                         defaults));
  if (const std::optional<Duration> most = pod.gang != nullptr ? pod.membership.run_limit : std::nullopt) {
    pod.traits.run_limit = std::min(pod.traits.run_limit.value_or(*most), *most);
  }
  if (ours && pod.gang != nullptr) TellUnreadable(pod);
  // Another scheduler's pod is never evicted.
  pod.traits.essential = pod.traits.essential || !ours;
  if (pod.traits.movable == true) ++movable_;
  if (ours && placed) cache_.standings().Judge(pod, before);
  if (pod.gang != nullptr && pod.traits.pinned()) ++GangInfo::Of(*pod.gang).summary.pinned;
  for (const api::PodClaim& entry : pod.object.spec.claims) {
    if (!entry.claim_name.empty()) cache_.claims().Link(pod, entry.claim_name);
  }
  if (placed) {
    AttachPlaced(pod, ours);
  } else if (pod.gang != nullptr && pod.pending()) {
    AttachPending(pod);
  }
}

void PodCache::TellUnreadable(const Pod& pod) {
  const api::Meta& meta = pod.object.meta;
  const std::vector<std::string> problems =
      workload::UnreadableTraits(meta, pod.gang->object ? &pod.gang->object->meta : nullptr);
  if (problems.empty()) return;
  const std::vector<std::string> told = std::exchange(unreadable_[meta.key()], problems);
  std::string message;
  for (const std::string& problem : problems) message += (message.empty() ? "" : "; ") + problem;
  if (told != problems)
    cache_.findings().notices.push_back(
        {.pod = meta.ref(), .reason = "InvalidAnnotation", .message = std::move(message)});
}

void PodCache::AttachPlaced(Pod& pod, bool ours) {
  const api::Pod& object = pod.object;
  pod.shape = ledger_.Intern(ShapeOf(cache_, pod));
  Assignment assignment{.node = &ledger_.NodeNamed(NodeNameOf(pod, ours)), .numa = std::move(pod.last_numa)};
  ledger_.numa().NoteArrival(*assignment.node);
  if (pod.assumed) {
    assignment.state = State::kAssumed;
    assignment.volumes = pod.assumed->volumes;
  }
  if (object.meta.deleted || pod.evicted) assignment.state = State::kTerminating;
  assignment.lost = cache_.standings().IsLost(pod, *assignment.node);
  if (object.meta.deleted && pod.gang != nullptr) cache_.standings().NoteTerminating(pod, assignment);
  if (object.started) {
    pod.started = *object.started;
  } else if (pod.started == Instant()) {
    pod.started = cache_.now();
  }
  if (pod.shape->key.run_limit) ++pods_with_ends_;
  ledger_.AssumePod(pod, std::move(assignment));
  changes_.neighbours = changes_.any = true;
  if (pod.gang == nullptr) return;
  if (pod.assignment->lost) return cache_.standings().NoteLost(pod);
  GangInfo::Of(*pod.gang).NoteSize(pod);
  changes_.NoteEvictable(pod.gang->queue->id, INT32_MIN);
  if (ours && !cache_.adopting() && !pod.assumed && pod.last_requests != pod.shape->key.requests) {
    cache_.findings().grown.emplace_back(object.meta.ref(), pod.last_requests);
  }
  for (Claim* claim : pod.claims) {
    if (!claim->allocation) continue;
    const bool paid_alike =
        claim->allocation->payer == pod.gang->queue && claim->allocation->pinned == pod.shape->key.pinned;
    if (!paid_alike && (claim->users == 1 || claim->allocation->payer == nullptr)) ledger_.Adopt(*claim, pod);
  }
}

void PodCache::AttachPending(Pod& pod) {
  const api::PodSpec& spec = pod.object.spec;
  Shape::Key shape = ShapeOf(cache_, pod);
  if (!spec.volumes.empty()) pending_with_volumes_.insert(&pod);
  if (std::optional<Refusal> blocker = BlockerOf(cache_, pod)) {
    pod.blocker = std::make_unique<Refusal>(*std::move(blocker));
    ++GangInfo::Of(*pod.gang).summary.blocked;
    return;
  }
  pod.shape = Placeable(pod, std::move(shape));
  Enlist(pod);
}

std::shared_ptr<const Shape> PodCache::Placeable(Pod& pod, Shape::Key shape) {
  const api::PodSpec& spec = pod.object.spec;
  FeasibleNodes::Key feasible{.rules = spec.node_rules, .node_groups = NodeGroupsOf(*pod.gang->queue)};
  if (HasNeighbourRules(spec.neighbour_rules))
    shape.neighbours = ledger_.Intern(ledger_.neighbours().ProfileOf(pod.object));
  pod.solo = !spec.volumes.empty() || (!shape.served.empty() && spec.containers.size() > 1);
  for (const Claim* claim : pod.claims) {
    pod.solo = pod.solo || claim->allocation || claim->named_by.size() > 1;
    if (claim != pod.extended && !claim->allocation) feasible.demands.push_back(claim->demand);
  }
  feasible.requests_accelerators =
      std::ranges::any_of(shape.requests, [&](const Amount& ask) { return ledger_.names().IsAccelerator(ask.key); });
  feasible.daemon = pod.traits.daemon;
  feasible.accelerated = !pod.claims.empty() || feasible.daemon || feasible.requests_accelerators;
  shape.feasible = ledger_.Intern(feasible);
  return ledger_.Intern(shape);
}

void PodCache::Enlist(Pod& pod) {
  pod.gang->waiting[BatchKeyOf(pod)].pods.insert(&pod);
  ledger_.queues().Post(*pod.gang->queue, &Usage::wanted, pod.shape->key.nominal, +1);
}

void PodCache::Delist(Pod& pod) {
  const auto batch = pod.gang->waiting.find(BatchKeyOf(pod));
  batch->second.pods.erase(&pod);
  if (batch->second.pods.empty()) pod.gang->waiting.erase(batch);
  ledger_.queues().Post(*pod.gang->queue, &Usage::wanted, pod.shape->key.nominal, -1);
}

void PodCache::MakeSolo(Pod& pod) {
  if (pod.solo) return;
  const bool listed = !pod.assignment;
  if (listed) Delist(pod);
  pod.solo = true;
  if (listed) Enlist(pod);
  cache_.gangs().Touch(GangInfo::Of(*pod.gang));
}

bool PodCache::Profile(GangInfo& gang) {
  Unit pods;
  for (const auto& [key, batch] : gang.waiting) {
    if (!(*batch.pods.begin())->particular()) pods.insert(pods.end(), batch.pods.begin(), batch.pods.end());
  }
  for (Pod* pod : pods) {
    Delist(*pod);
    Shape::Key shape = pod->shape->key;
    shape.neighbours = ledger_.Intern(ledger_.neighbours().ProfileOf(pod->object));
    pod->shape = ledger_.Intern(shape);
    Enlist(*pod);
  }
  if (!pods.empty()) cache_.gangs().Touch(gang);
  return !pods.empty();
}

void PodCache::MarkBinding(Pod& pod, uint64_t moment) {
  pod.assumed = std::make_unique<Pod::Assumption>(pod.assignment->node->name(), pod.assignment->volumes);
  pod.started = cache_.now();
  pod.moment = moment;
  pod.stamped = true;
  GangInfo::Of(*pod.gang).tenancy.started_in = pod.gang->queue;
  GangInfo::Of(*pod.gang).NoteSize(pod);
  if (pod.shape->key.run_limit) ++pods_with_ends_;
  pending_with_volumes_.erase(&pod);
  changes_.neighbours = changes_.any = true;
}

void PodCache::NoteNeighbourRules(const api::Pod& pod) {
  if (ledger_.neighbours().NoteRules(pod.spec.neighbour_rules)) profiles_outdated_ = true;
}

void PodCache::RefreshIf(const std::function<bool(const Pod&)>& chosen) {
  if (cache_.recovering()) return;  // None is attached yet.
  std::vector<Pod*> pods;
  for (auto& [key, pod] : pods_) {
    if (pod.attached && chosen(pod)) pods.push_back(&pod);
  }
  for (Pod* pod : pods) Refresh(*pod);
}

void PodCache::RefreshOutdated() {
  if (std::exchange(profiles_outdated_, false)) {
    RefreshIf([&](const Pod& pod) {
      const NeighbourProfile* profile = pod.shape ? pod.shape->key.neighbours.get() : nullptr;
      return profile != nullptr && !pod.assignment && profile->key != ledger_.neighbours().ProfileOf(pod.object);
    });
  }
  if (std::exchange(volumes_changed_, false)) {
    for (Pod* pod : std::vector(pending_with_volumes_.begin(), pending_with_volumes_.end())) {
      // A held pod's volumes are looked at again when it starts.
      if (!pod->assignment) Refresh(*pod);
    }
    changes_.neighbours = true;
  }
}

void PodCache::AttachStale() {
  std::vector<std::string> pods = std::exchange(stale_pods_, {});
  std::ranges::sort(pods);
  for (const std::string& key : pods) {
    if (Pod* pod = Find(key); pod != nullptr && !pod->attached) Attach(*pod);
  }
}

}  // namespace berth::core
