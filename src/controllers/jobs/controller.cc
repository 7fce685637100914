// A pass judges a Job, and then either stores a decision or does what the stored status calls for, never both. So
// whatever berth has begun when it is killed, the next one finds in the status and carries on with.

#include "controllers/jobs/controller.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "base/log.h"
#include "controllers/jobs/inbox.h"
#include "controllers/jobs/maker.h"
#include "controllers/jobs/owners.h"
#include "controllers/jobs/queue_commands.h"
#include "controllers/jobs/resource_quotas.h"
#include "controllers/jobs/tracker.h"
#include "controllers/stored_pod/previewer.h"
#include "k8s/runtime/reconciler.h"
#include "k8s/runtime/write.h"

namespace berth::jobs {
namespace {

constexpr Duration kFirstQuiet = std::chrono::milliseconds(200);
constexpr Duration kLongestQuiet = std::chrono::seconds(30);
// Each withdrawal may have cost others an eviction, so these pauses are longer.
constexpr Duration kFirstRest = std::chrono::seconds(2);
constexpr Duration kLongestRest = std::chrono::minutes(10);

live::Revisit RevisitOf(const Result<>& done, std::optional<Duration> after = std::nullopt) {
  if (!done) return std::unexpected(done.error());
  return after;
}

class JobController final : public live::Controller {
 public:
  JobController(const live::Services& services, const std::vector<std::string>& scheduler_names, const bool& unrivalled)
      : loop_(services.loop),
        events_(services.events),
        scheduler_names_(scheduler_names),
        unrivalled_(unrivalled),
        calls_(loop_, services.writes),
        tracker_(
            services.watches, [this](const std::string& key) { jobs_.Touch(key); }, [this] { Resume(); }),
        inbox_(services.watches, calls_, [this](const Inbox::Target& target) { Deliver(target); }),
        previewer_(
            services, [this](std::string_view ns) { TouchAll(ns); }, [this] { Resume(); }),
        quotas_(services.watches, [this] { Resume(); }),
        maker_({.loop = loop_, .calls = calls_, .tracker = tracker_, .previewer = previewer_, .quotas = quotas_}),
        owners_({.services = services,
                 .calls = calls_,
                 .runs = [this](std::string_view name) { return Runs(name); },
                 .released = [this](const std::string& key) { jobs_.Touch(key); }}),
        jobs_(loop_, {.subject = "Job",
                      .ready = [this] { return synced(); },
                      .pass = [this](std::string key) { return Pass(std::move(key)); }}),
        reports_(loop_, {.subject = "Job",
                         .ready = [this] { return synced(); },
                         .pass = [this](std::string key) { return Report(std::move(key)); },
                         .most_at_once = live::WriteQueue::kBackgroundSlots}),
        queues_(loop_, {.subject = "Queue",
                        .ready = [] { return true; },
                        .pass = [this](std::string name) { return PassQueue(std::move(name)); }}) {}

  void Reconfigure() override {
    TouchAll({});
    owners_.TouchAll();
    for (const Inbox::Target& target : inbox_.targets()) Deliver(target);
  }

  void Stop() override {
    for (live::Reconciler* each : {&jobs_, &reports_, &queues_}) each->Stop();
    owners_.Stop();
  }

  [[nodiscard]] bool idle() const override {
    return jobs_.idle() && reports_.idle() && queues_.idle() && owners_.idle();
  }

 private:
  [[nodiscard]] bool synced() const { return tracker_.synced() && previewer_.synced() && quotas_.synced(); }

  void TouchAll(std::string_view ns) {
    for (const std::string& key : tracker_.keys(ns)) jobs_.Touch(key);
  }

  void Resume() {
    jobs_.Resume();
    reports_.Resume();
  }

  void Deliver(const Inbox::Target& target) { (target.contains('/') ? jobs_ : queues_).Touch(target); }

  [[nodiscard]] bool Runs(std::string_view scheduler_name) const {
    return unrivalled_ && std::ranges::count(scheduler_names_, scheduler_name) > 0;
  }

  [[nodiscard]] bool IsOurs(const Job& job) const { return !job.meta.deleted && Runs(job.scheduler_name); }

  void Tell(const Job& job, bool warning, std::string_view reason, std::string message) {
    events_.Add({.type = kJobType,
                 .about = job.meta.ref(),
                 .warning = warning,
                 .reason = reason,
                 .message = std::move(message)});
  }

  live::Task<live::Revisit> PassQueue(std::string name) {
    if (!unrivalled_) co_return std::nullopt;
    const Result<> obeyed = co_await ObeyQueueCommand(&inbox_, &calls_, &events_, name);
    co_return RevisitOf(obeyed);
  }

