// Works out each gang's minimum, queue and priority from its PodGroup or its pods.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/gang/persisted_state.h"
#include "model/workload/annotations.h"
#include "model/workload/network_topology.h"
#include "model/workload/requests.h"

namespace berth::core {
namespace {

// As in Volcano, task minimums that add up to more than minMember are not held to.
api::PodGroupSpec InForce(api::PodGroupSpec spec) {
  int64_t by_task = 0;
  for (const auto& [role, least] : spec.min_task_member) by_task += least;
  if (by_task > spec.min_member) spec.min_task_member.clear();
  spec.min_member = std::max(1, spec.min_member);
  return spec;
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

}  // namespace

GangInfo* Cache::FindGang(const workload::GangKey& key) { return Find(gangs_, key); }

GangInfo& Cache::GangNamed(const workload::GangKey& key) {
  const auto [entry, added] = gangs_.try_emplace(key);
  if (added) entry->second.key = key;
  return entry->second;
}

void Cache::Dismiss(const GangInfo& gang) { gangs_.erase(workload::GangKey(gang.key)); }

void Cache::RefreshMembers(GangInfo& gang) {
  StandDown(gang);
  for (Pod* pod : std::vector(gang.members.begin(), gang.members.end())) Refresh(*pod);
}

void Cache::Unadmit(GangInfo& gang) {
  if (!gang.admitted) return;
  StandDown(gang);
  ledger_.SetAdmitted(gang, false);
  Touch(gang);
  changes_.NoteQuotaFreed();
}

void Cache::PutGroup(workload::GangKey::Source source, api::PodGroup object) {
  GangInfo& gang = GangNamed({.ns = object.meta.ns, .name = object.meta.name, .source = source});
  if (gang.object && gang.object->meta.uid != object.meta.uid) EraseGroup(source, object.meta);
  const bool is_new = !gang.object;
  changes_.demand = changes_.demand || is_new;
  const bool new_pod_sets = PodSetsDiffer(gang, object);
  if (new_pod_sets) ForgetPodSets(gang);
  api::PodGroupSpec spec = InForce(object.spec);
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
    ReadPersisted(gang, gang.NaturalAnchor().kind, gang.object->meta, recovering_);
    gang.summary.ran_its_course = gang.object->status.phase == "Completed";
    gang.tenancy.queue_known = false;
  }

