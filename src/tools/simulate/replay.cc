#include "tools/simulate/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "model/workload/requests.h"
#include "tools/simulate/meter.h"
#include "tools/simulate/virtual_cluster.h"

namespace berth::simulate {
namespace {

// Once nothing is left to arrive or to end, the engine's timers get this long to change something.
constexpr Duration kLastChance = std::chrono::days(1);
// A timer can recur for ever, as that of a group whose pods never come. Once timers have changed nothing this often and
// for as long as above, they are put off by a part of the quiet time, so that a century takes a moment.
constexpr int kMostIdleWakes = 200;
constexpr int kQuietParts = 10;

// Joins the runs of single pods that differ in nothing but their seat.
std::vector<Run> JoinRuns(std::vector<Run> runs) {
  const auto key = [](const Run& run) { return std::tie(run.start, run.job, run.end, run.outcome, run.lost); };
  std::ranges::stable_sort(runs, [&](const Run& a, const Run& b) { return key(a) < key(b); });
  std::vector<Run> joined;
  for (Run& run : runs) {
    if (!joined.empty() && key(joined.back()) == key(run)) {
      joined.back().seats.push_back(std::move(run.seats.front()));
    } else {
      joined.push_back(std::move(run));
    }
  }
  return joined;
}

class Player {
 public:
  Player(const Trace& trace, const ReplayOptions& options)
      : trace_(trace), options_(options), meter_(trace.cluster), cluster_(options.policy) {
    due_.resize(trace.jobs.size());
    std::iota(due_.rbegin(), due_.rend(), 0);
    std::ranges::stable_sort(due_, std::greater(), [&](size_t job) { return trace.jobs[job].arrival; });
    for (const api::Object& object : trace.cluster) cluster_.engine().Put(object);
  }

  Result<History> Play() {
    for (std::optional<Duration> next = Duration(); next; next = NextMoment()) {
      now_ = *next;
      while (!ends_.empty() && ends_.begin()->first == now_) Complete(std::string(ends_.begin()->second));
      for (; !due_.empty() && trace_.jobs[due_.back()].arrival == now_; due_.pop_back()) {
        Arrive(due_.back());
        if (pods_.size() <= options_.most_pods) continue;
        return Fail(fmt::format("with job {}, more than {} pods wait or run at one time", trace_.jobs[due_.back()].name,
                                options_.most_pods));
      }
      Decide();
      PutOffIdleTimers();
      if (evictions_ > options_.most_evictions) {
        return Fail(fmt::format("more than {} pods are evicted in the first {}", options_.most_evictions,
                                FormatDuration(now_)));
      }
    }
    Close();
    history_.runs = JoinRuns(std::move(history_.runs));
    return std::move(history_);
  }

 private:
  struct LivePod {
    size_t job = 0;
    // The work that it has yet to save. Absent if it has no end.
    std::optional<Duration> left;
    // Absent while it waits.
    std::optional<Duration> started;
    Run::Seat seat;
  };

  struct LiveJob {
    std::vector<api::Object> objects;
    size_t unfinished = 0;
    size_t running = 0;
    Duration waiting_since{};
  };

  [[nodiscard]] Instant clock() const { return trace_.origin + now_; }

  [[nodiscard]] std::optional<Duration> NextMoment() const {
    std::optional<Duration> next;
    if (!due_.empty()) next = trace_.jobs[due_.back()].arrival;
    if (!ends_.empty()) next = std::min(next.value_or(Duration::max()), ends_.begin()->first);
    return wake_ && *wake_ <= next.value_or(last_news_ + kLastChance) ? wake_ : next;
  }

  void PutOffIdleTimers() {
    const Duration quiet = now_ - history_.end;
    idle_wakes_ = quiet > Duration() ? idle_wakes_ + 1 : 0;
    if (!wake_ || idle_wakes_ <= kMostIdleWakes || quiet <= kLastChance) return;
    wake_ = std::max(*wake_, now_ + (quiet / kQuietParts));
  }

  void Arrive(size_t index) {
    history_.end = last_news_ = now_;
    LiveJob& job = jobs_[index] = {.objects = trace_.jobs[index].objects(), .waiting_since = now_};
    for (api::Object& object : job.objects) {
      api::Meta& meta = api::MetaOf(object);
      if (meta.created == Instant()) meta.created = clock();
      cluster_.engine().Put(object);
    }
    for (const api::Object& object : job.objects) {
      const auto* pod = std::get_if<api::Pod>(&object);
      if (pod == nullptr) continue;
      ++job.unfinished;
      pods_[pod->meta.key()] = {.job = index, .left = trace_.jobs[index].duration};
      if (!pod->spec.node_name.empty()) NoteStart(pod->meta.key());
    }
  }