  live::Task<live::Revisit> Pass(std::string key) {
    const std::shared_ptr<Tracked> tracked = tracker_.FindJob(key);
    const std::optional<Inbox::Letter> letter = unrivalled_ ? inbox_.Oldest(key) : std::nullopt;
    if (letter && (!tracked || (!letter->target_uid.empty() && letter->target_uid != tracked->job->meta.uid))) {
      const Result<> discarded = co_await DiscardIfOrphan(*letter);
      if (!tracked) co_return RevisitOf(discarded);
    }
    if (!tracked) co_return std::nullopt;
    const std::shared_ptr<const Job> job = tracked->job;
    Observed& observed = tracked->observed;
    const PodStates seen = observed.pods;
    if (!IsOurs(*job)) {
      Settle(seen, observed.pods);
      co_return std::nullopt;
    }

    const bool addressed = letter && (letter->target_uid.empty() || letter->target_uid == job->meta.uid);
    observed.command = addressed ? std::optional(letter->command) : std::nullopt;
    const Verdict verdict = Judge(*job, tracked->status, observed, loop_.Now());
    if (verdict.decisive) {
      const Result<bool> stored = co_await Store(tracked.get(), &verdict.status, live::Lane::kUrgent);
      if (!stored) co_return std::unexpected(stored.error());
      if (*stored) Settle(seen, observed.pods);
      if (*stored && verdict.withdraws) {
        if (observed.refusal) observed.refusal->short_since.reset();
        Rest(*tracked, tracked->withdrawals.Next(loop_.Elapsed(), kFirstRest, kLongestRest));
      }
      co_return Duration::zero();
    }
    Settle(seen, observed.pods);
    observed.command.reset();

    const Chores chores = ChoresOf(*job, verdict.status, observed, tracker_.priorities(), loop_.Now());
    Result<> done = co_await ClearAway(tracked.get(), job.get(), &verdict.status, &chores);
    const std::optional<Duration> retry = co_await Make(tracked.get(), job.get(), &verdict.status, &chores);
    if (done && addressed) {
      if (!verdict.objection.empty())
        Tell(*job, true, "CommandIgnored", "Command " + letter->ref.name + ": " + verdict.objection);
      done = co_await inbox_.Discard(*letter);
    }
    // The last batch of new pods brings another pass, which has more to report.
    const bool last_batch = !retry && !chores.create.pods.empty() && chores.create.pods.size() <= Maker::kPodsInABatch;
    if (!last_batch && verdict.status != tracked->status) reports_.Touch(key);
    std::optional<Duration> after = retry;
    if (verdict.wake)
      after = std::min(after.value_or(Duration::max()), std::max(*verdict.wake - loop_.Now(), Duration::zero()));
    co_return RevisitOf(done, after);
  }

  // Writes a status that only informs. It waits behind bindings, so it has a line of its own and holds up no pass.
  live::Task<live::Revisit> Report(std::string key) {
    const std::shared_ptr<Tracked> tracked = tracker_.FindJob(key);
    if (!tracked || !IsOurs(*tracked->job)) co_return std::nullopt;
    const Verdict verdict = Judge(*tracked->job, tracked->status, tracked->observed, loop_.Now());
    if (verdict.decisive || verdict.status == tracked->status) co_return std::nullopt;
    const Result<bool> stored = co_await Store(tracked.get(), &verdict.status, live::Lane::kBackground);
    if (!stored) co_return std::unexpected(stored.error());
    co_return std::nullopt;
  }

  // False if the Job has changed meanwhile, perhaps by this very write.
  live::Task<Result<bool>> Store(Tracked* tracked, const Status* status, live::Lane lane) {
    const std::shared_ptr<const Job> job = tracked->job;
    const kube::Resource resource = tracker_.jobs().resource();
    const api::Ref ref = job->meta.ref();
    const bool moves = tracked->status.phase != status->phase;
    const std::string patch = fmt::format(R"({{"metadata":{{{}}},"status":{}}})", live::Guard(job->meta),
                                          StatusPatch(tracked->status, *status));
    kube::Reply reply = co_await calls_.Patch(resource, ref, patch, "status", lane);
    const bool stored = reply.ok();
    if (reply.code == 409) reply = co_await calls_.Get(resource, ref);
    if (reply.code == 404 && tracker_.FindJob(ref.key()).get() != tracked) co_return false;
    if (!reply.ok()) co_return Fail("cannot write its status: " + reply.Describe());
    tracker_.jobs().Record(reply.body);
    if (stored && moves) Announce(*job, *status);
    co_return stored;
  }

