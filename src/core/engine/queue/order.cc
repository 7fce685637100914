#include "core/engine/queue/order.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace berth::core {
namespace {

// For a job of which nothing is known. It is the same for any size, so that such jobs keep their order.
constexpr double kUnknownGpuHours = 8;
constexpr double kGpusThatDouble = 8;
// The usage factor moves in steps, so that one start does not reorder all the gangs of its user.
constexpr double kStepsToDouble = 8;
constexpr Duration kShortest = std::chrono::minutes(1);

double Hours(Duration span) { return std::chrono::duration<double, std::chrono::hours::period>(span).count(); }
double Whole(int64_t thousandths) { return static_cast<double>(thousandths) / 1000; }
double GpuHours(const Ask& ask, const RunTime& run) {
  return std::max(1.0, Whole(ask.gpus)) * Hours(std::max(run.length, kShortest));
}

}  // namespace

std::optional<RunTime> Order::RunTimeOf(const GangInfo& gang, const Ask& ask) const {
  if (ask.declared && history_.KeepsWord(gang.user)) return RunTime{.length = *ask.limit};
  const std::optional<Duration> learnt = history_.ExpectedLength(gang.user, ask.gpus);
  if (ask.declared && learnt <= ask.limit) return RunTime{.length = *ask.limit};
  if (!learnt) return std::nullopt;
  // It is as likely to be in its first half as in its second.
  if (const Duration ran = RoughTimeRun(gang); ran > *learnt) return RunTime{.length = ran, .learnt = true};
  return RunTime{.length = ask.declared ? *learnt : std::min(*learnt, ask.limit.value_or(*learnt)), .learnt = true};
}

bool Order::IsShort(const GangInfo& gang, const Ask& ask) const {
  const std::optional<RunTime> run = IsByCreation(*gang.queue) ? std::nullopt : RunTimeOf(gang, ask);
  return run && GpuHours(ask, *run) <= kUnknownGpuHours;
}

Place Order::PlaceOf(const GangInfo& gang, const Ask& ask, const Granted& ahead) const {
  const Rank& rank = gang.filing.rank;
  Place place{.call = rank.call,
              .minus_priority = rank.minus_priority,
              .elastic = rank.elastic,
              .share = rank.share,
              .created = rank.created};
  if (rank.call != Rank::Call::kOrdinary || rank.elastic || IsByCreation(*gang.queue)) return place;
  place.lacks_first_call = !gang.has_first_call;
  const Granted granted = history_.GrantedTo(gang.queue->name, gang.user);
  const int64_t held = granted.gpus + ahead.gpus;
  place.user_holds_some = (ask.gpus > 0 ? held : granted.gangs + ahead.gangs) > 0;

  const double usage = Whole(held) + history_.RecentGpus(gang.queue->name, gang.user, minute());
  const double doublings = std::ceil(std::log2(1 + (usage / kGpusThatDouble)) * kStepsToDouble) / kStepsToDouble;
  const std::optional<RunTime> run = RunTimeOf(gang, ask);
  const double gpu_hours = run ? GpuHours(ask, *run) : kUnknownGpuHours;
  const double waited = Hours(std::max(Duration(), minute() - rank.created));
  place.score = std::llround((std::log2(gpu_hours / (1 + waited)) + (doublings / 2)) * 1e6);
  return place;
}

Place Order::PlaceAsHolder(const GangInfo& gang, const Ask& ask, size_t alike) const {
  constexpr double kIdleHours = 4;
  Place place = PlaceOf(gang, ask);

  const std::optional<RunTime> run = IsByCreation(*gang.queue) ? std::nullopt : RunTimeOf(gang, ask);
  if (!run) return place;
  const double idle = kIdleHours / static_cast<double>(alike);
  place.score += std::llround(std::log2(1 + (idle / Hours(std::max(run->length, kShortest)))) * 1e6);
  return place;
}

}  // namespace berth::core
