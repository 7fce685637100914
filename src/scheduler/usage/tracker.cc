#include "scheduler/usage/tracker.h"

#include <algorithm>
#include <utility>

namespace berth::usage {
namespace {

// For each namespace, while they cannot be stored.
constexpr size_t kMostStays = 400'000;
constexpr size_t kLongestModel = 40;
constexpr size_t kLongestJobName = 63;

// A time in an object is in whole seconds, so this process's own is better unless the news is late.
Instant Refined(std::optional<Instant> stamp, Instant now) {
  return stamp && *stamp < now - std::chrono::seconds(2) ? *stamp : now;
}

bool MayHoldGpus(const api::Pod& pod) {
  const auto is_extended = [](const auto& request) { return request.first.contains('/'); };
  return !pod.spec.claims.empty() || std::ranges::any_of(pod.spec.containers, [&](const api::Container& container) {
    return std::ranges::any_of(container.requests, is_extended);
  });
}

Instant StartOf(const api::Pod& pod) {
  if (pod.scheduled && pod.scheduled->status == "True" && pod.scheduled->changed) return *pod.scheduled->changed;
  return pod.started.value_or(pod.meta.created);
}

// When its last container ended, or else when its status was last written.
std::optional<Instant> EndOf(api::Json pod) {
  std::optional<Instant> end;
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const api::Json status : pod["status"][list].Items()) {
      end = std::max(end, status["state"]["terminated"]["finishedAt"].Time());
    }
  }
  const auto has_no_end = [](api::Json status) {
    return status["state"]["terminated"]["finishedAt"].Time() <= Instant();
  };
  const std::vector<api::Json> statuses = pod["status"]["containerStatuses"].Items();
  if (!statuses.empty() && std::ranges::none_of(statuses, has_no_end)) return end;
  end.reset();
  for (const api::Json entry : pod["metadata"]["managedFields"].Items()) {
    if (entry["subresource"].View() == "status") end = std::max(end, entry["time"].Time());
  }
  return end;
}

Outcome OutcomeOf(const api::Pod& pod, api::Json json, bool was_deleted) {
  const bool disrupted = std::ranges::any_of(json["status"]["conditions"].Items(), [](api::Json condition) {
    return condition["type"].View() == "DisruptionTarget" && condition["status"].View() == "True";
  });
  if (was_deleted || disrupted) return Outcome::kStopped;
  return pod.phase == api::Pod::Phase::kSucceeded ? Outcome::kCompleted : Outcome::kFailed;
}

}  // namespace

void Tracker::Put(api::Json json, Instant now) {
  const std::string key = api::KeyOf(json["metadata"]["namespace"].View(), json["metadata"]["name"].View());
  // A list may show a new pod in the place of an old one.
  if (const Pod* old = Find(pods_, key); old != nullptr && old->ref.uid != json["metadata"]["uid"].View()) {
    Erase(api::Ref(old->ref), now);
  }
  const api::Pod* object = json["spec"]["nodeName"].View().empty() ? nullptr : engine_.FindPod(key);
  if (object == nullptr || !MayHoldGpus(*object)) return;

  const auto [entry, is_new] = pods_.try_emplace(key);
  Pod& pod = entry->second;
  if (is_new) {
    pod.ref = object->meta.ref();
    pod.found_ended = object->finished();
    pod.start = pod.found_ended ? StartOf(*object) : Refined(StartOf(*object), now);
  }
  if (pod.end) return;
  if (object->finished()) {
    const std::optional<Instant> end = EndOf(json);
    End(pod, is_new ? std::min(end.value_or(pod.start), now) : Refined(end, now),
        OutcomeOf(*object, json, pod.was_deleted));
  } else if (object->meta.deleted) {
    pod.was_deleted = true;
    terminating_.insert(key);
  }
  // Another scheduler's binding may be seen before the allocation of its claim.
  if ((is_new || (!pod.has_gpus && !pod.end)) && !Ask(pod)) unsettled_.insert(key);
}

void Tracker::Erase(const api::Ref& pod, Instant now) {
  const auto entry = pods_.find(pod.key());
  if (entry == pods_.end()) return;
  End(entry->second, now, Outcome::kStopped);
  unsettled_.erase(entry->first);
  pods_.erase(entry);
}

void Tracker::End(Pod& pod, Instant when, Outcome outcome) {
  if (pod.end) return;
  pod.end = std::max(when, pod.start);
  pod.outcome = outcome;
  terminating_.erase(pod.ref.key());
  Account* account = Find(accounts_, pod.ref.ns);
  if (account == nullptr) return;
  for (const std::string& id : pod.stays) {
    Stay* stay = Find(account->stays, id);
    if (stay == nullptr || stay->end) continue;
    stay->end = std::max(*pod.end, account->horizon + Duration(1));
    stay->outcome = outcome;
    account->changed = true;
  }
}

bool Tracker::Ask(Pod& pod) {
  const std::optional<core::PodUse> use = engine_.UseOf(pod.ref);
  if (!use) return false;
  if (use->lost) {
    pod.found_ended = pod.found_ended || pod.stays.empty();
    End(pod, *use->lost, Outcome::kStopped);
  }
  const bool again = !pod.stays.empty();
  for (const core::PodUse::Part& part : use->parts) {
    Account& account = accounts_[pod.ref.ns];
    const std::string id = StayId(pod.ref.uid, part.claim);
    if (!again && account.stays.size() < kMostStays) {
      pod.stays.push_back(id);
      Stay stay{.job_id = IdOf(use->job),
                .job_name = Bounded(use->job_name, kLongestJobName),
                .group = Bounded(use->group),
                .queue = Bounded(use->queue),
                .user = Bounded(use->user),
                .submitted = use->submitted,
                .start = pod.start,
                .outcome = pod.outcome,
                // Once counting has begun, no earlier scheduler has seen a pod that is new to this one.
                .found_ended = pod.found_ended && account.horizon == Instant()};
      if (pod.end) stay.end = std::max(*pod.end, account.horizon + Duration(1));
      account.stays.emplace(id, std::move(stay));
    }
    Stay* stay = Find(account.stays, id);
    if (stay == nullptr || !stay->gpus.empty() || part.gpus.empty()) continue;
    for (const auto& [model, amount] : part.gpus) stay->gpus[Bounded(model, kLongestModel)] += amount;
    pod.has_gpus = account.changed = true;
  }
  return true;
}

bool Tracker::Settle(size_t most) {
  const size_t before = unsettled_.size();
  for (auto each = unsettled_.begin(); each != unsettled_.end() && most > 0; --most) {
    each = Ask(pods_.at(*each)) ? unsettled_.erase(each) : std::next(each);
  }
  return unsettled_.size() < before;
}

void Tracker::NoteLosses(size_t most) {
  for (; most > 0; --most) {
    const auto next = terminating_.upper_bound(last_terminating_);
    if (next == terminating_.end()) return last_terminating_.clear();
    last_terminating_ = *next;
    Ask(pods_.at(last_terminating_));
  }
}

}  // namespace berth::usage