  void Announce(const Job& job, const Status& status) {
    if (status.phase == Phase::kFailed) {
      Tell(job, true, "JobFailed", status.message);
    } else if (status.phase == Phase::kCompleted) {
      Tell(job, false, "JobCompleted", fmt::format("{} of its pods succeeded", status.counts.succeeded));
    } else if (status.phase == Phase::kRestarting || status.phase == Phase::kAborting ||
               status.phase == Phase::kTerminating || status.phase == Phase::kCompleting) {
      Tell(job, false, "ExecuteAction", status.message);
    }
  }

  live::Attempt Dismiss(Tracked* tracked, api::Ref pod) {
    const Result<> deleted = co_await calls_.Delete(tracker_.pods().resource(), pod);
    if (PodState* state = Find(tracked->observed.pods, pod.name);
        deleted && state != nullptr && state->uid == pod.uid) {
      if (state->present()) state->presence = Presence::kTerminating;
      state->unsettled = state->needs_deleting = false;
      jobs_.Touch(tracked->key);
    }
    co_return deleted;
  }

  // The jitter parts two Jobs that keep getting in each other's way.
  void Rest(Tracked& tracked, Duration pause) {
    tracked.resting_until = std::max(tracked.resting_until, loop_.Elapsed() + pause + loop_.Jitter(pause / 2));
  }

  // Its replacement needs its name. If its node is only cut off, the two may run at once for a time.
  live::Attempt GiveUp(Tracked* tracked, api::Ref pod, std::string node) {
    const Result<> deleted = co_await calls_.ForceDelete(tracker_.pods().resource(), pod);
    if (PodState* state = tracker_.FindPod(pod); deleted && state != nullptr && state->uid == pod.uid) {
      state->grace_end.reset();
      if (!state->finalizer.empty()) co_return deleted;
      Tell(*tracked->job, true, "PodGivenUp",
           fmt::format("removed pod {}, since its grace period is over and node {} is unreachable", pod.name, node));
    }
    co_return deleted;
  }

  // The pods of an earlier Job of this name that are lost with their node, and have names that this one needs.
  void GiveUpPredecessors(Tracked& tracked, const Job& job, const Chores& chores,
                          std::vector<live::Attempt>& attempts) {
    if (!tracked.observed.refusal) return;
    std::set<std::string> names;
    for (const Vacancy& vacancy : chores.create.pods) names.insert(job.PodName(*vacancy.task, vacancy.index));
    // It has no vacancies while its PodGroup is set aside.
    if (const Task* task = job.FindTask(tracked.observed.refusal->task)) {
      names.insert(job.PodName(*task, tracked.observed.refusal->index));
    }
    for (const std::string& name : names) {
      api::Ref ref{.ns = job.meta.ns, .name = name};
      const PodState* pod = tracker_.FindPod(ref);
      if (pod == nullptr || pod->given_up_at().value_or(Instant::max()) > loop_.Now()) continue;
      ref.uid = pod->uid;
      if (!LeaveToAdministrator(tracked, ref, *pod)) attempts.push_back(GiveUp(&tracked, ref, pod->node));
    }
  }

  // True if the pod has a volume that its replacement must not write to as well.
  bool LeaveToAdministrator(Tracked& tracked, const api::Ref& ref, const PodState& pod) {
    const std::string volume = tracker_.SingleWriterVolumeOf(ref.ns, pod);
    if (volume.empty()) return false;
    if (!tracked.left_alone.insert(pod.uid).second) return true;
    events_.Add({.about = ref,
                 .warning = true,
                 .reason = "StuckOnLostNode",
                 .message = fmt::format(
                     "node {} is unreachable, and this pod may still be writing to its single-writer volume {}, "
                     "so it is not replaced. Once the node is known to be off, an administrator can delete "
                     "the node or taint it node.kubernetes.io/out-of-service",
                     pod.node, volume)});
    return true;
  }

  // One event stands for the pods that get stuck together.
  void TellOfStuckPods(Tracked& tracked, const Job& job) {
    std::string news;
    for (const auto& [name, pod] : tracked.observed.pods) {
      if (!pod.stuck(loop_.Now()) || pod.phase == PodPhase::kSucceeded) continue;
      if (tracked.stuck.insert(pod.uid).second && news.empty()) news = DescribeStuckPod(name, pod);
    }
    if (!news.empty()) Tell(job, true, "StuckOnFinalizer", std::move(news));
  }

