#include "tools/simulate/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "model/workload/requests.h"
#include "model/workload/steps.h"
#include "tools/simulate/estimates.h"
#include "tools/simulate/meter.h"
#include "tools/simulate/virtual_cluster.h"

namespace berth::simulate {
namespace {

// A timer can recur for ever, as that of a group whose pods never come. Once timers have changed nothing this often and
// for kLastChance, they are put off by a part of the quiet time, so that a century takes a moment.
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
      : trace_(trace), options_(options), meter_(trace.cluster), cluster_(options.policy), watch_(trace) {
    if (options.estimates) history_.estimates.emplace();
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
      PlayFaults();
      Decide();
      if (history_.estimates) watch_.Look(cluster_.engine(), now_, *history_.estimates);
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
    // Of its present run.
    Duration startup{};
    Run::Seat seat;
  };

  struct LiveJob {
    std::vector<api::Object> objects;
    // The pods that wait for those before them to complete, by step.
    std::map<int32_t, std::vector<api::Object>> later;
    size_t unfinished = 0;
    size_t running = 0;
    Duration waiting_since{};
    // Its place among the history's interruptions, until it runs again.
    std::optional<size_t> interruption;
    // A node of its has failed, and its pods are about to be deleted.
    bool doomed = false;
    bool given_up = false;
  };

  [[nodiscard]] Instant clock() const { return trace_.origin + now_; }

  std::optional<Duration> NextMoment() {
    std::optional<Duration> next;
    if (!due_.empty()) next = trace_.jobs[due_.back()].arrival;
    if (!ends_.empty()) next = std::min(next.value_or(Duration::max()), ends_.begin()->first);
    // With nothing left to arrive or end, only a repair can change anything.
    faults_matter_ = next || (nodes_down_ > 0 && AnyPodWaits());
    if (const FaultEvent* fault = NextFault())
      next = std::min(next.value_or(Duration::max()), std::max(fault->at, now_));
    return wake_ && *wake_ <= next.value_or(last_news_ + kLastChance) ? wake_ : next;
  }

  [[nodiscard]] const FaultEvent* NextFault() const {
    return faults_matter_ && trace_.faults && faults_played_ < trace_.faults->size() ? &(*trace_.faults)[faults_played_]
                                                                                     : nullptr;
  }

  [[nodiscard]] bool AnyPodWaits() const {
    return std::ranges::any_of(pods_, [](const auto& entry) { return !entry.second.started; });
  }

  // The engine sees each step that it would in a cluster: the taints, then the jobs without pods, then the new pods.
  void PlayFaults() {
    std::set<std::string_view> failed;
    for (const FaultEvent* fault = NextFault(); fault != nullptr && fault->at <= now_; fault = NextFault()) {
      const auto& node = std::get<api::Node>(trace_.cluster[fault->node]);
      if (fault->begins && fault->at >= Duration()) {
        ++history_.faults;
        failed.insert(node.meta.name);
      }
      cluster_.SetNode(node, !fault->begins);
      nodes_down_ += fault->begins ? 1 : -1;
      last_news_ = now_;
      ++faults_played_;
    }
    const std::vector<std::string> doomed = failed.empty() ? std::vector<std::string>() : Interrupt(failed);
    if (doomed.empty()) return;
    Decide();
    std::vector<api::Pod> deleted;
    for (const std::string& key : doomed) {
      CutShort(key, kNodeFailed);
      deleted.push_back(cluster_.Delete(key));
    }
    Decide();
    for (const api::Pod& pod : deleted) {
      jobs_.at(pods_.at(pod.meta.key()).job).doomed = false;
      cluster_.Recreate(pod, clock());
    }
  }

  // Marks the jobs that have a pod on one of the nodes, and returns all their running pods.
  std::vector<std::string> Interrupt(const std::set<std::string_view>& nodes) {
    std::map<size_t, double> gpus;
    StringMap<double> held;
    for (const auto& [key, pod] : pods_) {
      if (pod.started && nodes.contains(pod.seat.node)) gpus[pod.job] = 0;
      if (pod.started) held[trace_.jobs[pod.job].queue] += pod.seat.gpus;
    }
    std::vector<std::string> doomed;
    for (const auto& [key, pod] : pods_) {
      double* of_job = pod.started ? Find(gpus, pod.job) : nullptr;
      if (of_job == nullptr) continue;
      *of_job += pod.seat.gpus;
      doomed.push_back(key);
    }
    for (const auto& [index, size] : gpus) {
      constexpr double kRounding = 1e-6;
      const std::string& queue = trace_.jobs[index].queue;
      LiveJob& job = jobs_.at(index);
      job.doomed = true;
      job.interruption = history_.interruptions.size();
      history_.interruptions.push_back(
          {.job = index, .at = now_, .gpus = size, .within_share = held[queue] <= ShareOf(queue) + kRounding});
    }
    return doomed;
  }

  // What the queue states that it deserves, or else its share by weight.
  double ShareOf(const std::string& name) {
    for (const api::Object& object : trace_.cluster) {
      const auto* queue = std::get_if<api::Queue>(&object);
      const double stated = queue != nullptr && queue->meta.name == name ? meter_.OfQuota(queue->spec.deserved) : 0;
      if (stated > 0 && options_.policy.quota_model == core::Policy::QuotaModel::kCapacity) return stated;
    }
    for (const core::QueueView& queue : cluster_.engine().DescribeQueues(clock())) {
      if (queue.name == name) return meter_.OfQuota(queue.deserved);
    }
    return 0;
  }

