#include "scheduler/usage/accountant.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/log.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/metrics.h"
#include "model/usage/report.h"
#include "scheduler/usage/past.h"

namespace berth::usage {
namespace {

using std::chrono::seconds;

constexpr Duration kPatience = seconds(10);
constexpr Duration kTick = std::chrono::milliseconds(200);
// Lets watches and decisions have their turn.
constexpr Duration kBreath = std::chrono::milliseconds(1);
constexpr size_t kSlice = 1000;
// From one write of a namespace to the next, if a pod has started or ended and if not.
constexpr Duration kSoon = seconds(5);
constexpr Duration kLater = seconds(60);

constexpr live::Metric kGpuSeconds = {"berth_gpu_seconds_total", "GPU time that this leader has recorded."};
constexpr live::Metric kFinishedJobs = {"berth_finished_jobs_total", "Finished jobs that this leader has recorded."};
constexpr live::Metric kWrites = {"berth_usage_writes_total", "Writes to the ledger of usage."};

bool Noted(const Result<>& written) {
  live::Count(kWrites, {{"result", written ? "stored" : "failed"}});
  if (!written) LogWarning(written.error().message);
  return written.has_value();
}

// Users, and queues that do not exist, are no labels, since tenants can invent them.
void Meter(const Step& step, const StringMap<int64_t>& queues) {
  const auto label = [&](const std::string& queue) { return queues.contains(queue) ? queue : ""; };
  std::map<live::MetricLabels, double> sums;
  for (const auto& [key, time] : step.added) {
    sums[{{"queue_name", label(key.second.queue)}, {"model", key.second.model}}] += GpuSeconds(time);
  }
  for (const auto& [labels, sum] : sums) live::Count(kGpuSeconds, labels, sum);
  for (const Job& job : std::span(step.record.finished).last(step.finished)) {
    live::Count(kFinishedJobs, {{"queue_name", label(job.queue)}, {"outcome", std::string(NameOf(job.outcome))}});
  }
}

Prospect ProspectOf(const core::Engine& engine, const std::string& ns, const Job& job) {
  for (const core::OpenJob& open : engine.OpenJobs(ns, job.group)) {
    if (IdOf(open.job) == job.id) return open.has_pods ? Prospect::kWaiting : Prospect::kIdle;
  }
  return Prospect::kGone;
}

}  // namespace

Accountant::Accountant(kube::Loop& loop, live::Watches& watches, live::WriteQueue& writes, core::Engine& engine,
                       Options options)
    : loop_(loop),
      engine_(engine),
      options_(std::move(options)),
      tracker_(engine),
      pods_(watches.Subscribe(live::Pods(),
                              {.put =
                                   [this](api::Json pod) {
                                     if (!options_.read_only) tracker_.Put(pod, loop_.Now());
                                   },
                               .erase = [this](const api::Ref& pod) { tracker_.Erase(pod, loop_.Now()); }})),
      store_(loop, watches, writes, options_.wake),
      patience_(loop.After(kPatience, [this] {
        impatient_ = true;
        if (!store_.known()) options_.wake();
      })) {
  for (const char* result : {"stored", "failed"}) live::Count(kWrites, {{"result", result}}, 0);
}

void Accountant::BeforeDecision() {
  if (recalled_ || !store_.current()) return;
  recalled_ = true;
  engine_.Recall(PastOf(store_.records()));
}

void Accountant::AfterDecision() {
  if (options_.read_only) return;
  tracker_.Settle(kSlice);
  settled_ = settled_ || tracker_.settled();
  if (began_) return;
  began_ = loop_.Now();
  running_.Start(Run());
}

bool Accountant::MayCount() const { return recalled_ && settled_ && pods_.current() && store_.current(); }

bool Accountant::idle() { return !counting_ && !(MayCount() && NextDue()); }

std::optional<std::string> Accountant::NextDue() {
  const std::string* chosen = nullptr;
  Duration earliest = loop_.Elapsed();
  for (const auto& [ns, account] : tracker_.accounts()) {
    if ((stopping_ && !account.changed) || !store_.MayWrite(ns)) continue;
    const bool at_once = stopping_ || !account.counted_at;
    const Duration due = at_once ? Duration::min() : *account.counted_at + (account.changed ? kSoon : kLater);
    if (due >= earliest) continue;
    earliest = due;
    chosen = &ns;
  }
  return chosen != nullptr ? std::optional(*chosen) : std::nullopt;
}

live::Task<> Accountant::Run() {
  bool gap_recalled = false;
  for (Duration pause = kBreath;; pause = stopping_ ? kBreath : pause) {
    co_await live::Sleep(&loop_, std::exchange(pause, kTick));
    if (tracker_.Settle(kSlice)) pause = kBreath;
    settled_ = settled_ || tracker_.settled();
    tracker_.NoteLosses(kSlice);
    if (MayCount() && !std::exchange(gap_recalled, true)) co_await RecallGap();
    if (store_.resting() && !stopping_) continue;
    if (!stopping_ && loop_.Elapsed() >= next_trim_) co_await Trim();
    // A trimming may have begun a rest, but the namespaces must have their turn too.
    std::optional<std::string> ns = MayCount() ? NextDue() : std::nullopt;
    if (!ns) continue;
    counting_ = true;
    co_await Count(*std::move(ns));
    counting_ = false;
  }
}

live::Task<Step> Accountant::Advanced(Record last, Instant now) {
  Present present{.now = now,
                  .prospect = [this, ns = last.ns](const Job& job) { return ProspectOf(engine_, ns, job); }};
  for (const auto& [queue, share] : engine_.FairGpus()) present.fair_shares[Bounded(queue)] = share;
  Tracker::Account& account = tracker_.accounts()[last.ns];
  Advance advance(last, account.stays, std::move(present));
  account.horizon = std::max(account.horizon, advance.until());
  while (advance.Continue(kSlice)) co_await live::Sleep(&loop_, kBreath);
  co_return advance.Finish();
}

// The time from the last records to the first decision, which neither they nor the engine have.
live::Task<> Accountant::RecallGap() {
  for (const auto& [ns, series] : store_.records()) {
    if (!series.rbegin()->second.unfinished.empty()) tracker_.accounts().try_emplace(ns);
  }
  const Instant began = began_.value_or(loop_.Now());
  core::Past past;
  for (const auto& entry : tracker_.accounts()) {
    for (Record last = store_.Last(entry.first); last.until < began;) {
      Step step = co_await Advanced(last, began);
      AddToPast(step, last.until, past);
      last = std::move(step.record);
      co_await live::Sleep(&loop_, kBreath);
    }
  }
  if (past.use.empty() && past.runs.empty()) co_return;
  engine_.Recall(past);
  options_.wake();
}

live::Task<> Accountant::Count(std::string ns) {
  Tracker::Account& account = tracker_.accounts()[ns];
  account.changed = false;
  account.counted_at = loop_.Elapsed();
  const Record last = store_.Last(ns);
  // Read with the record, which may change during the slices.
  const std::string version = last.sealed ? "" : store_.VersionOf(last);
  const Instant now = loop_.Now();
  const Step step = co_await Advanced(last, now);
  const bool behind = step.record.until < now;
  if (behind || !step.added.empty() || step.finished > 0 || step.record.unfinished != last.unfinished) {
    const Result<> written = co_await store_.Write(step.record, version);
    if (!Noted(written)) co_return;
    Meter(step, engine_.FairGpus());
  }
  for (size_t i = 0; i < step.counted.size(); ++i) {
    account.stays.erase(step.counted[i]);
    if (i % kSlice == kSlice - 1) co_await live::Sleep(&loop_, kBreath);
  }
  if (behind) {
    account.changed = true;
    account.counted_at = loop_.Elapsed() - kSoon;
  }
  if (account.stays.empty() && step.record.unfinished.empty()) tracker_.accounts().erase(ns);
}

live::Task<> Accountant::Trim() {
  next_trim_ = loop_.Elapsed() + kLater;
  DropUnstorable();
  const std::optional<Trimming> trimming = MayCount() ? NextTrimming(store_.records(), loop_.Now()) : std::nullopt;
  if (!trimming) co_return;
  const std::string version = store_.VersionOf(trimming->record);
  live::Attempt attempt =
      trimming->remove ? store_.Remove(trimming->record, version) : store_.Write(trimming->record, version);
  const Result<> written = co_await attempt;
  if (Noted(written)) next_trim_ = loop_.Elapsed();
}

void Accountant::DropUnstorable() {
  const Instant limit = loop_.Now() - std::chrono::hours(1);
  for (auto& [ns, account] : tracker_.accounts()) {
    if (!store_.absent() && store_.MayWrite(ns)) continue;
    std::erase_if(account.stays, [&](const auto& entry) { return entry.second.end && *entry.second.end < limit; });
  }
}

}  // namespace berth::usage