  live::Attempt ClearAway(Tracked* tracked, const Job* job, const Status* status, const Chores* chores) {
    std::vector<live::Attempt> attempts;
    GiveUpPredecessors(*tracked, *job, *chores, attempts);
    if (IsActive(status->phase)) TellOfStuckPods(*tracked, *job);
    bool rejected = false;
    for (const std::string& name : chores->dismiss) {
      const PodState& pod = tracked->observed.pods.at(name);
      rejected = rejected || pod.interruption == Interruption::kRejected;
      attempts.push_back(Dismiss(tracked, {.ns = job->meta.ns, .name = name, .uid = pod.uid}));
    }
    // A pod that names its node, or that every kubelet rejects, would else be made again as fast as it can fail.
    if (rejected) Rest(*tracked, tracked->rejections.Next(loop_.Elapsed(), kFirstQuiet, kLongestQuiet));
    for (const std::string& name : chores->give_up) {
      const PodState& pod = tracked->observed.pods.at(name);
      const api::Ref ref{.ns = job->meta.ns, .name = name, .uid = pod.uid};
      if (!LeaveToAdministrator(*tracked, ref, pod)) attempts.push_back(GiveUp(tracked, ref, pod.node));
    }
    if (chores->set_group_aside) attempts.push_back(maker_.SetGroupAside(tracked));
    if (chores->drop_group)
      attempts.push_back(calls_.Delete(tracker_.groups().resource(), tracked->observed.group->meta.ref()));
    Result<> done = co_await live::AllOrError(&loop_, std::move(attempts));
    if (done && chores->withdraw) {
      done = co_await maker_.Withdraw(job);
      if (done) tracked->observed.provision = {.version = status->version};
      if (done) reports_.Touch(tracked->key);
    }
    if (done && chores->expire && !owners_.Needs(job->meta.ref()))
      done = co_await calls_.Delete(tracker_.jobs().resource(), job->meta.ref());
    co_return done;
  }

  // After a refusal, gives the time to wait.
  live::Task<std::optional<Duration>> Make(Tracked* tracked, const Job* job, const Status* status,
                                           const Chores* chores) {
    if (!chores->group) co_return std::nullopt;
    const Duration not_before = std::max(tracked->quiet_until, tracked->resting_until);
    if (loop_.Elapsed() < not_before) co_return not_before - loop_.Elapsed();
    const Made made = co_await maker_.Make(tracked, job, status, chores);
    std::optional<Refusal>& refusal = tracked->observed.refusal;
    if (refusal.has_value() == made.has_value() || chores->provision) jobs_.Touch(tracked->key);
    if (made) {
      refusal.reset();
      if (!chores->create.pods.empty()) tracked->refusals = 0;
      co_return std::nullopt;
    }
    if (!refusal) Tell(*job, true, "FailedCreate", made.error().message);
    const Instant since = refusal && refusal->short_since ? *refusal->short_since : loop_.Now();
    refusal = made.error();
    if (chores->create.of_minimum) refusal->short_since = since;
    const Duration quiet = std::min(kFirstQuiet * (1 << std::min(tracked->refusals++, 10)), kLongestQuiet);
    tracked->quiet_until = loop_.Elapsed() + quiet;
    co_return quiet;
  }

  // The Job's watch may merely be behind that of the Commands.
  live::Attempt DiscardIfOrphan(Inbox::Letter letter) {
    const kube::Resource resource = tracker_.jobs().resource();
    const api::Ref ref{.ns = letter.ref.ns, .name = letter.target.substr(letter.ref.ns.size() + 1)};
    const kube::Reply reply = co_await calls_.Get(resource, ref);
    if (!reply.ok() && reply.code != 404) co_return Fail("cannot read it: " + reply.Describe());
    if (reply.ok()) tracker_.jobs().Record(reply.body);
    const std::shared_ptr<Tracked> tracked = tracker_.FindJob(letter.target);
    if (reply.ok() && tracked && (letter.target_uid.empty() || letter.target_uid == tracked->job->meta.uid))
      co_return Result<>();
    LogWarning(
        fmt::format("ignoring Command {}: its Job {} does not exist, or has another uid", letter.ref.key(), ref.name));
    co_return co_await inbox_.Discard(letter);
  }

  kube::Loop& loop_;
  live::Events& events_;
  const std::vector<std::string>& scheduler_names_;
  const bool& unrivalled_;
  Calls calls_;
  Tracker tracker_;
  Inbox inbox_;
  stored_pod::Previewer previewer_;
  ResourceQuotas quotas_;
  Maker maker_;
  Owners owners_;
  live::Reconciler jobs_;
  live::Reconciler reports_;
  live::Reconciler queues_;
};

}  // namespace

std::unique_ptr<live::Controller> MakeController(const live::Services& services,
                                                 const std::vector<std::string>& scheduler_names,
                                                 const bool& unrivalled) {
  return std::make_unique<JobController>(services, scheduler_names, unrivalled);
}

}  // namespace berth::jobs