  void PutOffIdleTimers() {
    const Duration quiet = now_ - history_.end;
    idle_wakes_ = quiet > Duration() ? idle_wakes_ + 1 : 0;
    if (!wake_ || idle_wakes_ <= kMostIdleWakes || quiet <= kLastChance) return;
    wake_ = std::max(*wake_, now_ + (quiet / kQuietParts));
  }

  void Arrive(size_t index) {
    history_.end = last_news_ = now_;
    if (options_.estimates) watch_.Arrived(index);
    LiveJob& job = jobs_[index] = {.waiting_since = now_};
    std::vector<api::Object> first;
    for (api::Object& object : trace_.jobs[index].objects()) {
      const int32_t step = workload::StepOf(object);
      if (step > 0) api::MetaOf(object).created = {};
      (step > 0 ? job.later[step] : first).push_back(std::move(object));
    }
    Submit(index, std::move(first));
  }

  void Submit(size_t index, std::vector<api::Object> objects) {
    LiveJob& job = jobs_.at(index);
    for (api::Object& object : objects) {
      api::Meta& meta = api::MetaOf(object);
      if (meta.created == Instant()) meta.created = clock();
      cluster_.engine().Put(object);
    }
    for (const api::Object& object : objects) {
      const auto* pod = std::get_if<api::Pod>(&object);
      if (pod == nullptr) continue;
      ++job.unfinished;
      pods_[pod->meta.key()] = {.job = index, .left = trace_.jobs[index].duration};
      if (!pod->spec.node_name.empty()) NoteStart(pod->meta.key(), Duration());
    }
    std::ranges::move(objects, std::back_inserter(job.objects));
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
          NoteStart(binding.pod.key(), options_.startup);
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

  void NoteStart(const std::string& key, Duration startup) {
    history_.end = now_;
    const api::Pod& object = *cluster_.engine().FindPod(key);
    LivePod& pod = pods_.at(key);
    pod.started = now_;
    pod.startup = startup;
    pod.seat = {.node = object.spec.node_name, .gpus = meter_.Of(workload::EffectiveRequests(object.spec))};
    // A claim that serves the pod's extended resources holds the very GPUs that it requests.
    if (!object.extended_claim.empty()) pod.seat.gpus = 0;
    for (const api::Allocation* allocation : cluster_.AllocationsOf(object)) pod.seat.gpus += meter_.Of(*allocation);
    if (pod.left) ends_.emplace(now_ + startup + *pod.left, key);
    LiveJob& job = jobs_.at(pod.job);
    if (job.running++ == 0) EndWait(pod.job, job);
    if (options_.estimates) watch_.Started(pod.job);
    if (job.interruption && !job.doomed) {
      history_.interruptions[*job.interruption].restart = now_;
      job.interruption.reset();
    }
  }

  void EndWait(size_t index, const LiveJob& job) {
    if (job.waiting_since < now_) history_.waits.push_back({.job = index, .start = job.waiting_since, .end = now_});
  }

  // The pod must be running.
  void NoteStop(const std::string& key, std::string_view outcome, Duration lost) {
    history_.end = now_;
    LivePod& pod = pods_.at(key);
    const Duration start = std::exchange(pod.started, std::nullopt).value_or(now_);
    if (pod.left) ends_.erase({start + pod.startup + *pod.left, key});
    history_.runs.push_back({.job = pod.job,
                             .start = start,
                             .end = now_,
                             .outcome = std::string(outcome),
                             .lost = lost,
                             .startup = lost > Duration() ? Duration() : std::min(pod.startup, now_ - start),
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
    if (!job.later.empty() && !job.given_up)
      return Submit(index, std::move(job.later.extract(job.later.begin()).mapped()));
    for (const api::Object& object : job.objects) cluster_.engine().Erase(object);
    if (!job.given_up) ++history_.finished;
    jobs_.erase(index);
    ++finished_;
    if (options_.progress) options_.progress(static_cast<double>(finished_) / static_cast<double>(trace_.jobs.size()));
  }

  // Returns the work that the run has saved.
  Duration CutShort(const std::string& key, std::string_view outcome) {
    LivePod& pod = pods_.at(key);
    const Duration ran = now_ - pod.started.value_or(now_);
    const Duration worked = std::max(Duration(), ran - pod.startup);
    const Duration saved = options_.checkpoint > Duration() ? worked - (worked % options_.checkpoint) : Duration();
    NoteStop(key, outcome, ran - saved);
    if (pod.left) *pod.left -= saved;
    return saved;
  }

  void Evict(const core::Eviction& eviction) {
    const std::string key = eviction.pod.key();
    const LivePod* pod = Find(pods_, key);

    if (pod == nullptr || !pod->started || jobs_.at(pod->job).doomed) return;
    ++evictions_;
    const Duration saved = CutShort(key, eviction.reason);
    // A pod that runs out of time with nothing gained would do so for ever.
    if (eviction.reason == "RunTimeExceeded" && (!pod->left || saved == Duration())) {
      jobs_.at(pod->job).given_up = true;
      return Retire(key);
    }
    cluster_.Recreate(cluster_.Delete(key), clock());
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
  EstimateWatch watch_;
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
  size_t faults_played_ = 0;
  bool faults_matter_ = true;
  int64_t nodes_down_ = 0;
};

}  // namespace

Result<History> Replay(const Trace& trace, const ReplayOptions& options) { return Player(trace, options).Play(); }

}  // namespace berth::simulate