  if (new_pod_sets) ReadPodSets(gang);
  // Volcano makes such a group after its pods, so nothing need be held for them.
  if (workload::IsAutomaticGroup(gang.object->meta)) gang.spec.min_resources.clear();
  Amounts min_resources = ledger_.names().Intern(workload::MinimumResources(gang.spec));
  if (is_new || new_pod_sets || (!gang.pod_sets && min_resources != gang.min_resources)) {
    // A status is believed only at the start, since whoever creates a PodGroup can write its status too.
    const bool admitted = is_new ? recovering_ && SaysAdmitted(gang.object->status) : gang.admitted && gang.live > 0;
    Unadmit(gang);
    gang.min_resources = std::move(min_resources);
    if (admitted && (gang.pod_sets || !gang.min_resources.empty())) ledger_.SetAdmitted(gang, true);
  }
  Touch(gang);
}

void Cache::EraseGroup(workload::GangKey::Source source, const api::Meta& meta) {
  GangInfo* gang = FindGang({.ns = meta.ns, .name = meta.name, .source = source});
  if (gang == nullptr || !gang->object) return;
  RefreshMembers(*gang);
  Unadmit(*gang);
  ForgetPodSets(*gang);
  gang->backoff = {};

  gang->object.reset();
  gang->spec = {.min_member = 1};
  gang->min_resources.clear();
  gang->persisted = {};
  gang->stored = {};
  gang->summary.ran_its_course = false;
  Touch(*gang);
}

Queue& Cache::QueueOf(const GangInfo& gang, const workload::Membership* member) {
  std::string_view name;
  if (gang.object) name = gang.spec.queue.empty() ? workload::QueueNamedBy(gang.object->meta) : gang.spec.queue;
  const bool volcano = gang.object && gang.key.source == workload::GangKey::Source::kPodGroup;
  if (name.empty() && !volcano && member != nullptr) name = member->queue;
  // The schema fills in "default", so in a PodGroup that is no choice.
  if (name.empty() || (volcano && name == "default")) name = catalog_.QueueOf(gang.key.ns);
  return ledger_.queues().Named(name);
}

void Cache::MoveToQueue(GangInfo& gang, Queue& queue) {
  RefreshMembers(gang);
  const bool admitted = gang.admitted;
  ledger_.SetWholeUse(gang, {});
  Unadmit(gang);
  gang.queue = &queue;
  if (admitted && recovering_) ledger_.SetAdmitted(gang, true);
  changes_.NoteQuotaFreed();
}

int32_t Cache::PriorityOf(const GangInfo& gang) const {
  if (const api::PriorityClass* named = catalog_.FindPriorityClass(gang.spec.priority_class)) return named->value;
  if (!gang.summary.priorities.empty()) return gang.summary.priorities.rbegin()->first;
  if (gang.pod_sets && gang.pod_sets->priority) return *gang.pod_sets->priority;
  return catalog_.DefaultPriority();
}

void Cache::ReadSpecFromPods(GangInfo& gang, const Pod& member) {
  // It keeps its place in line while its pods are replaced.
  const Instant created = (*gang.members.begin())->object.meta.created;
  const bool first = gang.created == Instant() || gang.key.source == workload::GangKey::Source::kLonePod;
  gang.created = first ? created : std::min(gang.created, created);
  const std::string& text = member.membership.minimum;
  const std::optional<int32_t> minimum = text.empty() ? 1 : workload::ReadInt(text);
  gang.summary.bad_minimum = minimum ? "" : fmt::format("the gang's minimum, \"{}\", is not a whole number", text);
  gang.spec.min_member = std::max(1, minimum.value_or(1));
  const Result<std::optional<api::NetworkTopology>> topology =
      catalog_.IsOurs(member.object) ? workload::TopologyNamedBy(member.object.meta) : std::nullopt;
  gang.summary.bad_topology = topology ? "" : topology.error().message;
  gang.spec.topology = topology.value_or(std::nullopt);
}

void Cache::ResolveQueue(GangInfo& gang, const Pod* member) {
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
  if (gang.live > 0 && tenancy.started_in != queue) {
    // A pod that names its own node must not be charged to a queue that would have refused it.
    const bool welcome = queue->exists && queue->children.empty() && catalog_.ClosedTo(gang.key.ns, *queue) == nullptr;
    if (!welcome && !adopting_) queue = &ledger_.queues().Named(catalog_.QueueOf(gang.key.ns));
    tenancy.started_in = queue;
  }
  if (gang.live == 0 && !gang.object) tenancy.started_in = nullptr;
  tenancy.most_live = gang.live == 0 ? 0 : std::max(tenancy.most_live, gang.live);
  tenancy.closed_to_it = catalog_.ClosedTo(gang.key.ns, *queue);
  tenancy.queue_known = true;
  gang.persisted.charged_to = queue != &named ? queue->name : "";
  if (queue != gang.queue) MoveToQueue(gang, *queue);
}

void Cache::Resolve(GangInfo& gang) {
  const Pod* member = Spokesman(gang);
  if (member == nullptr && !gang.object) return;
  if (gang.pod_sets) Measure(gang);
  if (const int32_t before = std::exchange(gang.priority, PriorityOf(gang)); gang.priority < before && gang.live > 0)
    changes_.NoteEvictable(gang);
  const api::PriorityClass* priority_class = catalog_.FindPriorityClass(gang.spec.priority_class);
  gang.never_preempts =
      (priority_class != nullptr && priority_class->never_preempts) || (gang.pod_sets && gang.pod_sets->never_preempts);
  gang.object ? void(gang.created = gang.object->meta.created) : ReadSpecFromPods(gang, *member);
  Summary& summary = gang.summary;
  summary.ran_its_course = RanItsCourse(gang);
  if (summary.ran_its_course) Unadmit(gang);
  const bool shielded = summary.pinned > 0 && summary.pinned < gang.spec.min_member;
  if (std::exchange(summary.shielded, shielded) != shielded && member != nullptr) return RefreshMembers(gang);
  ResolveQueue(gang, member);
  // The lifecycle keeps this up, but an engine may be described without ever deciding.
  if (recovering_)
    Expect(gang, gang.pod_sets && gang.waiting.empty() && gang.needs_admission() && !summary.ran_its_course);
}

}  // namespace berth::core
