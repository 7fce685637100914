#include "core/engine/cache/failing_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/cache/cache.h"

namespace berth::core {
namespace {

constexpr int64_t kFailuresToAvoid = 3;
constexpr size_t kMostFailuresKept = 16;
constexpr size_t kMostNodesOfAUser = 3;
constexpr Duration kFailureMemory = std::chrono::days(3);

}  // namespace

void FailingNodes::Strike(const Node& node, Instant started, std::string_view user) {
  const std::set<std::string>* spoilt = Find(nodes_by_user_, user);
  if (!node.exists || (spoilt != nullptr && spoilt->size() > kMostNodesOfAUser)) return;
  std::vector<Failure>& failures = failures_[node.name()];
  // Pods that ran side by side had one fault.
  if (!failures.empty() && started < failures.back().at.value_or(Instant::max())) {
    if (user.empty()) failures.back().user.clear();
    return;
  }
  if (failures.size() == kMostFailuresKept) failures.erase(failures.begin());
  failures.push_back({.user = std::string(user)});
  changed_ = changes_.any = true;
}

void FailingNodes::Acquit(const Node& node) {
  std::vector<Failure>* failures = failures_.empty() ? nullptr : Find(failures_, node.name());
  if (failures != nullptr && std::erase_if(*failures, [](const Failure& each) { return !each.user.empty(); }) > 0) {
    changed_ = true;
  }
}

void FailingNodes::Settle() {
  const Instant now = cache_.now();
  if (!std::exchange(changed_, false) && (failures_.empty() || now < next_review_)) return;
  next_review_ = now + std::chrono::hours(1);
  nodes_by_user_.clear();
  for (auto& [name, failures] : failures_) {
    std::erase_if(failures, [&](const Failure& each) { return each.at.value_or(now) + kFailureMemory <= now; });
    for (Failure& failure : failures) {
      failure.at = failure.at.value_or(std::chrono::floor<std::chrono::seconds>(now));
      if (!failure.user.empty()) nodes_by_user_[failure.user].insert(name);
    }
  }
  for (const auto& [name, failures] : failures_) {
    const int64_t count = std::ranges::count_if(failures, [&](const Failure& each) {
      return each.user.empty() || nodes_by_user_.at(each.user).size() <= kMostNodesOfAUser;
    });
    Node& node = ledger_.NodeNamed(name);
    const bool avoided = count >= kFailuresToAvoid;
    if (std::exchange(node.avoided, avoided) == avoided) continue;
    ledger_.Unsettle();
    if (!avoided || !node.exists) continue;
    cache_.findings().notices.push_back(
        {.pod = node.object->meta.ref(),
         .reason = "NodeAvoided",
         .message = fmt::format("{} jobs in a row have failed on node {} since {}, so pods go there last", count, name,
                                FormatTime(*failures.front().at)),
         .on_node = true});
  }
  std::erase_if(failures_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace berth::core