  void Decide() {
    for (bool again = true; again;) {
      const core::Effects effects = cluster_.engine().Decide(clock());
      wake_.reset();
      if (effects.wake) wake_ = std::max(*effects.wake - trace_.origin, now_ + Duration(1));
      again = !effects.releases.empty();
      for (const core::ClaimRelease& release : effects.releases) cluster_.Release(release);
      for (const core::Start& start : effects.starts) {
        for (const core::Binding& binding : start.bindings) {
          cluster_.Bind(binding, clock());
          NoteStart(binding.pod.key());
          again = true;
        }
      }
      for (const core::EvictionPlan& plan : effects.evictions) {
        if (plan.report_only) continue;
        for (const core::Eviction& eviction : plan.evictions) Evict(eviction);
        again = true;
      }
    }
  }

  void NoteStart(const std::string& key) {
    history_.end = now_;
    const api::Pod& object = *cluster_.engine().FindPod(key);
    LivePod& pod = pods_.at(key);
    pod.started = now_;
    pod.seat = {.node = object.spec.node_name, .gpus = meter_.Of(workload::EffectiveRequests(object.spec))};
    // A claim that serves the pod's extended resources holds the very GPUs that it requests.
    if (!object.extended_claim.empty()) pod.seat.gpus = 0;
    for (const api::Allocation* allocation : cluster_.AllocationsOf(object)) pod.seat.gpus += meter_.Of(*allocation);
    if (pod.left) ends_.emplace(now_ + *pod.left, key);
    if (LiveJob& job = jobs_.at(pod.job); job.running++ == 0) EndWait(pod.job, job);
  }

  void EndWait(size_t index, const LiveJob& job) {
    if (job.waiting_since < now_) history_.waits.push_back({.job = index, .start = job.waiting_since, .end = now_});
  }

  // The pod must be running.
  void NoteStop(const std::string& key, std::string_view outcome, Duration lost) {
    history_.end = now_;
    LivePod& pod = pods_.at(key);
    const Duration start = std::exchange(pod.started, std::nullopt).value_or(now_);
    if (pod.left) ends_.erase({start + *pod.left, key});
    history_.runs.push_back({.job = pod.job,
                             .start = start,
                             .end = now_,
                             .outcome = std::string(outcome),
                             .lost = lost,
                             .seats = {pod.seat}});
    if (LiveJob& job = jobs_.at(pod.job); --job.running == 0) job.waiting_since = now_;
  }

  void Complete(const std::string& key) {
    NoteStop(key, kCompleted, Duration());
    Retire(key);
  }

  void Retire(const std::string& key) {
    last_news_ = now_;
    cluster_.Finish(key);
    const size_t index = pods_.extract(key).mapped().job;
    LiveJob& job = jobs_.at(index);
    if (--job.unfinished > 0) return;
    for (const api::Object& object : job.objects) cluster_.engine().Erase(object);
    jobs_.erase(index);
    ++finished_;
    if (options_.progress) options_.progress(static_cast<double>(finished_) / static_cast<double>(trace_.jobs.size()));
  }

  void Evict(const core::Eviction& eviction) {
    ++evictions_;
    const std::string key = eviction.pod.key();
    LivePod& pod = pods_.at(key);
    const Duration ran = now_ - pod.started.value_or(now_);
    const Duration lost = options_.checkpoint > Duration() ? ran % options_.checkpoint : ran;
    NoteStop(key, eviction.reason, lost);
    if (pod.left) *pod.left -= ran - lost;
    // A pod that runs out of time with nothing gained would do so for ever.
    if (eviction.reason == "RunTimeExceeded" && (!pod.left || lost == ran)) return Retire(key);
    cluster_.Replace(key, clock());
  }

  void Close() {
    StringTable<std::string> causes;
    for (core::PodWait& wait : cluster_.engine().TakeReport().waits) causes[wait.pod.key()] = std::move(wait.message);
    now_ = history_.end;
    for (const auto& [index, job] : jobs_) {
      if (job.running == 0) EndWait(index, job);
    }
    for (const auto& [key, pod] : pods_) {
      if (jobs_.at(pod.job).running > 0) continue;
      const std::string* cause = Find(causes, key);
      history_.stuck.try_emplace(pod.job, cause != nullptr ? *cause : "it is gated, or another scheduler's");
    }
    for (const auto& [key, pod] : pods_) {
      if (pod.started) NoteStop(key, kStillRunning, Duration());
    }
  }

  const Trace& trace_;
  const ReplayOptions& options_;
  Meter meter_;
  VirtualCluster cluster_;
  History history_;

  Duration now_{};
  std::optional<Duration> wake_;
  int idle_wakes_ = 0;
  // When a job last arrived or a pod last finished.
  Duration last_news_{};
  // The jobs that are yet to arrive, the next one last.
  std::vector<size_t> due_;
  // When each running pod will finish, unless it is evicted.
  std::set<std::pair<Duration, std::string>> ends_;
  std::map<size_t, LiveJob> jobs_;
  StringMap<LivePod> pods_;
  size_t finished_ = 0;
  size_t evictions_ = 0;
};

}  // namespace

Result<History> Replay(const Trace& trace, const ReplayOptions& options) { return Player(trace, options).Play(); }

}  // namespace berth::simulate
