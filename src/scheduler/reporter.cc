#include "scheduler/reporter.h"

#include <fmt/format.h>

#include "base/log.h"
#include "model/workload/privacy.h"
#include "scheduler/rival.h"

namespace berth::scheduler {
namespace {

constexpr std::string_view kGroupNameAnnotation = "scheduling.k8s.io/group-name";
// On a PodGroup whose pods one of berth's controllers holds back until it is admitted.
constexpr std::string_view kSchedulerNameAnnotation = "berth.dev/scheduler-name";
constexpr Duration kPauseAfterRefusal = std::chrono::seconds(30);

// Groups of different APIs may share a name.
std::string Versioned(std::string key, std::string_view api_version) {
  return api_version.empty() ? std::move(key) : fmt::format("{} of {}", key, api_version);
}

template <typename T>
const T* FindSame(const StringTable<T>& objects, const api::Ref& ref, std::string_view api_version = {}) {
  const T* object = Find(objects, Versioned(ref.key(), api_version));
  return object != nullptr && object->meta.uid == ref.uid ? object : nullptr;
}

}  // namespace

void Reporter::Put(const api::Object& object) {
  if (const auto* pod = std::get_if<api::Pod>(&object)) {
    const Key key{.topic = Topic::kPod, .object = pod->meta.key()};
    const std::string* name = Find(pod->meta.annotations, kGroupNameAnnotation);
    const bool member = name != nullptr && pod->spec.scheduler_name != kVolcanoName;
    TrackMember(key.object, member ? api::KeyOf(pod->meta.ns, *name) : "");
    if (!pod->spec.node_name.empty()) entries_.erase(key);
    Review(key);
  } else if (const auto* group = std::get_if<api::PodGroup>(&object)) {
    const std::string key = Versioned(group->meta.key(), group->api_version);
    groups_[key] = *group;
    Review({.topic = Topic::kPodGroup, .object = key});
  } else if (const auto* queue = std::get_if<api::Queue>(&object)) {
    queues_[queue->meta.name] = *queue;
    Review({.topic = Topic::kQueue, .object = queue->meta.name});
    Review({.topic = Topic::kQueueProblem, .object = queue->meta.name});
    Review({.topic = Topic::kQueueWarning, .object = queue->meta.name});
  } else if (const auto* hypernode = std::get_if<api::HyperNode>(&object)) {
    hypernodes_[hypernode->meta.name] = {.meta = hypernode->meta, .status = hypernode->status};
    Review({.topic = Topic::kHyperNode, .object = hypernode->meta.name});
  } else if (const auto* reservation = std::get_if<api::Reservation>(&object)) {
    reservations_[reservation->meta.name] = *reservation;
    Review({.topic = Topic::kReservation, .object = reservation->meta.name});
  }
}

void Reporter::Erase(const api::Object& object) {
  const auto* group = std::get_if<api::PodGroup>(&object);
  const std::string key = Versioned(api::MetaOf(object).key(), group != nullptr ? group->api_version : "");
  const auto drop = [&](Topic topic) { entries_.erase({.topic = topic, .object = key}); };
  if (std::holds_alternative<api::Pod>(object)) {
    TrackMember(key, "");
    drop(Topic::kPod);
  } else if (group != nullptr) {
    groups_.erase(key);
    drop(Topic::kPodGroup);

  } else if (std::holds_alternative<api::Queue>(object)) {
    queues_.erase(key);
    drop(Topic::kQueue);
    drop(Topic::kQueueProblem);
    drop(Topic::kQueueWarning);
  } else if (std::holds_alternative<api::HyperNode>(object)) {
    hypernodes_.erase(key);
    drop(Topic::kHyperNode);
  } else if (std::holds_alternative<api::Reservation>(object)) {
    reservations_.erase(key);
    drop(Topic::kReservation);
  }
}

void Reporter::TrackMember(const std::string& pod, const std::string& group) {
  if (const std::string* old = Find(group_of_, pod)) {
    if (*old == group) return;
    if (--members_[*old] == 0) members_.erase(*old);
    group_of_.erase(pod);
  }
  if (group.empty()) return;
  group_of_[pod] = group;
  if (++members_[group] == 1 && yielding_) Review({.topic = Topic::kPodGroup, .object = group});
}

void Reporter::Add(core::Report report) {
  for (core::GroupReport& each : report.groups) {
    const api::Ref& ref = each.group.ref;
    if (FindSame(groups_, ref, each.group.api_version) == nullptr) continue;
    for (api::Condition& told : each.status.conditions) told.message = workload::ForNamespace(told.message, ref.ns);
    Want(Topic::kPodGroup, ref, std::move(each.status), each.group.api_version);
  }
  for (core::QueueReport& each : report.queues) {
    if (FindSame(queues_, each.queue) == nullptr) continue;
    Want(Topic::kQueue, each.queue, std::move(each.status));
    Want(Topic::kQueueProblem, each.queue, std::move(each.problem));
    Want(Topic::kQueueWarning, each.queue, std::move(each.warning));
  }
  for (core::HyperNodeReport& each : report.hypernodes) {
    if (FindSame(hypernodes_, each.hypernode) != nullptr)
      Want(Topic::kHyperNode, each.hypernode, std::move(each.status));
  }
  for (core::ReservationReport& each : report.reservations) {
    if (FindSame(reservations_, each.reservation) != nullptr)
      Want(Topic::kReservation, each.reservation, std::move(each.status));
  }
  for (core::PodWait& wait : report.waits) {
    if (context_.editor.Find<api::Pod>(wait.pod) == nullptr) continue;
    Want(
        Topic::kPod, wait.pod,
        api::Condition{.reason = std::move(wait.reason), .message = workload::ForNamespace(wait.message, wait.pod.ns)});
  }
}

void Reporter::Forget(const api::Ref& pod) { entries_.erase({.topic = Topic::kPod, .object = pod.key()}); }

void Reporter::YieldToVolcano(bool yield) {
  if (std::exchange(yielding_, yield) == yield) return;
  for (const auto& [key, entry] : entries_) Review(key);
}

void Reporter::ReviewAllButPods() {
  for (auto each = entries_.begin(); each != entries_.end() && each->first.topic != Topic::kPod; ++each)
    Review(each->first);
}

Kind Reporter::KindOfKey(const Key& key) const {
  if (key.topic == Topic::kPodGroup) return KindOfGroup(groups_.at(key.object).api_version);
  if (key.topic == Topic::kHyperNode) return Kind::kHyperNode;
  if (key.topic == Topic::kReservation) return Kind::kReservation;
  return key.topic == Topic::kPod ? Kind::kPod : Kind::kQueue;
}

void Reporter::Want(Topic topic, const api::Ref& ref, Wanted wanted, std::string_view api_version) {
  const Key key{.topic = topic, .object = Versioned(ref.key(), api_version)};
  Entry& entry = entries_[key];
  if (entry.ref == ref && entry.wanted == wanted) return;
  entry.ref = ref;
  entry.wanted = std::move(wanted);
  entry.news = true;
  Review(key);
}

void Reporter::Review(const Key& key) {
  Entry* entry = Find(entries_, key);
  if (entry == nullptr) return;
  if (entry->writing) {
    entry->stale = true;
    return;
  }
  const bool queued = std::exchange(entry->queued, true);
  if (IsAdmission(key, *entry)) {
    due_admissions_.Push(live::NamespaceInKey(key.object), key);
  } else if (!queued) {
    due_.Push(live::NamespaceInKey(key.object), key, key.topic == Topic::kPod);
  } else {
    return;
  }
  WriteDueSoon();
}

// From the loop, by when the engine has the object too.
void Reporter::WriteDueSoon() {
  starting_ = context_.loop.Post([this] {
    WriteDue(Lane::kUrgent);
    WriteDue(Lane::kBackground);
  });
}

bool Reporter::IsAdmission(const Key& key, const Entry& entry) const {
  if (key.topic != Topic::kPodGroup || std::get<api::PodGroupStatus>(entry.wanted).phase != "Inqueue") return false;
  const api::PodGroup& group = groups_.at(key.object);
  return (group.status.phase.empty() || group.status.phase == "Pending") &&
         group.meta.annotations.contains(kSchedulerNameAnnotation);
}

bool Reporter::IsVolcanos(const api::PodGroup& group) const {
  const std::string* scheduler = Find(group.meta.annotations, kSchedulerNameAnnotation);
  return !group.foreign() && !members_.contains(group.meta.key()) &&
         (scheduler == nullptr || !context_.AnswersTo(*scheduler));
}

void Reporter::WriteDue(Lane lane) {
  while (!stopped_) {
    auto turn = DueIn(lane).Pop(WriteQueue::kBackgroundSlots);
    if (!turn) return;
    if (std::optional<StatusChange> change = TakeChange(turn->item)) {
      writers_.Start(WriteOne(lane, std::move(turn->item), *std::move(change)));
    } else {
      DueIn(lane).Done(turn->flow);
    }
  }
}

std::optional<StatusChange> Reporter::TakeChange(const Key& key) {
  Entry* entry = Find(entries_, key);
  if (entry == nullptr || !std::exchange(entry->queued, false)) return std::nullopt;
  std::optional<StatusChange> change = ChangeFor(key, *entry);
  if (change && MustPause(key, *entry, *change)) return std::nullopt;
  return change;
}

Task<> Reporter::WriteOne(Lane lane, Key key, StatusChange change) {
  Entry& entry = entries_.at(key);
  const Kind kind = KindOfKey(key);
  if (kind != Kind::kPod && !context_.sources.HasStatusSubresource(kind)) change.write.subresource = {};
  kube::Request request = change.write.To(context_.sources.ResourceOf(kind), entry.ref);
  entry.writing = true;
  const bool news = std::exchange(entry.news, change.preliminary);
  const kube::Reply reply = co_await context_.writes.Deliver(lane, std::move(request));
  if (reply.ok() && change.event) context_.events.Add(*std::move(change.event));
  Settle(key, reply, news);
  DueIn(lane).Done(live::NamespaceInKey(key.object));
  WriteDueSoon();
}

std::optional<StatusChange> Reporter::ChangeFor(const Key& key, const Entry& entry) const {
  const Instant now = context_.loop.Now();
  if (const auto* wait = std::get_if<api::Condition>(&entry.wanted)) {
    const auto* pod = context_.editor.Find<api::Pod>(entry.ref);
    if (pod == nullptr || !pod->spec.node_name.empty() || pod->finished() ||
        !context_.AnswersTo(pod->spec.scheduler_name)) {
      return std::nullopt;
    }
    return ChangeOf(*pod, *wait, now);
  }
  if (const auto* status = std::get_if<api::PodGroupStatus>(&entry.wanted)) {
    if (yielding_ && IsVolcanos(groups_.at(key.object))) return std::nullopt;
    return ChangeOf(groups_.at(key.object), *status, now);
  }
  if (const auto* status = std::get_if<api::ReservationStatus>(&entry.wanted))
    return ChangeOf(reservations_.at(key.object), *status, now);
  if (yielding_) return std::nullopt;
  if (const auto* status = std::get_if<api::HyperNodeStatus>(&entry.wanted)) {
    return ChangeOf(hypernodes_.at(key.object), *status, now);
  }
  if (const auto* status = std::get_if<api::QueueStatus>(&entry.wanted))
    return ChangeOf(queues_.at(key.object), *status);
  if (key.topic == Topic::kQueueWarning)
    return WarningChangeOf(queues_.at(key.object), std::get<std::string>(entry.wanted));
  return ProblemChangeOf(queues_.at(key.object), std::get<std::string>(entry.wanted));
}

bool Reporter::MustPause(const Key& key, Entry& entry, const StatusChange& change) {
  if (!entry.written) return false;
  const Duration left =
      *entry.written + (entry.news && !change.message_only ? kPause : kLongPause) - context_.loop.Elapsed();
  if (left <= Duration::zero()) return false;
  entry.pause = context_.loop.After(left, [this, key] { Review(key); });
  return true;
}

void Reporter::Settle(const Key& key, const kube::Reply& reply, bool was_news) {
  Entry* entry = Find(entries_, key);
  if (entry == nullptr) return;
  entry->writing = false;
  if (reply.ok()) {
    entry->written = context_.loop.Elapsed();
  } else {
    entry->news = entry->news || was_news;
  }
  const bool stale = std::exchange(entry->stale, false);
  // After 404 or 409, the watch brings what has changed.
  if (reply.ok() || reply.code == 404 || reply.code == 409) {
    if (stale) Review(key);
    return;
  }
  LogWarning(fmt::format("could not write the status of {} {}: {}", context_.sources.TypeOf(KindOfKey(key)).kind,
                         key.object, reply.Describe()));
  entry->pause = context_.loop.After(kPauseAfterRefusal, [this, key] { Review(key); });
}

}  // namespace berth::scheduler
