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
  if (gang.members.empty() ? !gang.ran_its_course : std::cmp_less(gang.finished, gang.members.size())) return false;
  if (gang.minimum_finished()) return true;
  return !gang.pod_sets && (gang.persisted.finishing || !gang.members.empty());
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
  changes_.released = true;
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
  gang.spec = std::move(spec);
  gang.object = std::make_unique<api::PodGroup>(std::move(object));
  if (gang.queue == nullptr) gang.queue = &QueueOf(gang, nullptr);
  if (is_new) {
    ReadPersisted(gang, gang.NaturalAnchor().kind, gang.object->meta, moment_ == 0);
    gang.ran_its_course = gang.object->status.phase == "Completed";
    gang.queue_known = false;
  }

  if (new_pod_sets) ReadPodSets(gang);
  Amounts min_resources = ledger_.names().Intern(workload::MinimumResources(gang.spec));
  if (is_new || new_pod_sets || (!gang.pod_sets && min_resources != gang.min_resources)) {
    // A status is believed only at the start, since whoever creates a PodGroup can write its status too.
    const bool admitted = is_new ? moment_ == 0 && SaysAdmitted(gang.object->status) : gang.admitted && gang.live > 0;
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
  gang->anchor.reset();
  gang->annotations = {};
  gang->ran_its_course = false;
  Touch(*gang);
}

Queue& Cache::QueueOf(const GangInfo& gang, const workload::Membership* member) {
  std::string_view name;
  if (gang.object) name = gang.spec.queue.empty() ? workload::QueueNamedBy(gang.object->meta) : gang.spec.queue;
  const bool volcano = gang.object && gang.key.source == workload::GangKey::Source::kPodGroup;
  if (name.empty() && !volcano && member != nullptr) name = member->queue;
  // The schema fills in "default", so in a PodGroup that is no choice.
  if (name.empty() || (volcano && name == "default")) {
    const std::string* by_namespace = Find(namespace_queues_, gang.key.ns);
    name = by_namespace != nullptr ? std::string_view(*by_namespace) : "default";
  }
  return ledger_.queues().Named(name);
}

void Cache::MoveToQueue(GangInfo& gang, Queue& queue) {
  RefreshMembers(gang);
  const bool admitted = gang.admitted;
  ledger_.SetWholeUse(gang, {});
  Unadmit(gang);
  gang.queue = &queue;
  if (admitted && moment_ <= 1) ledger_.SetAdmitted(gang, true);
  changes_.released = true;
}

int32_t Cache::PriorityOf(const GangInfo& gang) const {
  if (const api::PriorityClass* named = Find(priority_classes_, gang.spec.priority_class)) return named->value;
  if (!gang.priorities.empty()) return gang.priorities.rbegin()->first;
  if (gang.pod_sets && gang.pod_sets->priority) return *gang.pod_sets->priority;
  for (const auto& [name, each] : priority_classes_) {
    if (each.global_default) return each.value;
  }
  return 0;
}

void Cache::Resolve(GangInfo& gang) {
  const Pod* first = gang.members.empty() ? nullptr : *gang.members.begin();
  if (first == nullptr && !gang.object) return;
  if (gang.pod_sets) Measure(gang);
  gang.priority = PriorityOf(gang);
  const api::PriorityClass* priority_class = Find(priority_classes_, gang.spec.priority_class);
  gang.never_preempts =
      (priority_class != nullptr && priority_class->never_preempts) || (gang.pod_sets && gang.pod_sets->never_preempts);
  if (gang.object) {
    gang.created = gang.object->meta.created;
  } else {
    // It keeps its place in line while its pods are replaced.
    const Instant created = first->object.meta.created;
    gang.created = gang.created == Instant() || gang.key.source == workload::GangKey::Source::kLonePod
                       ? created
                       : std::min(gang.created, created);
    const std::string& text = first->membership.minimum;
    const std::optional<int32_t> minimum = text.empty() ? 1 : workload::ReadInt(text);
    gang.bad_minimum = minimum ? "" : fmt::format("the gang's minimum, \"{}\", is not a whole number", text);
    gang.spec.min_member = std::max(1, minimum.value_or(1));
    const Result<std::optional<api::NetworkTopology>> topology = workload::TopologyNamedBy(first->object.meta);
    gang.bad_topology = topology ? "" : topology.error().message;
    gang.spec.topology = topology.value_or(std::nullopt);
  }
  gang.ran_its_course = RanItsCourse(gang);
  if (gang.ran_its_course) Unadmit(gang);
  const bool shielded = gang.pinned > 0 && gang.pinned < gang.spec.min_member;
  if (std::exchange(gang.shielded, shielded) != shielded && first != nullptr) return RefreshMembers(gang);
  Queue& named = QueueOf(gang, first != nullptr ? &first->membership : nullptr);
  // What runs stays charged where it started. Editing an annotation or deleting the PodGroup would else escape a
  // ceiling.
  Queue* queue = &named;
  if (gang.live > 0 && gang.queue_known) queue = gang.queue;
  if (gang.live > 0 && !gang.queue_known && !gang.persisted.charged_to.empty()) {
    queue = &ledger_.queues().Named(gang.persisted.charged_to);
  }
  gang.queue_known = true;
  gang.persisted.charged_to = queue != &named ? queue->name : "";
  if (queue != gang.queue) MoveToQueue(gang, *queue);
  // The decider keeps this up, but an engine may be described without ever deciding.
  if (moment_ <= 1)
    Expect(gang, gang.pod_sets && gang.waiting.empty() && gang.needs_admission() && !gang.ran_its_course);
}

}  // namespace berth::core
