// Puts pods into the ledger and their gangs, and takes them out.

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/gang/earliest.h"
#include "core/engine/gang/persisted_state.h"
#include "core/placement/pod_placer.h"
#include "model/workload/requests.h"
#include "model/workload/standing.h"

namespace berth::core {
namespace {

bool SameApartFromState(const api::Labels& a, const api::Labels& b) {
  const auto theirs = std::views::filter([](const auto& entry) { return !IsStateKey(entry.first); });
  return std::ranges::equal(a | theirs, b | theirs);
}

int64_t CountAccelerators(const Shape::Key& shape, const Pod& pod, const ResourceNames& names) {
  Quantity count;
  for (const auto& [key, value] : shape.requests) {
    if (names.IsAccelerator(key) || std::ranges::count(shape.served, key) > 0) count += value;
  }
  for (const Claim* claim : pod.claims) {
    if (claim->demand && claim != pod.extended) count += Quantity::Units(devices::NominalDevices(*claim->demand));
  }
  // No real pod comes near the bound, which keeps sums in range.
  return std::min(count, Quantity::Units(1'000'000)).MilliValue();
}

// Another scheduler's pod counts on the node that it is nominated to, or both schedulers would fill that.
const std::string& NodeNameOf(const Pod& pod, bool ours) {
  if (pod.assumed) return pod.assumed->node;
  const api::Pod& object = pod.object;
  return ours || !object.spec.node_name.empty() || object.meta.deleted ? object.spec.node_name : object.nominated_node;
}

}  // namespace

Pod* Cache::FindPod(std::string_view key) { return Find(pods_, key); }

Pod* Cache::FindPod(const api::Ref& ref) {
  Pod* pod = FindPod(ref.key());
  return pod != nullptr && pod->object.meta.uid == ref.uid ? pod : nullptr;
}

Batch::Key Cache::BatchKeyOf(const Pod& pod) {
  return {.shape = pod.shape->serial,
          .task_priority = pod.traits.task_priority,
          .position = pod.position,
          .solo = pod.solo ? pod.name() : std::string()};
}

void Cache::PutOne(api::Pod object) {
  std::string key = object.meta.key();
  Pod* pod = FindPod(key);
  if (pod != nullptr && pod->object.meta.uid != object.meta.uid) {
    ErasePod(key);
    pod = nullptr;
  }
  // A rejected pod may be gone by the next Settle.
  if (RejectedByKubelet(object))
    ledger_.rejections().Note(object, pod != nullptr ? pod->started : Instant(), ledger_.names());
  if (pod == nullptr) {
    if (!recovering_ && catalog_.IsOurs(object)) WipePersisted(object.meta, findings_.annotations);
    pod = &pods_[key];
    pod->moment = moment_;
    stale_pods_.push_back(std::move(key));
  } else if (pod->attached) {
    if (UpdateInPlace(*pod, object)) return;
    Refresh(*pod);
  }
  if (!object.spec.node_name.empty() || object.finished()) pod->assumed.reset();
  changes_.demand = changes_.demand || (object.finished() && !pod->evicted);
  if (ledger_.neighbours().NoteRules(object.spec.neighbour_rules)) profiles_outdated_ = true;
  pod->object = std::move(object);
}

// Most updates change only the status, or show a binding that was assumed.
bool Cache::UpdateInPlace(Pod& pod, api::Pod& object) {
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
    Stamp(pod);
  if (pod.gang != nullptr && (confirms || known.phase != object.phase || known.started != object.started)) {
    Touch(GangInfo::Of(*pod.gang));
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

void Cache::ErasePod(std::string_view key) {
  const auto entry = pods_.find(key);
  if (entry == pods_.end()) return;
  Pod& pod = entry->second;
  if (pod.assignment) changes_.NoteFreed(pod.assignment->node, pod.moment);
  changes_.demand = changes_.demand || !pod.evicted;
  if (pod.evicted) budgets_.ForgetEviction(pod.object);
  Detach(pod);
  pods_.erase(entry);
}

void Cache::Refresh(Pod& pod) {
  if (!pod.attached) return;
  // It may not come back as it was: until Settle, an update of it is not compared with anything.
  if (pod.assignment) changes_.NoteFreed(pod.assignment->node, pod.moment);
  Detach(pod);
  stale_pods_.push_back(pod.object.meta.key());
}

void Cache::DropNomination(GangInfo& gang) {
  const bool placeholders = gang.nominates_placeholders();
  for (const Unit& unit : std::exchange(gang.nominated, {})) {
    for (Pod* pod : unit) {
      changes_.NoteFreed(pod->assignment->node, 0);
      Withdraw(ledger_, *pod);
      volumes_changed_ = volumes_changed_ || !pod->object.spec.volumes.empty();
      if (!placeholders) Enlist(*pod);
    }
  }
  if (placeholders) DismissPlaceholders(gang);
  Touch(gang);
}

void Cache::Detach(Pod& pod) {
  if (!pod.attached) return;
  if (pod.Has(State::kNominated)) DropNomination(GangInfo::Of(*pod.gang));
  pod.attached = false;
  if (pod.assignment) {
    // Gangs that were thought never to fit had it in their way.
    if (pod.traits.daemon) changes_.cluster = true;
    if (pod.shape->key.run_limit) --pods_with_ends_;
    if (terminating_.erase(&pod) > 0) slow_leavers_.erase(pod.object.meta.key());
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
    Refresh(*claim);
  }
  if (pod.gang != nullptr && !pod.object.finished() && pod.traits.pinned()) --GangInfo::Of(*pod.gang).summary.pinned;
  if (pod.gang != nullptr) CountMember(pod, -1);
  pod.gang = nullptr;
  pod.extended = nullptr;
  pod.shape.reset();
  pod.blocker.reset();
  pod.solo = false;
}

void Cache::CountMember(Pod& pod, int sign) {
  GangInfo& gang = GangInfo::Of(*pod.gang);
  sign > 0 ? void(gang.members.insert(&pod)) : void(gang.members.erase(&pod));
  if (const std::optional<api::Owner>& owner = pod.object.meta.controller) {
    sign > 0 ? void(by_controller_.emplace(owner->name, &pod)) : void(by_controller_.erase({owner->name, &pod}));
  }
  const int32_t priority = pod.object.spec.priority.value_or(0);
  gang.summary.priorities[priority] += sign;
  if (gang.summary.priorities[priority] == 0) gang.summary.priorities.erase(priority);
  if (pod.object.finished()) gang.summary.finished += sign;
  if (pod.object.phase == api::Pod::Phase::kSucceeded) {
    // A pod that is told to leave may exit with 0 too.
    gang.persisted.finishing = gang.persisted.finishing || !pod.object.meta.deleted;
    gang.tally.Add(pod.position, gang.spec, sign);
  }
  Touch(gang);
}

void Cache::Join(Pod& pod) {
  const api::Meta& meta = pod.object.meta;
  pod.membership = catalog_.MembershipOf(pod.object);
  GangInfo& gang = GangNamed(pod.membership.gang);
  if (gang.queue == nullptr) gang.queue = &QueueOf(gang, &pod.membership);
  if (!gang.object && recovering_) ReadPersisted(gang, Anchor::Kind::kPod, meta, true);
  pod.gang = &gang;
  pod.position = workload::PositionOf(pod.object, gang.spec);
  CountMember(pod, +1);
}

void Cache::Attach(Pod& pod) {
  pod.attached = true;
  const bool ours = catalog_.IsOurs(pod.object);
  if (catalog_.IsCharged(pod.object)) Join(pod);
  const bool placed = !pod.object.finished() && !NodeNameOf(pod, ours).empty();
  if (!placed) {
    pod.last_numa.reset();
    pod.last_requests.clear();
  }
  if (pod.object.finished()) return;
  const workload::Traits before = std::exchange(
      pod.traits,
      workload::TraitsOf(pod.object, pod.gang != nullptr && pod.gang->object ? &pod.gang->object->meta : nullptr));
  // Another scheduler's pod is never evicted.
  pod.traits.essential = pod.traits.essential || !ours;
  if (ours && placed) JudgeStanding(pod, before);
  if (pod.gang != nullptr && pod.traits.pinned()) ++GangInfo::Of(*pod.gang).summary.pinned;
  for (const api::PodClaim& entry : pod.object.spec.claims) {
    if (!entry.claim_name.empty()) LinkClaim(pod, entry.claim_name);
  }
  if (placed) {
    AttachPlaced(pod, ours);
  } else if (pod.gang != nullptr && pod.pending()) {
    AttachPending(pod);
  }
}

Claim& Cache::LinkClaim(Pod& pod, std::string_view name) {
  Claim& claim = ClaimNamed(api::KeyOf(pod.object.meta.ns, name));
  if (std::ranges::count(pod.claims, &claim) > 0) return claim;
  pod.claims.push_back(&claim);
  claim.named_by.push_back(&pod);
  Refresh(claim);
  if (Pod& first = *claim.named_by.front(); claim.named_by.size() == 2 && first.pending() && first.shape) {
    MakeSolo(first);
  }
  return claim;
}

const std::string* Cache::ClassServing(ResourceId key) {
  return key > workload::kPods ? ledger_.inventory().ClassServing(ledger_.names().Name(key)) : nullptr;
}

Amounts Cache::ServedCharges(const Amounts& requests) {
  Amounts charges;
  for (const auto& [key, value] : requests) {
    if (const std::string* device_class = ClassServing(key)) {
      workload::AddTo(charges, {{.key = ledger_.names().Intern("deviceclass/" + *device_class), .value = value}});
    }
  }
  return charges;
}

Shape::Key Cache::ShapeOf(Pod& pod) {
  ResourceNames& names = ledger_.names();
  devices::Inventory& inventory = ledger_.inventory();
  const api::Pod& object = pod.object;
  Shape::Key shape{.requests = names.Intern(workload::EffectiveRequests(object.spec)),
                   .pinned = pod.traits.pinned() || (pod.gang != nullptr && GangInfo::Of(*pod.gang).summary.shielded),
                   .never_preempts = object.spec.never_preempts || pod.evicts_from > now_,
                   .has_cooldown = pod.traits.cooldown > Duration(),
                   .run_limit = pod.traits.run_limit,
                   .numa = NumaAskOf(object.spec, names),
                   .compute_domain = catalog_.ComputeDomainOf(pod)};
  if (const std::optional<Duration> most = pod.gang != nullptr ? MaxRunTime(*pod.gang->queue) : std::nullopt) {
    shape.run_limit = std::min(shape.run_limit.value_or(*most), *most);
  }
  shape.nominal = shape.requests;
  for (const Claim* claim : pod.claims) {
    if (claim->demand) workload::AddTo(shape.nominal, names.Intern(inventory.NominalCharges(*claim->demand)));
  }
  for (const auto& [key, value] : shape.requests) {
    if (ClassServing(key) != nullptr) shape.served.push_back(key);
  }
  if (!shape.served.empty()) workload::AddTo(shape.nominal, ServedCharges(shape.requests));
  const bool named = !object.extended_claim.empty() && !object.spec.node_name.empty();
  if (named || !shape.served.empty()) {
    pod.extended = &LinkClaim(pod, named ? object.extended_claim : workload::ExtendedClaimName(object));
  }
  shape.accelerators = CountAccelerators(shape, pod, names);
  return shape;
}

void Cache::AttachPlaced(Pod& pod, bool ours) {
  const api::Pod& object = pod.object;
  pod.shape = ledger_.Intern(ShapeOf(pod));
  Assignment assignment{.node = &ledger_.NodeNamed(NodeNameOf(pod, ours)), .numa = std::move(pod.last_numa)};
  ledger_.numa().NoteArrival(*assignment.node);
  if (pod.assumed) {
    assignment.state = State::kAssumed;
    assignment.volumes = pod.assumed->volumes;
  }
  if (object.meta.deleted || pod.evicted) assignment.state = State::kTerminating;
  assignment.lost = IsLost(pod, *assignment.node);
  if (object.meta.deleted && pod.gang != nullptr) {
    terminating_.insert(&pod);
    const std::optional<Duration>& delay = policy_.max_reclaim_delay;
    if (ours && !pod.adopted && !pod.traits.essential && delay && *object.meta.deleted > now_ + std::max(*delay, api::PodSpec().grace_period)) {
      slow_leavers_.emplace(object.meta.key(), &pod);
    }
    if (assignment.node->silent && !assignment.lost) next_loss_ = Earliest(next_loss_, object.meta.deleted);
  }
  if (object.started) {
    pod.started = *object.started;
  } else if (pod.started == Instant()) {
    pod.started = now_;
  }
  if (pod.shape->key.run_limit) ++pods_with_ends_;
  ledger_.AssumePod(pod, std::move(assignment));
  changes_.neighbours = changes_.any = true;
  if (pod.gang == nullptr) return;
  if (pod.assignment->lost) return NoteLost(pod);
  GangInfo::Of(*pod.gang).NoteSize(pod);
  changes_.NoteEvictable(pod.gang->queue->id, INT32_MIN);
  if (ours && !adopting_ && !pod.assumed && pod.last_requests != pod.shape->key.requests) {
    findings_.grown.emplace_back(object.meta.ref(), pod.last_requests);
  }
  for (Claim* claim : pod.claims) {
    if (!claim->allocation) continue;
    const bool paid_alike =
        claim->allocation->payer == pod.gang->queue && claim->allocation->pinned == pod.shape->key.pinned;
    if (!paid_alike && (claim->users == 1 || claim->allocation->payer == nullptr)) ledger_.Adopt(*claim, pod);
  }
}

void Cache::AttachPending(Pod& pod) {
  const api::PodSpec& spec = pod.object.spec;
  Shape::Key shape = ShapeOf(pod);
  if (!spec.volumes.empty()) pending_with_volumes_.insert(&pod);
  if (std::optional<Refusal> blocker = BlockerOf(pod)) {
    pod.blocker = std::make_unique<Refusal>(*std::move(blocker));
    ++GangInfo::Of(*pod.gang).summary.blocked;
    return;
  }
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
  pod.shape = ledger_.Intern(shape);
  Enlist(pod);
}

std::optional<std::string> Cache::ClaimProblem(const Pod& pod) {
  const api::Meta& meta = pod.object.meta;
  for (const api::PodClaim& entry : pod.object.spec.claims) {
    if (entry.skipped) continue;
    if (entry.claim_name.empty()) {
      return fmt::format("no claim has been made for \"{}\" yet; check that ResourceClaimTemplate \"{}\" exists",
                         entry.name, entry.template_name);
    }
    const Claim& claim = *FindClaim(api::KeyOf(meta.ns, entry.claim_name));
    const auto problem = [&](std::string_view text) {
      return fmt::format("ResourceClaim \"{}\"{}", entry.claim_name, text);
    };
    if (!claim.object) return problem(" does not exist");
    if (claim.object->meta.deleted) return problem(" is being deleted");
    const std::optional<api::Owner>& owner = claim.object->meta.controller;
    if (!entry.template_name.empty() && (!owner || owner->uid != meta.uid)) {
      return problem(" was not made for this pod");
    }
    if (const std::string* cause = WhyYielding(claim)) return *cause;
    if (claim.object->allocation) continue;
    if (const std::optional<std::string> cause = ledger_.inventory().Problem(*claim.demand)) {
      return problem(": " + *cause);
    }
  }
  if (pod.extended != nullptr && (pod.extended->object || pod.extended->allocation)) {
    return fmt::format("ResourceClaim {}, left by an earlier attempt, is being removed", pod.extended->key);
  }
  return std::nullopt;
}

std::optional<Refusal> Cache::BlockerOf(const Pod& pod) {
  using Kind = Refusal::Kind;
  const api::PodSpec& spec = pod.object.spec;
  if (!spec.gates.empty()) {
    return Refusal{.kind = Kind::kGated,
                   .message = fmt::format("it has scheduling gates: {}", fmt::join(spec.gates, ", "))};
  }
  if (!spec.unsupported.empty()) {
    return Refusal{.kind = Kind::kUnsupported,
                   .message = fmt::format("berth does not understand {}", fmt::join(spec.unsupported, "; "))};
  }
  if (pod.rest_until > now_) return Refusal{.kind = Kind::kBindingFailed, .message = pod.failure};
  const Queue& queue = *pod.gang->queue;
  if (const std::optional<Duration> most = MaxRunTime(queue); most && pod.traits.run_limit > most) {
    return Refusal{.kind = Kind::kQueue,
                   .message = fmt::format("it asks to run for {}, and queue \"{}\" allows {}",
                                          FormatDuration(pod.traits.run_limit.value_or(Duration())), queue.name,
                                          FormatDuration(*most))};
  }
  if (std::optional<std::string> problem = ClaimProblem(pod)) {
    return Refusal{.kind = Kind::kClaim, .message = *std::move(problem)};
  }
  if (Result<> ready = ledger_.volumes().Ready(pod.object); !ready) {
    return Refusal{.kind = Kind::kVolume, .message = std::move(ready.error().message)};
  }
  return std::nullopt;
}

void Cache::Enlist(Pod& pod) {
  pod.gang->waiting[BatchKeyOf(pod)].pods.insert(&pod);
  ledger_.queues().Post(*pod.gang->queue, &Usage::wanted, pod.shape->key.nominal, +1);
}

void Cache::Delist(Pod& pod) {
  const auto batch = pod.gang->waiting.find(BatchKeyOf(pod));
  batch->second.pods.erase(&pod);
  if (batch->second.pods.empty()) pod.gang->waiting.erase(batch);
  ledger_.queues().Post(*pod.gang->queue, &Usage::wanted, pod.shape->key.nominal, -1);
}

void Cache::MakeSolo(Pod& pod) {
  if (pod.solo) return;
  const bool listed = !pod.assignment;
  if (listed) Delist(pod);
  pod.solo = true;
  if (listed) Enlist(pod);
  Touch(GangInfo::Of(*pod.gang));
}

bool Cache::Profile(GangInfo& gang) {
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
  if (!pods.empty()) Touch(gang);
  return !pods.empty();
}

void Cache::Assume(Pod& pod, uint64_t moment) {
  pod.assumed = std::make_unique<Pod::Assumption>(pod.assignment->node->name(), pod.assignment->volumes);
  pod.started = now_;
  pod.moment = moment;
  pod.stamped = true;
  GangInfo::Of(*pod.gang).tenancy.started_in = pod.gang->queue;
  GangInfo::Of(*pod.gang).NoteSize(pod);
  if (pod.shape->key.run_limit) ++pods_with_ends_;
  pending_with_volumes_.erase(&pod);
  changes_.neighbours = changes_.any = true;
}

}  // namespace berth::core
