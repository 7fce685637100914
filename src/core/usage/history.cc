#include "core/usage/history.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <numbers>

namespace berth::core {
namespace {

constexpr size_t kRunsKept = 10;
// A user who has finished none of this many jobs is forgotten, since tenants choose their users' names.
constexpr uint64_t kRunsRemembered = 50'000;
// Likewise, of more users than this in one queue, those who hold nothing need more than one GPU's use to be remembered.
constexpr size_t kManyUsers = 10'000;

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

Instant StartOfMonth(Instant time) {
  const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(time));
  return std::chrono::sys_days(date.year() / date.month() / 1);
}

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

double History::QueueUse::ThisMonth(Instant now) const {
  const Instant month = StartOfMonth(now);
  const double since = std::max(0.0, Seconds(now - std::max(month, counted_at)));
  return (counted_at >= month ? this_month : 0) + (since * static_cast<double>(total.held()) / 1000);
}

void History::QueueUse::Count(Instant now) {
  if (now <= counted_at) return;
  this_month = ThisMonth(now);
  counted_at = now;
}

void History::Recall(const Past& past) {
  for (const Past::Use& use : past.use) {
    QueueUse& queue = queues_[use.queue];
    queue.Count(use.at);
    if (use.at >= StartOfMonth(queue.counted_at)) queue.this_month += use.gpu_seconds;
    queue.total.Add(use.gpu_seconds, use.at, half_life_);
    queue.users[use.user].meter.Add(use.gpu_seconds, use.at, half_life_);
  }
  for (const Past::Run& run : past.runs) NoteRun(run);
}

void History::Hold(std::string_view queue, std::string_view user, int64_t gpus, Instant now) {
  QueueUse& use = EntryOf(queues_, queue);
  use.Count(now);
  use.total.Hold(gpus, now, half_life_);
  EntryOf(use.users, user).meter.Hold(gpus, now, half_life_);
}

void History::Grant(std::string_view queue, std::string_view user, const Granted& change) {
  Granted& granted = EntryOf(EntryOf(queues_, queue).users, user).granted;
  granted.gpus += change.gpus;
  granted.gangs += change.gangs;
}

void History::NoteRun(const Past::Run& run) {
  ++runs_noted_;
  for (Runs* runs : {&EntryOf(runs_, run.user), &EntryOf(runs_, "")}) {
    runs->last = runs_noted_;
    runs->on_probation = run.overran ? kRunsKept : runs->on_probation - std::min<size_t>(runs->on_probation, 1);
    for (Lengths* lengths : {&runs->all, &runs->by_size[SizeClassOf(run.gpus)]}) {
      lengths->push_back(std::log(std::max(1.0, Seconds(run.length))));
      if (lengths->size() > kRunsKept) lengths->erase(lengths->begin());
    }
  }
}

void History::Forget(Instant now) {
  constexpr double kNegligible = 1e-4;
  for (auto& [name, queue] : queues_) {
    const double least = queue.users.size() > kManyUsers ? 1 : kNegligible;
    std::erase_if(queue.users, [&](const auto& entry) {
      const auto& [meter, granted] = entry.second;
      return meter.held() == 0 && granted.gangs == 0 && meter.Average(now, half_life_) < least;
    });
  }
  std::erase_if(queues_,
                [&](const auto& entry) { return entry.second.users.empty() && entry.second.ThisMonth(now) == 0; });
  std::erase_if(runs_, [&](const auto& entry) { return entry.second.last + kRunsRemembered < runs_noted_; });
}

void History::ForgetQueues(const std::function<bool(std::string_view)>& exists) {
  const auto holds = [](const auto& entry) { return entry.second.granted.gangs > 0; };
  std::erase_if(queues_, [&](const auto& entry) {
    return !exists(entry.first) && std::ranges::none_of(entry.second.users, holds);
  });
}

const History::UserUse* History::UseOf(std::string_view queue, std::string_view user) const {
  const QueueUse* use = Find(queues_, queue);
  return use != nullptr ? Find(use->users, user) : nullptr;
}

Granted History::GrantedTo(std::string_view queue, std::string_view user) const {
  const UserUse* use = UseOf(queue, user);
  return use != nullptr ? use->granted : Granted();
}

int64_t History::Held(std::string_view queue) const {
  const QueueUse* use = Find(queues_, queue);
  return use != nullptr ? use->total.held() : 0;
}

double History::GpuHoursThisMonth(std::string_view queue, Instant now) const {
  const QueueUse* use = Find(queues_, queue);
  return use != nullptr ? use->ThisMonth(now) / 3600 : 0;
}

bool History::KeepsWord(std::string_view user) const {
  const Runs* runs = Find(runs_, user);
  return runs == nullptr || runs->on_probation == 0;
}

double History::RecentGpus(std::string_view queue, std::string_view user, Instant now) const {
  const UserUse* use = UseOf(queue, user);
  return use != nullptr ? use->meter.Average(now, half_life_) : 0;
}

double History::RecentGpus(std::string_view queue, Instant now) const {
  const QueueUse* use = Find(queues_, queue);
  return use != nullptr ? use->total.Average(now, half_life_) : 0;
}

std::optional<Duration> History::ExpectedLength(std::string_view user, int64_t gpus, Duration beyond) const {
  const Runs* runs = Find(runs_, user);
  if (runs == nullptr) return std::nullopt;
  const Lengths* alike = Find(runs->by_size, SizeClassOf(gpus));
  const Lengths& lengths = alike != nullptr ? *alike : runs->all;
  const double least = beyond > Duration() ? std::log(Seconds(beyond)) : -1;
  double sum = 0;
  int count = 0;
  for (const double length : lengths) {
    if (length <= least) continue;
    sum += length;
    ++count;
  }
  // A job that has outlasted all the others is as likely to be in its first half as in its second.
  if (count == 0) return 2 * beyond;
  return std::chrono::round<Duration>(std::chrono::duration<double>(std::exp(sum / count)));
}

}  // namespace berth::core
