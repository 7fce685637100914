#include <fmt/ranges.h>

#include <algorithm>

#include "sim/invariants.h"

namespace berth::sim {
namespace {

// Pods that ask for the same, and start together.
struct Gang {
  std::string work;
  std::string queue;
  Census::Ask ask;
  int minimum = 1;
  int live = 0;
  // By their phase, which a pod that is lost with its node keeps.
  int running = 0;
  int succeeded = 0;
  // Pods without a node, and those that its Job will make once it is admitted.
  int waiting = 0;
  // Its PodGroup's minResources, less what its pods use.
  Amounts unused_minimum{};
  bool admitted = false;
  // One of its pods may not be evicted, so it starts only within its queue's share and is never released.
  bool pinned = false;

  [[nodiscard]] int needed() const { return std::max(1, minimum - live - succeeded); }
};

// What could still be given out.
struct Room {
  StringMap<Amounts> on_node;
  StringMap<Amounts> in_queue;
  Amounts in_cluster{};
};

const Json* GroupOwnedBy(const fake::Store& store, const Json& job) {
  for (const std::string& key : store.Keys("podgroups")) {
    if (OwnerOf(store.Get(key)) == fake::UidOf(job)) return &store.Get(key);
  }
  return nullptr;
}

bool IsAdmitted(const Json& group) {
  const std::string_view phase = TextIn(At(group, "status", "phase"));
  return phase == "Inqueue" || phase == "Running" || phase == "Unknown";
}

// The template of the pods that the group's Job has yet to make. Null if it has made them, or there is no Job.
const Json* UnmadePods(const fake::Store& store, const Json& group) {
  if (OwnerOf(group).empty() || IsAdmitted(group)) return nullptr;
  const std::string name(TextIn(At(At(group, "metadata", "ownerReferences").front(), "name")));
  if (const Json* job = store.Find("jobs/" + name)) return &At(At(*job, "spec", "tasks").front(), "template");
  const Json* job = store.Find("batchjobs/" + name);
  return job != nullptr && At(*job, "spec", "suspend").get<bool>() ? &At(*job, "spec", "template") : nullptr;
}

StringMap<Gang> GangsIn(const Scene& scene) {
  StringMap<Gang> gangs;
  for (const auto& [name, pod] : scene.census.pods) {
    Gang& gang = gangs[pod.gang];
    gang.work = pod.work;
    gang.queue = pod.queue;
    if (!pod.ended()) gang.ask = pod.ask;
    const std::string_view minimum =
        TextIn(At(scene.store.Get("pods/" + name), "metadata", "annotations", "berth.dev/min-member"));
    if (!minimum.empty()) gang.minimum = minimum.front() - '0';
    gang.pinned = gang.pinned || (pod.pinned && !pod.ended());
    gang.live += static_cast<int>(pod.holds_room() && !pod.deleted);
    gang.running += static_cast<int>(pod.phase == "Running");
    gang.waiting += static_cast<int>(pod.node.empty());
    gang.succeeded += static_cast<int>(pod.phase == "Succeeded");
  }
  for (const std::string& key : scene.store.Keys("podgroups")) {
    const Json& group = scene.store.Get(key);
    Gang& gang = gangs[std::string(fake::NameIn(key))];
    gang.queue = TextIn(At(group, "spec", "queue"));
    gang.minimum = IntIn(At(group, "spec", "minMember"));
    gang.admitted = IsAdmitted(group);
    if (const Json* pod = UnmadePods(scene.store, group); pod != nullptr && gang.waiting == 0) {
      gang.ask = Census::Ask::Of(At(*pod, "spec"));
      gang.pinned = Census::IsPinned(*pod);
      gang.waiting = std::max(0, gang.minimum - gang.live - gang.succeeded);
    }
    gang.unused_minimum = AmountsIn(At(group, "spec", "minResources"));
    AddTo(gang.unused_minimum, gang.ask.amounts, -gang.live);
    for (int& each : gang.unused_minimum) each = std::max(each, 0);
  }
  return gangs;
}

Room RoomBeside(const Census& census, const Census::Use& use) {
  Room room;
  for (const auto& [name, node] : census.nodes) {
    if (!node.exists || node.cordoned || node.silent) continue;
    Amounts& free = room.on_node[name] = node.offers;
    if (const Amounts* used = Find(use.by_node, name)) {
      AddTo(free, *used, -1);
      // A device that has vanished from under its claim takes up no other's place.
      free[kDevices] = static_cast<int>(std::ranges::count_if(node.devices, [&](const std::string& device) {
        return std::ranges::none_of(census.claims,
                                    [&](auto& claim) { return std::ranges::count(claim.second.devices, device); });
      }));
    }
    for (int& each : free) each = std::max(each, 0);
    AddTo(room.in_cluster, free);
  }
  for (const auto& [name, queue] : census.queues) {
    room.in_queue[name] = queue.ceiling;
    if (const Amounts* used = Find(use.by_queue, name)) AddTo(room.in_queue[name], *used, -1);
  }
  return room;
}

int TimesWithin(const Amounts& ask, const Amounts& room) {
  int times = INT16_MAX;
  for (size_t i = 0; i < ask.size(); ++i) {
    if (ask[i] > 0) times = std::min(times, room[i] / ask[i]);
  }
  return times;
}

bool Fits(const Census& census, const Gang& gang, const Room& room) {
  const Census::Claim* shared = Find(census.claims, gang.ask.shared_claim);
  if (!gang.ask.shared_claim.empty() && (shared == nullptr || shared->deleted)) return false;
  Amounts total{};
  AddTo(total, gang.ask.amounts, gang.needed());
  if (shared != nullptr && shared->devices.empty()) total[kDevices] = shared->count;

  int places = 0;
  for (const auto& [name, free] : room.on_node) {
    if (shared == nullptr) {
      places += TimesWithin(gang.ask.amounts, free);
    } else if ((shared->node.empty() || shared->node == name) && TimesWithin(total, free) > 0) {
      places = gang.needed();
    }
  }
  for (size_t i = 0; i < total.size() && !gang.admitted; ++i) total[i] = std::max(total[i], gang.unused_minimum[i]);
  return places >= gang.needed() && TimesWithin(total, room.in_cluster) > 0 &&
         std::ranges::all_of(census.Lineage(gang.queue),
                             [&](const std::string& queue) { return TimesWithin(total, room.in_queue.at(queue)) > 0; });
}

Room LessWhatOthersWerePromised(const Census& census, Room room, const StringMap<Gang>& gangs, const Gang& gang) {
  for (const auto& [name, other] : gangs) {
    if (&other == &gang || !other.admitted) continue;
    AddTo(room.in_cluster, other.unused_minimum, -1);
    for (const std::string& queue : census.Lineage(other.queue)) AddTo(room.in_queue[queue], other.unused_minimum, -1);
  }
  return room;
}

// A gang that fits may wait only for one that does not, and for which room is being kept as it frees up. Under strict
// reclaim it may wait for any that runs or cannot start.
Verdict CheckWaiting(const Census& census, const StringMap<Gang>& gangs, bool strict) {
  const Room free = RoomBeside(census, census.InUse());
  const Room empty = RoomBeside(census, {});
  Verdict verdict;
  for (const auto& [name, gang] : gangs) {
    if (strict && (gang.live > 0 || (gang.waiting > 0 && gang.waiting < gang.needed()))) return std::nullopt;
    // Room is kept for the minResources of a group that has no pods yet, whatever those will ask for.
    if (gang.waiting < gang.needed() && !gang.admitted && gang.live + gang.succeeded == 0 &&
        gang.unused_minimum != Amounts())
      return std::nullopt;
    if (gang.waiting < gang.needed() || gang.queue == kRivalQueue) continue;
    if (!gang.pinned && Fits(census, gang, LessWhatOthersWerePromised(census, free, gangs, gang))) {
      verdict = {kAllThatFitsRuns, fmt::format("gang {} waits with {} pods of {}, beside {}", name, gang.needed(),
                                               gang.ask.amounts, free.on_node)};
    } else if (strict || (gang.live + gang.succeeded < gang.minimum && Fits(census, gang, empty))) {
      return std::nullopt;
    }
  }
  return verdict;
}

Verdict CheckGangs(const Scene& scene, const StringMap<Gang>& gangs) {
  for (const auto& [name, gang] : gangs) {
    if (gang.live == 0 || gang.live + gang.succeeded >= gang.minimum) continue;
    // Raising a minimum stops nothing that runs.
    const Census::Group* group = Find(scene.census.groups, name);
    if (group != nullptr && group->raised_from > 0 && gang.live + gang.succeeded >= group->raised_from) continue;
    // A budget may forbid its release, and a gang that is finishing is left to finish.
    const bool finishing = scene.census.finishing.contains(name) && gang.waiting == 0;
    if (finishing || gang.pinned || scene.store.Find("poddisruptionbudgets/" + gang.work) != nullptr) continue;
    return {{kNoGangStaysPartial, fmt::format("gang {} runs {} pods of {}", name, gang.live, gang.minimum)}};
  }
  return std::nullopt;
}

Verdict CheckClaims(const Census& census) {
  for (const auto& [name, claim] : census.claims) {
    const auto runs = [&](const std::string& uid) {
      const Census::Pod* pod = census.PodWithUid(uid);
      return pod != nullptr && pod->holds_room();
    };
    if (!claim.devices.empty() && std::ranges::none_of(claim.users, runs)) {
      return {{kNoClaimLeaks, fmt::format("claim {} holds {} for {}", name, claim.devices, claim.users)}};
    }
    const Census::Pod* owner = census.PodWithUid(claim.owner);
    if (claim.devices.empty() && owner != nullptr && owner->ask.claim_template.empty()) {
      return {{kNoClaimLeaks, fmt::format("claim {} is left from an attempt to start its pod", name)}};
    }
  }
  return std::nullopt;
}

// What is amiss with a Volcano Job. Empty if nothing is.
std::string FlawInJob(const Scene& scene, const Json& job) {
  const Json& status = At(job, "status");
  const std::string_view phase = TextIn(At(status, "state", "phase"));
  const Json* group = GroupOwnedBy(scene.store, job);
  int pending = 0;
  int running = 0;
  for (const auto& [name, pod] : scene.census.pods) {
    if (pod.owner != fake::UidOf(job) || pod.ended()) continue;
    if (pod.deleted) return fmt::format("its pod {} stays terminating", name);
    ++(pod.phase == "Running" ? running : pending);
  }
  if (phase == "Completed" || phase == "Failed" || phase == "Aborted" || phase == "Terminated") {
    // An aborted Job keeps an empty one, for its place in line.
    const bool keeps = group != nullptr && (phase != "Aborted" || !At(*group, "spec", "minResources").is_null());
    return keeps || pending + running > 0 ? "it has ended, and still has pods or its PodGroup" : "";
  }
  if (phase != "Pending" && phase != "Running") return fmt::format("its phase stays \"{}\"", phase);
  if (group == nullptr) return "it has no PodGroup";
  if (IntIn(At(status, "pending")) != pending || IntIn(At(status, "running")) != running) {
    return fmt::format("its status does not say that {} pods are pending and {} run", pending, running);
  }
  const int replicas = IntIn(At(At(job, "spec", "tasks").front(), "replicas"));
  const int unfinished = replicas - IntIn(At(status, "succeeded")) - IntIn(At(status, "failed"));
  if (unfinished <= 0) return "all its pods have ended, and it has not";
  const bool complete = IsAdmitted(*group) ? pending + running == unfinished : pending + running <= unfinished;
  return complete ? "" : fmt::format("it has {} pods for {} unfinished replicas", pending + running, unfinished);
}

Verdict CheckJobs(const Scene& scene) {
  const fake::Store& store = scene.store;
  for (const std::string& key : store.Keys("jobs")) {
    const std::string flaw = FlawInJob(scene, store.Get(key));
    if (!flaw.empty()) return {{kJobsMoveOn, fmt::format("{}: {}", key, flaw)}};
  }
  for (const std::string& key : store.Keys("batchjobs")) {
    const Json& job = store.Get(key);
    const Json* group = GroupOwnedBy(store, job);
    const bool complete = !At(job, "status", "conditions").empty();
    if (complete != (group == nullptr))
      return {{kJobsMoveOn, key + (complete ? " keeps its PodGroup" : " has no PodGroup")}};
    if (group != nullptr && IsAdmitted(*group) && At(job, "spec", "suspend").get<bool>()) {
      return {{kJobsMoveOn, key + " is admitted, and stays suspended"}};
    }
  }
  if (const auto commands = store.Keys("commands"); !commands.empty())
    return {{kJobsMoveOn, commands.front() + " stays"}};
  return std::nullopt;
}

Verdict CheckStatus(const Scene& scene, const StringMap<Gang>& gangs) {
  for (const auto& [name, pod] : scene.census.pods) {
    if (pod.node.empty() && pod.why.empty())
      return {{kStatusIsTrue, fmt::format("pod {} does not say why it waits", name)}};
  }
  for (const std::string& key : scene.store.Keys("podgroups")) {
    const int live = gangs.at(std::string(fake::NameIn(key))).running;
    const int shown = IntIn(At(scene.store.Get(key), "status", "running"));
    if (shown != live) return {{kStatusIsTrue, fmt::format("{} says that {} pods run, and {} do", key, shown, live)}};
  }
  return std::nullopt;
}

}  // namespace

Verdict CheckAtRest(const Scene& scene, const Plan& plan) {
  const StringMap<Gang> gangs = GangsIn(scene);
  Verdict verdict = CheckClaims(scene.census);
  if (!verdict) verdict = CheckJobs(scene);
  if (!verdict) verdict = CheckGangs(scene, gangs);
  if (!verdict) verdict = CheckWaiting(scene.census, gangs, plan.config.reclaim == core::Policy::Reclaim::kStrict);
  if (!verdict) verdict = CheckStatus(scene, gangs);
  return verdict;
}

}  // namespace berth::sim
