#include <fmt/ranges.h>

#include <algorithm>

#include "sim/invariants.h"

namespace berth::sim {
namespace {

Verdict CheckDevices(const Census& census) {
  std::map<std::string_view, std::string_view> holders;
  for (const auto& [name, claim] : census.claims) {
    for (const std::string& device : claim.devices) {
      const auto [holder, added] = holders.emplace(device, name);
      if (!added)
        return {{kNoDeviceIsHeldTwice, fmt::format("{} is in claims {} and {}", device, holder->second, name)}};
    }
  }
  for (const auto& [name, pod] : census.pods) {
    if (!pod.holds_room() || !pod.needs_claim()) continue;
    const Census::Claim* claim = Find(census.claims, pod.claim);
    if (claim == nullptr || claim->node != pod.node || std::ranges::count(claim->users, pod.uid) == 0) {
      return {{kBoundPodsHaveTheirClaims,
               fmt::format("pod {} is on {}, where claim \"{}\" is not reserved for it", name, pod.node, pod.claim)}};
    }
  }
  return std::nullopt;
}

bool Exceeds(const Amounts& use, const Amounts& bound) {
  return !std::ranges::equal(use, bound, std::ranges::less_equal());
}

Verdict CheckRoom(const Census& census) {
  const Census::Use use = census.InUse();
  for (const auto& [name, used] : use.by_node) {
    const Amounts& most = census.nodes.at(name).most;
    if (Exceeds(used, most)) return {{kNoNodeIsOverrun, fmt::format("node {} holds {} of {}", name, used, most)}};
  }
  for (const auto& [name, used] : use.by_queue) {
    const Amounts& most = census.queues.at(name).ceiling;
    if (Exceeds(used, most)) return {{kNoCeilingIsOverrun, fmt::format("queue {} holds {} of {}", name, used, most)}};
  }
  return std::nullopt;
}

}  // namespace

Watchman::Watchman(Scene& scene) : scene_(scene) {
  scene.store.Observe([this](const std::string& key, const Json& object, Change change) {
    if (violation_) return;
    violation_ = Inspect(key, object, change);
    if (violation_) scene_.Tell("BROKEN", fmt::format("{}: {}", violation_->invariant, violation_->detail));
  });
}

Verdict Watchman::Inspect(const std::string& key, const Json& object, Change change) {
  const std::string_view collection = fake::CollectionIn(key);
  const std::string name(fake::NameIn(key));
  CountCauses(key, object, change);
  if (collection == "jobs") {
    const int retries = IntIn(At(object, "status", "retryCount"));
    if (retries <= causes_[name]) return std::nullopt;
    return {{kNoRetryWithoutCause, fmt::format("Job {} has {} retries for {} causes", name, retries, causes_[name])}};
  }
  if (collection != "pods" && collection != "resourceclaims") return std::nullopt;
  if (Verdict verdict = CheckDevices(scene_.census)) return verdict;
  // Only berth adds to what is held.
  if (scene_.serving == nullptr) return std::nullopt;
  if (Verdict verdict = CheckRoom(scene_.census)) return verdict;
  const bool binding = scene_.serving->path.contains("/binding");
  return fresh_ && binding ? CheckFreshness(scene_.census.pods.at(name)) : std::nullopt;
}

void Watchman::CountCauses(const std::string& key, const Json& object, Change change) {
  if (key.starts_with("commands/") && change == Change::kAdded && At(object, "action") == "RestartJob")
    ++causes_[std::string(TextIn(At(object, "target", "name")))];
  const std::string_view uid = fake::UidOf(object);
  if (!key.starts_with("pods/") || leaving_.contains(uid)) return;
  const bool leaves = fake::IsDeleted(object) && leaving_.emplace(uid).second;
  const bool fails = !leaves && TextIn(At(object, "status", "phase")) == "Failed" && failed_.emplace(uid).second;
  const bool dismissed = scene_.serving != nullptr && scene_.serving->method == kube::Method::kDelete;
  const bool evicted = std::ranges::any_of(At(object, "status", "conditions"), [](const Json& condition) {
    return At(condition, "type") == "DisruptionTarget";
  });
  if (!evicted && (fails || (leaves && !dismissed)))
    ++causes_[std::string(TextIn(At(object, "metadata", "labels", "work")))];
}

Verdict Watchman::CheckFreshness(const Census::Pod& pod) const {
  const Census& census = scene_.census;
  const Census::Node& node = census.nodes.at(pod.node);
  bool there = node.exists && !node.cordoned && !node.silent &&
               (pod.ask.amounts[kGpus] == 0 || census.InUse().by_node.at(pod.node)[kGpus] <= node.offers[kGpus]);
  // A shared claim may have had its devices from before.
  if (pod.ask.amounts[kDevices] > 0) {
    for (const std::string& device : census.claims.at(pod.claim).devices) {
      there = there && std::ranges::count(node.devices, device) > 0;
    }
  }
  if (there) return std::nullopt;
  return {{kNothingGoneIsUsed, fmt::format("pod {} was given what node {} no longer offers", pod.uid, pod.node)}};
}

}  // namespace berth::sim
