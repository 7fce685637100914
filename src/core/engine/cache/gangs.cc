#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/cache/shapes.h"
#include "core/engine/gang/persisted_state.h"
#include "core/placement/pod_placer.h"
#include "model/workload/annotations.h"
#include "model/workload/foreign_labels.h"
#include "model/workload/gang_spec.h"
#include "model/workload/requests.h"
#include "model/workload/steering.h"

namespace berth::core {
namespace {

bool SameApartFromGpus(const Amounts& a, const Amounts& b, const ResourceNames& names) {
  const auto others = std::views::filter([&](const Amount& each) { return !names.IsGpu(each.key); });
  return std::ranges::equal(a | others, b | others);
}

bool SaysAdmitted(const api::PodGroupStatus& status) {
  return status.phase == "Inqueue" || status.phase == "Scheduling" || status.phase == "Running" ||
         status.phase == "Unknown";
}

// An evicted pod also finishes before it goes. Its controller may make the next only once the gang is admitted again.
bool RanItsCourse(const GangInfo& gang) {
  if (gang.members.empty() ? !gang.summary.ran_its_course : std::cmp_less(gang.summary.finished, gang.members.size()))
    return false;
  if (gang.minimum_finished()) return true;
  return !gang.pod_sets && (gang.persisted.finishing || !gang.members.empty());
}

// The member whose annotations count. In a rolling update, that is one of the newer ReplicaSet.
const Pod* Spokesman(const GangInfo& gang) {
  if (gang.members.empty()) return nullptr;
  const Pod* first = *gang.members.begin();
  const Pod* last = *gang.members.rbegin();
  return gang.key.kind == workload::kDeployment && last->object.meta.created > first->object.meta.created ? last
                                                                                                          : first;
}

// The ReplicaSet that has all of a Deployment's pods. Empty if none has.
std::string_view SoleRevision(const GangInfo& gang) {
  if (gang.key.kind != workload::kDeployment || gang.members.empty()) return {};
  const std::optional<api::Owner>& first = (*gang.members.begin())->object.meta.controller;
  return first && first == (*gang.members.rbegin())->object.meta.controller ? std::string_view(first->name) : "";
}

// The job runs all the same, since Kueue may still be the one to admit it.
void NoteUnknownQueue(Cache& cache, const Catalog& catalog, const GangInfo& gang, const Pod& pod, const Queue& used) {
  const workload::Membership& member = pod.membership;
  if (!pod.pending() || member.foreign_queue.empty() || !member.queue.empty() || member.foreign_queue == used.name ||
      used.name != catalog.QueueOf(gang.key.ns) ||
      !catalog.aliases().Resolve(gang.key.ns, member.foreign_queue).empty()) {
    return;
  }
  cache.findings().notices.push_back({.pod = pod.object.meta.ref(),
                                      .reason = "UnknownQueue",
                                      .message = workload::DescribeUnknownQueue(member.foreign_queue, used.name)});
}

}  // namespace

GangInfo* GangCache::Find(const workload::GangKey& key) { return berth::Find(gangs_, key); }

GangInfo& GangCache::Named(const workload::GangKey& key) {
  const auto [entry, added] = gangs_.try_emplace(key);
  if (added) entry->second.key = key;
  return entry->second;
}

void GangCache::Dismiss(const GangInfo& gang) { gangs_.erase(workload::GangKey(gang.key)); }

void GangCache::RefreshMembers(GangInfo& gang) {
  cache_.pod_sets().StandDown(gang);
  for (Pod* pod : std::vector(gang.members.begin(), gang.members.end())) cache_.pods().Refresh(*pod);
}

void GangCache::Unadmit(GangInfo& gang) {
  if (!gang.admitted) return;
  cache_.pod_sets().StandDown(gang);
  ledger_.SetAdmitted(gang, false);
  Touch(gang);
  changes_.NoteQuotaFreed();
}

void GangCache::PutGroup(api::PodGroup object) {
  GangInfo& gang = Named(workload::KeyOfGroup(object));
  if (gang.object && gang.object->meta.uid != object.meta.uid) EraseGroup(gang.key);
  const bool is_new = !gang.object;
  changes_.demand = changes_.demand || is_new;
  const bool new_pod_sets = cache_.pod_sets().Differ(gang, object);
  if (new_pod_sets) cache_.pod_sets().Forget(gang);
  // An adapter may have amended the spec, and a write of the status must not undo that.
  const bool same_spec = !is_new && gang.object->spec == object.spec;
  api::PodGroupSpec spec = same_spec ? gang.spec : workload::InForce(object.spec);
  if (is_new || spec.min_task_member != gang.spec.min_task_member || spec.sub_groups != gang.spec.sub_groups ||
      !workload::SameTraits(gang.object->meta, object.meta)) {
    RefreshMembers(gang);
  }
  if (spec.min_member != gang.spec.min_member) DropNomination(gang);
  if (spec.min_member < gang.spec.min_member && gang.live > 0) changes_.NoteEvictable(gang);
  gang.spec = std::move(spec);
  gang.object = std::make_unique<api::PodGroup>(std::move(object));
  if (gang.queue == nullptr) gang.queue = &QueueOf(gang, nullptr);
  if (is_new) {
    ReadPersisted(gang, gang.NaturalAnchor().kind, gang.object->meta, cache_.recovering());
    gang.summary.ran_its_course = gang.object->status.phase == "Completed";
    gang.tenancy.queue_known = false;
  }

  if (new_pod_sets) cache_.pod_sets().Read(gang);
  // Volcano makes such a group after its pods, so nothing need be held for them.
  if (workload::IsAutomaticGroup(gang.object->meta)) gang.spec.min_resources.clear();
  Amounts min_resources = ledger_.names().Intern(workload::MinimumResources(gang.spec));
  if (is_new || new_pod_sets ||
      (!gang.pod_sets && !SameApartFromGpus(min_resources, gang.min_resources, ledger_.names()))) {
    // A status is believed only at the start, since whoever creates a PodGroup can write its status too.
    const bool admitted =
        is_new ? cache_.recovering() && SaysAdmitted(gang.object->status) : gang.admitted && gang.live > 0;
    Unadmit(gang);
    gang.min_resources = std::move(min_resources);
    if (admitted && (gang.pod_sets || !gang.min_resources.empty())) ledger_.SetAdmitted(gang, true);
  }
  Touch(gang);
}

void GangCache::EraseGroup(const workload::GangKey& key) {
  GangInfo* gang = Find(key);
  if (gang == nullptr || !gang->object) return;
  RefreshMembers(*gang);
  Unadmit(*gang);
  cache_.pod_sets().Forget(*gang);
  gang->backoff = {};

  gang->object.reset();
  gang->spec = {.min_member = 1};
  gang->min_resources.clear();
  gang->persisted = {};
  gang->evictions = {};
  gang->stored = {};
  gang->summary.ran_its_course = false;
  Touch(*gang);
}

Queue& GangCache::QueueOf(const GangInfo& gang, const workload::Membership* member) {
  std::string_view name;
  if (gang.object) name = gang.spec.queue.empty() ? workload::QueueNamedBy(gang.object->meta) : gang.spec.queue;
  const bool volcano = gang.object && !gang.object->foreign();
  if (name.empty() && !volcano && member != nullptr) name = member->queue;
  if (name.empty() && !volcano && member != nullptr)
    name = catalog_.aliases().Resolve(gang.key.ns, member->foreign_queue);
  // The schema fills in "default", so in a PodGroup that is no choice.
  if (name.empty() || (volcano && name == "default")) name = catalog_.QueueOf(gang.key.ns);
  return ledger_.queues().Named(name);
}

void GangCache::MoveToQueue(GangInfo& gang, Queue& queue) {
  RefreshMembers(gang);
  const bool admitted = gang.admitted;
  ledger_.SetWholeUse(gang, {});
  Unadmit(gang);
  gang.queue = &queue;
  if (admitted && cache_.recovering()) ledger_.SetAdmitted(gang, true);
  changes_.NoteQuotaFreed();
}

int32_t GangCache::PriorityOf(const GangInfo& gang) const {
  if (const api::PriorityClass* named = catalog_.FindPriorityClass(gang.spec.priority_class)) return named->value;
  if (gang.spec.priority) return *gang.spec.priority;
  if (!gang.summary.priorities.empty()) return gang.summary.priorities.rbegin()->first;
  if (gang.pod_sets && gang.pod_sets->priority) return *gang.pod_sets->priority;
  return catalog_.DefaultPriority();
}

bool GangCache::ReadSpec(GangInfo& gang, const Pod* member) {
  const auto members = [&] {
    std::vector<const api::Pod*> pods;
    pods.reserve(gang.members.size());
    for (const Pod* pod : gang.members) pods.push_back(&pod->object);
    return pods;
  };
  workload::GangSpec spec =
      workload::SpecOf({.group = gang.object.get(),
                        .spokesman = member != nullptr ? &member->object : nullptr,
                        .membership = member != nullptr ? &member->membership : nullptr,
                        .members = members,
                        .find = [&](std::string_view kind,
                                    std::string_view name) { return catalog_.FindWorkload(kind, gang.key.ns, name); },
                        .ours = [&](const api::Pod& pod) { return catalog_.IsOurs(pod); },
                        .finishing = gang.persisted.finishing});
  if (spec.group.sub_groups != gang.spec.sub_groups) {
    RefreshMembers(gang);
    gang.spec.sub_groups = spec.group.sub_groups;
    if (member != nullptr) return false;
  }
  cache_.pod_sets().Stage(gang, spec);
  // A workload's minimum grows as its pods come. That is not a raised one, below which a gang may go on running.
  const bool adapted = member != nullptr && member->membership.adapter != nullptr;
  if (adapted && !gang.staged() && spec.group.min_member > gang.spec.min_member) gang.persisted.minimum_met = 0;
  if (gang.staged()) spec.group.min_member = gang.spec.min_member;
  spec.group.min_resources = std::move(gang.spec.min_resources);
  gang.spec = std::move(spec.group);
  gang.summary.bad_minimum = std::move(spec.incomplete);
  gang.summary.run_limit = member != nullptr ? member->membership.run_limit : std::nullopt;
  if (gang.object) {
    gang.created = gang.object->meta.created;
  } else {
    // It keeps its place in line while its pods are replaced.
    const Instant created = spec.submitted.value_or((*gang.members.begin())->object.meta.created);
    const bool first = gang.created == Instant() || gang.key.source == workload::GangKey::Source::kLonePod;
    gang.created = first ? created : std::min(gang.created, created);
  }
  return true;
}

void GangCache::ResolveQueue(GangInfo& gang, const Pod* member) {
  Tenancy& tenancy = gang.tenancy;
  Queue& named = QueueOf(gang, member != nullptr ? &member->membership : nullptr);
  const std::string_view revision = SoleRevision(gang);
  const bool rolled_out = !revision.empty() && !tenancy.revision.empty() && revision != tenancy.revision;
  if (!revision.empty()) tenancy.revision = revision;
  // What runs stays charged where it started. Editing an annotation or deleting the PodGroup would else escape a
  // ceiling.
  Queue* queue = &named;
  if (gang.live > 0 && tenancy.queue_known && !rolled_out) queue = gang.queue;
  if (gang.live > 0 && !tenancy.queue_known && !gang.persisted.charged_to.empty()) {
    queue = &ledger_.queues().Named(gang.persisted.charged_to);
  }
  if (gang.running > 0 && tenancy.started_in != queue) {
    // A pod that names its own node must not be charged to a queue that would have refused it.
    const bool welcome = queue->exists && queue->children.empty() && catalog_.ClosedTo(gang.key.ns, *queue) == nullptr;
    if (!welcome && !cache_.adopting()) queue = &ledger_.queues().Named(catalog_.QueueOf(gang.key.ns));
    tenancy.started_in = queue;
  }
  if (gang.live == 0 && !gang.object) tenancy.started_in = nullptr;
  tenancy.most_live = gang.live == 0 ? 0 : std::max(tenancy.most_live, gang.live);
  tenancy.closed_to_it = catalog_.ClosedTo(gang.key.ns, *queue);
  if (!tenancy.queue_known && member != nullptr) NoteUnknownQueue(cache_, catalog_, gang, *member, named);
  tenancy.queue_known = true;
  gang.persisted.charged_to = queue != &named ? queue->name : "";
  if (queue != gang.queue) MoveToQueue(gang, *queue);
}

void GangCache::Resolve(GangInfo& gang) {
  const Pod* member = Spokesman(gang);
  if (member == nullptr && !gang.object) return cache_.pod_sets().Stage(gang, {});
  if (!ReadSpec(gang, member)) return;
  if (gang.pod_sets) {
    cache_.pod_sets().Measure(gang);
  } else if (gang.object && !gang.min_resources.empty() && !ledger_.gpu_keys().empty()) {
    cache_.pod_sets().SetMinResources(gang, MinResourcesOf(cache_, gang.spec));
  }
  gang.FitMinimumToStage();
  if (const int32_t before = std::exchange(gang.priority, PriorityOf(gang)); gang.priority < before && gang.live > 0)
    changes_.NoteEvictable(gang);
  const api::PriorityClass* priority_class = catalog_.FindPriorityClass(gang.spec.priority_class);
  gang.never_preempts = gang.spec.never_preempts || (priority_class != nullptr && priority_class->never_preempts) ||
                        (gang.pod_sets && gang.pod_sets->never_preempts);

  std::string_view user = gang.object ? workload::UserNamedBy(gang.object->meta) : "";
  if (user.empty() && member != nullptr) user = member->membership.user;
  // Finished pods may outlive the PodGroup that named their user.
  if (user.empty() && !gang.object && gang.live == 0 &&
      std::ranges::all_of(gang.members, [](const Pod* pod) { return pod->object.finished(); })) {
    user = gang.user;
  }
  // What runs stays counted to the user that it started under.
  if (gang.live == 0 || gang.user.empty()) gang.user = user.empty() ? gang.key.ns : std::string(user);
  Summary& summary = gang.summary;
  summary.ran_its_course = RanItsCourse(gang);
  if (summary.ran_its_course) Unadmit(gang);
  const bool shielded = summary.pinned > 0 && summary.pinned < gang.spec.min_member;
  if (std::exchange(summary.shielded, shielded) != shielded && member != nullptr) return RefreshMembers(gang);
  ResolveQueue(gang, member);
  // The lifecycle keeps this up, but an engine may be described without ever deciding.
  if (cache_.recovering())
    cache_.pod_sets().Expect(gang, gang.pod_sets && gang.waiting.empty() && gang.needs_admission() &&
                                       !summary.ran_its_course &&
                                       !(gang.object && workload::IsHeld(gang.object->meta)));
}

void GangCache::RefreshPodsOf(std::string_view ns, std::string_view controller) {
  std::vector<Pod*> pods;
  for (auto entry = by_controller_.lower_bound({controller, nullptr});
       entry != by_controller_.end() && entry->first == controller; ++entry) {
    if (entry->second->object.meta.ns == ns) pods.push_back(entry->second);
  }
  // Not in the order of their addresses.
  std::ranges::sort(pods, PodsByName());
  for (Pod* pod : pods) cache_.pods().Refresh(*pod);
}

void GangCache::TouchGangsOf(const api::Meta& workload) {
  for (auto entry = by_controller_.lower_bound({workload.name, nullptr});
       entry != by_controller_.end() && entry->first == workload.name; ++entry) {
    if (entry->second->object.meta.ns == workload.ns) Touch(GangInfo::Of(*entry->second->gang));
  }
  // The group that admits it has no pods yet.
  const std::string name = workload::AutomaticGroupOf({.uid = workload.uid});
  if (GangInfo* gang = Find({.ns = workload.ns, .name = name, .source = workload::GangKey::Source::kPodGroup}))
    Touch(*gang);
}

void GangCache::TouchAll() {
  changes_.cluster = true;
  all_touched_ = true;
}

void GangCache::Touch(GangInfo& gang) {
  if (!std::exchange(gang.touched, true)) touched_.push_back(&gang);
}

const std::vector<GangInfo*>& GangCache::SortTouched() {
  if (!std::ranges::is_sorted(touched_, GangsByKey())) std::ranges::sort(touched_, GangsByKey());
  return touched_;
}

std::vector<GangInfo*> GangCache::TakeTouched() {
  for (GangInfo* gang : SortTouched()) gang->touched = false;
  return std::exchange(touched_, {});
}

void GangCache::ResolveTouched() {
  if (std::exchange(all_touched_, false)) {
    for (auto& [key, gang] : gangs_) Touch(gang);
  }
  for (GangInfo* gang : touched_) Resolve(*gang);
}

void GangCache::TouchDescribed() {
  for (auto& [key, gang] : gangs_) {
    if (gang.pod_sets) Touch(gang);
  }
}

void GangCache::DropNomination(GangInfo& gang) {
  const bool placeholders = gang.nominates_placeholders();
  for (const Unit& unit : std::exchange(gang.nominated, {})) {
    for (Pod* pod : unit) {
      changes_.NoteFreed(pod->assignment->node, 0);
      Withdraw(ledger_, *pod);
      if (!pod->object.spec.volumes.empty()) cache_.pods().NoteVolumesChanged();
      if (!placeholders) cache_.pods().Enlist(*pod);
    }
  }
  if (placeholders) cache_.pod_sets().DismissPlaceholders(gang);
  Touch(gang);
}

void GangCache::CountMember(Pod& pod, int sign) {
  GangInfo& gang = GangInfo::Of(*pod.gang);
  sign > 0 ? void(gang.members.insert(&pod)) : void(gang.members.erase(&pod));
  if (const std::optional<api::Owner>& owner = pod.object.meta.controller) {
    sign > 0 ? void(by_controller_.emplace(owner->name, &pod)) : void(by_controller_.erase({owner->name, &pod}));
  }
  if (const std::string& name = pod.membership.workload; !name.empty()) {
    sign > 0 ? void(by_controller_.emplace(name, &pod)) : void(by_controller_.erase({name, &pod}));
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

void GangCache::Join(Pod& pod) {
  const api::Meta& meta = pod.object.meta;
  pod.membership = catalog_.MembershipOf(pod.object);
  GangInfo& gang = Named(pod.membership.gang);
  if (gang.queue == nullptr) gang.queue = &QueueOf(gang, &pod.membership);
  if (!gang.object && cache_.recovering()) ReadPersisted(gang, Anchor::Kind::kPod, meta, true);
  if (!gang.object && gang.members.empty() && pod.pending() && !pod.seen) cache_.departures().Inherit(gang, pod);
  pod.seen = true;
  pod.gang = &gang;
  pod.position = workload::PositionOf(pod.object, gang.spec);
  CountMember(pod, +1);
}

}  // namespace berth::core
