#include "core/engine/pipeline.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/engine/gang/earliest.h"

namespace berth::core {
namespace {

constexpr Duration kForecastPeriod = std::chrono::seconds(5);

}  // namespace

Effects Pipeline::Decide(Instant now, std::optional<int64_t> steps) {
  context_.now = now;
  ++context_.moment;

  // 1. Count what has changed, and bring each gang that it touches to its phase.
  TakeInChanges();
  const Changes& changes = context_.cache.changes();
  if (changes.any) batch_.Arm(now);
  const bool batch_due = batch_.Fire(now) || changes.cluster;
  in_batch_ = in_batch_ || batch_due;

  // 2. Start the nominated gangs whose victims have gone.
  StartArrivals();
  if (changes.released || batch_due) RetryNominations(batch_due);

  // 3. Wake the gangs that the changes could help, and give each its turn: admit, allocate, evict or reserve.
  if (!ServeQueue(batch_due, steps ? context_.ledger.steps() + *steps : INT64_MAX)) {
    context_.effects.wake = now;
    context_.effects.unfinished = true;
    return std::exchange(context_.effects, {});
  }

  // 4. Evict what is on booked nodes or above a bound although no gang waits for it, and what has had its notice.
  if (std::exchange(in_batch_, false)) {
    drain_.Enforce();
    ceilings_.Enforce();
    if (context_.policy.reclaim == Policy::Reclaim::kStrict) evictor_.PullBack();
    if (const std::optional<Instant> retry = evictor_.retry_at()) waker_.VictimsAt(*retry);
  }
  evictor_.ReviewNotices();
  AdvanceTouched();

  // 5. Say when to come back.
  if (active_) fairness_.ArmBudgets();
  Forecast(std::exchange(active_, false));
  for (const std::optional<Instant>& due :
       {waker_.victims_due(), ceilings_.next_due(), drain_.next_due(), reservations_.next_due()}) {
    if (due) batch_.Arm(*due);
  }
  if (changes.any || context_.ledger.queues().shares_stale()) batch_.Arm(now + Duration(1));
  context_.effects.wake = NextWake();
  return std::exchange(context_.effects, {});
}

void Pipeline::TakeInChanges() {
  Cache& cache = context_.cache;
  Effects& effects = context_.effects;
  lifecycle_.FireTimers();
  cache.Settle(context_.now, context_.moment);
  evictor_.BeginRound();
  if (conflict_resolver_.Review()) cache.Settle(context_.now, context_.moment);
  // The order of each gang rests on what all the others hold.
  for (GangInfo* gang : cache.gangs().SortTouched()) lifecycle_.Count(*gang);
  if (fairness_.Review()) cache.Settle(context_.now, context_.moment);

  Findings findings = std::exchange(cache.findings(), {});
  std::ranges::move(findings.annotations, std::back_inserter(effects.annotations));
  std::ranges::move(findings.notices, std::back_inserter(effects.notices));
  evictor_.warnings().unclaimed().insert(findings.warned.begin(), findings.warned.end());
  ceilings_.WarnGrown(findings.grown);

  // A gang's time to start runs from when the last of its victims has gone.
  for (GangInfo* gang : context_.nominees) {
    if (gang->backoff.awaits_victims && cache.changes().released) cache.gangs().Touch(*gang);
  }
  for (GangInfo* gang : cache.gangs().TakeTouched()) Advance(*gang, true);
}

void Pipeline::Advance(GangInfo& gang, bool changed_outside) {
  lifecycle_.Advance(gang, changed_outside);
  if (gang.phase != Phase::kGone || gang.touched) return;
  if (gang.timer) context_.timers.erase({*gang.timer, gang.key});
  reporter_.Forget(gang);
  context_.cache.gangs().Dismiss(gang);
}

void Pipeline::AdvanceTouched() {
  for (std::vector<GangInfo*> touched; !(touched = context_.cache.gangs().TakeTouched()).empty();) {
    for (GangInfo* gang : touched) Advance(*gang, false);
  }
}

void Pipeline::StartArrivals() {
  for (GangInfo* gang : context_.nominees) {
    if (gang->staged() && gang->nominates_placeholders() && !gang->waiting.empty()) allocator_.StartArrivals(*gang);
  }
}

void Pipeline::RetryNominations(bool thorough) {
  for (GangInfo* gang : context_.nominees) {
    if (!gang->nominates_placeholders()) allocator_.RetryNomination(*gang, thorough);
  }
}

// Serving one gang can help another: a pod that it has affinity for starts, or a promise ends. False if it has run out
// of steps.
bool Pipeline::ServeQueue(bool batch_due, int64_t last_step) {
  Changes& changes = context_.cache.changes();
  bool finished = true;
  do {
    AdvanceTouched();
    const Changes news = std::exchange(changes, {});
    active_ = active_ || news.any;
    context_.scheduling_queue.BeginPass(context_.now);
    waker_.Save(news);
    if (std::exchange(batch_due, false)) {
      evictor_.Expire();
      fairness_.FindUncontended();
      waker_.DeliverSaved();
    }
    waker_.Deliver(news);
    finished = ServePass(news, last_step);
    StartArrivals();
    // Who waits for what bears on the shares and the reservations.
    if (context_.scheduling_queue.TakeNewVerdicts() || changes.any) batch_.Arm(context_.now + Duration(1));
    // Only a holder has work moved, and a new engine has none until its gangs have been refused once.
    batch_due = finished && news.cluster && evictor_.grounds().AnyForHolders();
  } while (finished && (batch_due || changes.any || changes.released || context_.cache.gangs().any_touched()));
  if (const std::optional<Instant> retry = evictor_.retry_at()) waker_.VictimsAt(*retry);
  return finished;
}

bool Pipeline::ServePass(const Changes& changes, int64_t last_step) {
  SchedulingQueue& queue = context_.scheduling_queue;
  for (bool served = false; EquivalenceClass* equals = queue.Next();) {
    if (served && context_.ledger.steps() > last_step) return false;
    // What is given up in this pass wakes classes only in the next, and must not go to a later one meanwhile.
    if (equals->on_spec_in == queue.pass() && !context_.cache.changes().released &&
        !waker_.IsStillWorthATry(*equals, changes)) {
      equals->refused_in = context_.moment;
      queue.Doze(*equals);
      continue;
    }
    ++context_.moment;
    allocator_.Serve(*equals);
    AdvanceTouched();
    served = true;
  }
  return true;
}

// The work is done only when somebody asks for the estimates.
void Pipeline::Forecast(bool active) {
  forecast_.period = std::max(kForecastPeriod, BackoffFor(reporter_.forecast_steps()));
  const bool news = active || !context_.effects.notices.empty();
  const bool ends_known = reporter_.MayForecast() || evictor_.warnings().ever_claimed();
  if (news && ends_known && !context_.scheduling_queue.classes().empty()) forecast_.Arm(context_.now);
  if (forecast_.Fire(context_.now)) reporter_.OutdateForecast();
}

std::optional<Instant> Pipeline::NextWake() const {
  const bool anything_batched = context_.scheduling_queue.anyone_sleeps() || !context_.nominees.empty() ||
                                context_.policy.reclaim == Policy::Reclaim::kStrict ||
                                evictor_.warnings().any_unclaimed() ||
                                !context_.cache.standings().slow_leavers().empty() || drain_.any_warned() ||
                                context_.cache.bookings().AnyFrom(Bookings::Stage::kWarning);
  std::optional<Instant> wake = anything_batched ? batch_.due : std::nullopt;
  if (!context_.timers.empty()) wake = Earliest(wake, context_.timers.begin()->first);
  for (const std::optional<Instant>& due : {forecast_.due, fairness_.next_due(), evictor_.next_notice_due(),
                                            context_.cache.next_due(), context_.scheduling_queue.next_backoff_end()}) {
    wake = Earliest(wake, due);
  }
  return wake;
}

void Pipeline::Throttle::Arm(Instant earliest) { due = Earliest(due, std::max(earliest, last + period)); }

bool Pipeline::Throttle::Fire(Instant now) {
  // After the clock was set back, it must not wait for it to catch up.
  if (last > now) last = now - period;
  if (!due || *due > now) return false;
  due.reset();
  last = now;
  return true;
}

}  // namespace berth::core
