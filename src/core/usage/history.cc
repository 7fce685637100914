#include "core/usage/history.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <numbers>
#include <numeric>

namespace berth::core {
namespace {

constexpr size_t kRunsKept = 10;
// A user who has finished none of this many jobs is forgotten, since tenants choose their users' names.
constexpr uint64_t kRunsRemembered = 200'000;

double Seconds(Duration span) { return std::chrono::duration<double>(span).count(); }

double Decay(Duration span, Duration half_life) {
  return std::exp2(-std::max(0.0, Seconds(span)) / Seconds(half_life));
}

int SizeClassOf(int64_t gpus) { return std::bit_width(static_cast<uint64_t>(std::max<int64_t>(gpus, 0))); }

template <typename Map>
auto& EntryOf(Map& map, std::string_view key) {
  auto* known = Find(map, key);
  return known != nullptr ? *known : map[std::string(key)];
}

}  // namespace

double Meter::Average(Instant now, Duration half_life) const {
  const double held = static_cast<double>(held_) / 1000;
  return held + ((average_ - held) * Decay(now - at_, half_life));
}

void Meter::Hold(int64_t gpus, Instant now, Duration half_life) {
  average_ = Average(now, half_life);
  at_ = std::max(at_, now);
  held_ += gpus;
}

void Meter::Add(double gpu_seconds, Instant at, Duration half_life) {
  Hold(0, at, half_life);
  average_ += gpu_seconds * Decay(at_ - at, half_life) * std::numbers::ln2 / Seconds(half_life);
}

void History::Recall(const Past& past) {
  for (const Past::Use& use : past.use) {
    QueueUse& queue = queues_[use.queue];
    queue.total.Add(use.gpu_seconds, use.at, half_life_);
    queue.users[use.user].Add(use.gpu_seconds, use.at, half_life_);
  }
  for (const Past::Run& run : past.runs) NoteRun(run.user, run.gpus, run.length);
}

void History::Hold(std::string_view queue, std::string_view user, int64_t gpus, Instant now) {
  QueueUse& use = EntryOf(queues_, queue);
  use.total.Hold(gpus, now, half_life_);
  EntryOf(use.users, user).Hold(gpus, now, half_life_);
}

void History::NoteRun(std::string_view user, int64_t gpus, Duration length) {
  Runs& runs = EntryOf(runs_, user);
  runs.last = ++runs_noted_;
  for (Lengths* lengths : {&runs.all, &runs.by_size[SizeClassOf(gpus)]}) {
    lengths->push_back(std::log(std::max(1.0, Seconds(length))));
    if (lengths->size() > kRunsKept) lengths->pop_front();
  }
}

void History::Forget(Instant now) {
  constexpr double kNegligible = 1e-4;
  for (auto& [name, queue] : queues_) {
    std::erase_if(queue.users, [&](const auto& entry) {
      return entry.second.held() == 0 && entry.second.Average(now, half_life_) < kNegligible;
    });
  }
  std::erase_if(queues_, [](const auto& entry) { return entry.second.users.empty(); });
  std::erase_if(runs_, [&](const auto& entry) { return entry.second.last + kRunsRemembered < runs_noted_; });
}

const Meter* History::MeterOf(std::string_view queue, std::string_view user) const {
  const QueueUse* use = Find(queues_, queue);
  return use != nullptr ? Find(use->users, user) : nullptr;
}

int64_t History::Held(std::string_view queue, std::string_view user) const {
  const Meter* meter = MeterOf(queue, user);
  return meter != nullptr ? meter->held() : 0;
}

double History::RecentGpus(std::string_view queue, std::string_view user, Instant now) const {
  const Meter* meter = MeterOf(queue, user);
  return meter != nullptr ? meter->Average(now, half_life_) : 0;
}

double History::RecentGpus(std::string_view queue, Instant now) const {
  const QueueUse* use = Find(queues_, queue);
  return use != nullptr ? use->total.Average(now, half_life_) : 0;
}

std::optional<Duration> History::ExpectedLength(std::string_view user, int64_t gpus) const {
  const Runs* runs = Find(runs_, user);
  if (runs == nullptr) return std::nullopt;
  const Lengths* alike = Find(runs->by_size, SizeClassOf(gpus));
  const Lengths& lengths = alike != nullptr ? *alike : runs->all;
  const double mean = std::accumulate(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(lengths.size());
  return std::chrono::round<Duration>(std::chrono::duration<double>(std::exp(mean)));
}

}  // namespace berth::core
