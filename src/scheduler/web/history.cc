#include "scheduler/web/history.h"

#include <algorithm>

namespace berth::web {
namespace {

Sample SampleOf(Instant now, std::span<const core::QueueView> queues) {
  StringMap<StringMap<Quantity>> own;
  for (const core::QueueView& queue : queues) {
    for (const auto& [resource, amount] : queue.used) {
      own[resource][queue.name] += amount;
      if (!queue.parent.empty()) own[resource][queue.parent] -= amount;
    }
  }
  Sample sample{.at = now};
  for (const auto& [resource, users] : own) {
    Sample::Use& use = sample.resources[resource];
    for (const auto& [queue, amount] : users) {
      if (!amount.positive()) continue;
      use.total += AsNumber(amount);
      use.queues.emplace_back(queue, AsNumber(amount));
    }
    std::ranges::stable_sort(use.queues, [](const auto& a, const auto& b) { return a.second > b.second; });
    use.queues.resize(std::min(use.queues.size(), History::kMostQueues));
    use.queues.shrink_to_fit();
  }
  return sample;
}

}  // namespace

bool History::Due(Instant now) const {
  return samples_.empty() || now < samples_.back()->at || now - samples_.back()->at >= step_;
}

void History::Add(Instant now, std::span<const core::QueueView> queues) {
  // The clock may have been set back.
  while (!samples_.empty() && samples_.back()->at > now) samples_.pop_back();
  if (samples_.size() >= kMostSamples && step_ < kLastStep) {
    Samples kept;
    for (size_t i = 0; i < samples_.size(); i += 2) kept.push_back(samples_[i]);
    samples_ = std::move(kept);
    step_ *= 2;
  }
  if (samples_.size() >= kMostSamples) samples_.pop_front();
  samples_.push_back(std::make_shared<const Sample>(SampleOf(now, queues)));
}

}  // namespace berth::web
