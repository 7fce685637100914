#include "core/numa/back_off.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth::core {
namespace {

// How long after a pause the next rejection still counts as a repeat.
constexpr Duration kRejectionMemory = std::chrono::minutes(30);

}  // namespace

bool RejectedForAlignment(const api::Pod& pod) {
  return !pod.spec.node_name.empty() &&
         (pod.failure_reason == "TopologyAffinityError" || pod.failure_reason == "SMTAlignmentError");
}

Instant NumaBackOff::Pause::end() const { return rejected + std::chrono::minutes(1 << std::min(rejections - 1, 4)); }

void NumaBackOff::Note(const std::string& node, workload::Amounts requests, NumaAsk ask, Instant at, Instant now) {
  std::vector<Pause>& pauses = nodes_[node];
  auto pause =
      std::ranges::find_if(pauses, [&](const Pause& each) { return each.requests == requests && each.ask == ask; });
  if (pause == pauses.end()) {
    pause = pauses.insert(pause, {.requests = std::move(requests), .ask = std::move(ask)});
  } else if (at <= pause->rejected) {
    return;
  }
  // Pods that were bound together and rejected together are one mistake.
  if (!pause->in_force) ++pause->rejections;
  pause->rejected = std::min(at, now);
  pause->in_force = now < pause->end();
}

bool NumaBackOff::Bars(std::string_view node, const workload::Amounts& requests, const NumaAsk& ask) const {
  const std::vector<Pause>* pauses = Find(nodes_, node);
  return pauses != nullptr && std::ranges::any_of(*pauses, [&](const Pause& each) {
           return each.in_force && each.requests == requests && each.ask == ask;
         });
}

std::vector<std::string> NumaBackOff::Expire(Instant now) {
  std::vector<std::string> lapsed;
  for (auto& [node, pauses] : nodes_) {
    for (Pause& pause : pauses) {
      if (pause.end() <= now && std::exchange(pause.in_force, false)) lapsed.push_back(node);
    }
    std::erase_if(pauses, [&](const Pause& each) { return each.end() + kRejectionMemory <= now; });
  }
  std::erase_if(nodes_, [](const auto& entry) { return entry.second.empty(); });
  return lapsed;
}

std::optional<Instant> NumaBackOff::next_expiry() const {
  std::optional<Instant> next;
  for (const auto& [node, pauses] : nodes_) {
    for (const Pause& pause : pauses) {
      if (pause.in_force) next = std::min(next.value_or(pause.end()), pause.end());
    }
  }
  return next;
}

}  // namespace berth::core
