#include "scheduler/scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "core/engine/engine.h"
#include "model/workload/privacy.h"
#include "scheduler/binder.h"
#include "scheduler/builtin_queues.h"
#include "scheduler/controllers.h"
#include "scheduler/evictor.h"
#include "scheduler/inputs/volcano_config.h"
#include "scheduler/inquiry/desk.h"
#include "scheduler/meters.h"
#include "scheduler/reporter.h"
#include "scheduler/rival.h"
#include "scheduler/shadow.h"
#include "scheduler/usage/accountant.h"
#include "scheduler/volcano_defaults.h"

namespace berth::scheduler {
namespace {

// Status trails a decision by this long, so that a pod whose claim or group is just being made reports nothing.
constexpr Duration kReportDelay = std::chrono::milliseconds(100);
constexpr Duration kStopPoll = std::chrono::milliseconds(10);
// About 25 ms, after which watches, writes and the lease have their turn.
constexpr int64_t kStepsPerDecision = 500'000;

}  // namespace

class Scheduler::Machine {
 public:
  Machine(kube::Loop& loop, kube::Transport& transport, Config config, const Options& options)
      : loop_(loop),
        config_(std::move(config)),
        policy_(config_.Over({})),
        engine_(policy_),
        watches_(loop, transport),
        sources_(watches_, {.put = [this](api::Object object) { Put(std::move(object)); },
                            .erase = [this](const api::Object& object) { Erase(object); },
                            .listed =
                                [this] {
                                  reporter_.ReviewAllButPods();
                                  Wake();
                                }}),
        rival_(loop, transport, kVolcanoScheduler, [this] { Wake(); }),
        rival_controllers_(loop, transport, kVolcanoControllers, [this] { Wake(); }),
        volcano_defaults_(loop, transport, [this] { Wake(); }),
        writes_(loop, transport),
        editor_(loop, engine_, sources_, writes_),
        events_(loop, writes_),
        accountant_(loop, watches_, writes_, engine_, {.read_only = options.shadow, .wake = [this] { Wake(); }}),
        builtin_queues_(context(), [this] { Wake(); }),
        reporter_(context()),
        binder_(context(),
                [this](const core::Binding& binding, std::string cause) {
                  MeterBindingFailed();
                  engine_.BindingFailed(binding, std::move(cause), loop_.Now());
                  Wake();
                }),
        evictor_(
            context(),
            [this](const api::Ref& pod, bool refused) {
              engine_.EvictionFailed(pod, refused, loop_.Now());
              Wake();
            },
            options.evicted) {
    StartMeters();
    if (options.shadow) {
      shadow_.emplace();
    } else {
      controllers_ = MakeControllers(
          {.loop = loop, .watches = watches_, .writes = writes_, .events = events_, .dial = options.dial}, config_,
          policy_, unrivalled_);
      desk_.emplace(loop, watches_, writes_,
                    [this] { return !stopping_ && ready() && sources_.current() ? &SettledEngine() : nullptr; });
    }
    watches_.Start();
  }

  void SetConfig(Config config) {
    config_ = std::move(config);
    ReconfigureControllers();
    Wake();
  }

  [[nodiscard]] bool ready() const {
    return sources_.synced() && rival_.synced() && volcano_defaults_.synced() && accountant_.ready();
  }

  [[nodiscard]] size_t backlog() const { return binder_.backlog(); }
  [[nodiscard]] bool current() const { return ready() && sources_.current(); }
  [[nodiscard]] const usage::Records& usage_records() const { return accountant_.records(); }

  // Brings forward a decision that is due, so that the engine is read with nothing unsettled.
  core::Engine& SettledEngine() {
    if (awake_) {
      deciding_ = {};
      Decide();
    }
    return engine_;
  }

  void Stop(std::function<void()> done) {
    stopping_ = true;
    binder_.Stop();
    accountant_.Stop();
    if (desk_) desk_->Stop();
    for (const auto& controller : controllers_) controller->Stop();
    // The engine counts the dropped Starts as made, so what it reports is no longer true.
    reporter_.Stop();
    AwaitIdle(loop_.Elapsed() + kStopLimit, std::move(done));
  }

 private:
  Context context() {
    return {
        .loop = loop_, .sources = sources_, .writes = writes_, .editor = editor_, .events = events_, .policy = policy_};
  }

  void Put(api::Object object) {
    rival_.Put(object);
    rival_controllers_.Put(object);
    volcano_defaults_.Put(object);
    builtin_queues_.Put(object);
    if (desk_) desk_->cordons().Put(object);
    shadow_ ? shadow_->Put(object) : reporter_.Put(object);
    engine_.Put(std::move(object));
    Wake();
  }

  void Erase(const api::Object& object) {
    rival_.Erase(object);
    rival_controllers_.Erase(object);
    builtin_queues_.Erase(object);
    if (desk_) desk_->cordons().Erase(object);
    shadow_ ? shadow_->Erase(object) : reporter_.Erase(object);
    engine_.Erase(object);
    Wake();
  }

  // Decides once the input at hand is dealt with.
  void Wake() {
    if (std::exchange(awake_, true)) return;
    deciding_ = loop_.Post([this] { Decide(); });
  }

  void Decide() {
    awake_ = false;
    if (stopping_ || !ready() || !sources_.current()) return;
    RefreshPolicy();
    RefreshRivalControllers();
    if (!std::exchange(announced_, true)) LogInfo("every list is in; scheduling with " + Describe(policy_));
    accountant_.BeforeDecision();
    const auto begun = std::chrono::steady_clock::now();
    core::Effects effects = engine_.Decide(loop_.Now(), kStepsPerDecision);
    MeterDecision(std::chrono::steady_clock::now() - begun);
    accountant_.AfterDecision();
    CarryOut(std::move(effects));
    Report();
  }

  void RefreshPolicy() {
    const std::optional<Config> defaults = volcano_defaults_.Current();
    if (!shadow_) builtin_queues_.Ensure(defaults ? EncodeVolcanoDefaults(*defaults) : "", config_.source);
    core::Policy policy = config_.Over(defaults.value_or(Config{}).Over({}));

    if (shadow_) policy.eviction = std::max(policy.eviction, core::Policy::Eviction::kReportOnly);

    // A shadow races nobody.
    const std::string evidence = shadow_ ? "" : rival_.evidence();
    const bool live = !evidence.empty();
    if (live) std::erase(policy.scheduler_names, kVolcanoName);
    if (std::exchange(volcano_live_, live) != live) AnnounceRival(evidence);
    reporter_.YieldToVolcano(live);

    if (policy == policy_) return;
    policy_ = std::move(policy);
    engine_.SetPolicy(policy_);
    ReconfigureControllers();
    if (announced_) LogInfo("now scheduling with " + Describe(policy_));
  }

  void RefreshRivalControllers() {
    if (shadow_) return;
    const std::string evidence = rival_controllers_.evidence();
    const bool live = !evidence.empty();
    if (std::exchange(volcano_controllers_live_, live) != live) {
      live
          ? LogWarning(fmt::format(
                "Volcano's controllers are running ({}), so berth leaves them every Volcano Job and Command", evidence))
          : LogInfo("Volcano's controllers are gone");
    }
    const bool unrivalled = rival_controllers_.synced() && !live;
    if (std::exchange(unrivalled_, unrivalled) != unrivalled) ReconfigureControllers();
  }

  void ReconfigureControllers() {
    for (const auto& controller : controllers_) controller->Reconfigure();
  }

  static void AnnounceRival(const std::string& evidence) {
    if (evidence.empty()) return LogInfo("Volcano's scheduler is gone; berth takes over");
    LogWarning(fmt::format(
        "Volcano's scheduler is live ({}). So as not to race it, berth leaves it the pods with schedulerName volcano, "
        "their groups and the status of Queues, and takes over once it is stopped",
        evidence));
  }

  void CarryOut(core::Effects effects) {
    alarm_ = {};
    if (effects.wake) alarm_ = loop_.After(std::max(*effects.wake - loop_.Now(), Duration(1)), [this] { Wake(); });
    if (shadow_) return shadow_->Add(effects);
    for (const core::Collision& collision : effects.collisions) Announce(collision);
    for (core::Notice& notice : effects.notices) {
      if (!notice.on_node) notice.message = workload::ForNamespace(notice.message, notice.pod.ns);
      events_.Add({.type = {.api_version = "v1", .kind = notice.on_node ? "Node" : "Pod"},
                   .about = std::move(notice.pod),
                   .warning = true,
                   .reason = notice.reason,
                   .message = std::move(notice.message)});
    }
    for (core::ClaimRelease& release : effects.releases) binder_.Release(std::move(release));
    for (core::EvictionPlan& plan : effects.evictions) evictor_.Add(std::move(plan));
    for (core::Annotation& mark : effects.annotations) evictor_.Add(std::move(mark));
    for (core::Start& start : effects.starts) {
      for (const core::Binding& binding : start.bindings) reporter_.Forget(binding.pod);
      binder_.Add(std::move(start));
    }
  }

  void Announce(const core::Collision& collision) {
    MeterCollision(collision);
    collision.repaired ? LogWarning(collision.message) : LogError(collision.message);
    for (const api::Ref& claim : {collision.claim, collision.rival}) {
      events_.Add({.type = sources_.TypeOf(Kind::kClaim),
                   .about = claim,
                   .warning = true,
                   .reason = core::kCollisionReason,
                   .message = workload::ForNamespace(collision.message, claim.ns)});
    }
  }

  // A report is only ever taken straight after a decision.
  void Report() {
    if (!report_at_) {
      report_at_ = loop_.Elapsed() + kReportDelay;
      reporting_ = loop_.After(kReportDelay, [this] { Wake(); });
    } else if (loop_.Elapsed() >= *report_at_) {
      report_at_.reset();
      reporting_ = {};
      shadow_ ? shadow_->Add(engine_.TakeReport()) : reporter_.Add(engine_.TakeReport());
    }
  }

  void AwaitIdle(Duration deadline, std::function<void()> done) {
    stop_ = loop_.After(kStopPoll, [this, deadline, done = std::move(done)] {
      const bool idle = binder_.idle() && evictor_.idle() && builtin_queues_.idle() && events_.idle() &&
                        accountant_.idle() && std::ranges::all_of(controllers_, &live::Controller::idle);
      if (!idle && loop_.Elapsed() < deadline) return AwaitIdle(deadline, done);
      if (!idle) LogWarning("stopping with writes outstanding; the next scheduler takes up what they leave");
      done();
    });
  }

  kube::Loop& loop_;
  Config config_;
  core::Policy policy_;
  core::Engine engine_;

  live::Watches watches_;
  Sources sources_;
  Rival rival_;
  Rival rival_controllers_;
  bool unrivalled_ = false;
  VolcanoDefaults volcano_defaults_;

  WriteQueue writes_;
  Editor editor_;
  Events events_;
  usage::Accountant accountant_;
  BuiltinQueues builtin_queues_;
  Reporter reporter_;
  Binder binder_;
  Evictor evictor_;
  std::optional<Shadow> shadow_;
  std::optional<inquiry::Desk> desk_;
  std::vector<std::unique_ptr<live::Controller>> controllers_;

  bool awake_ = false;
  bool announced_ = false;
  bool volcano_live_ = false;
  bool volcano_controllers_live_ = false;
  bool stopping_ = false;
  std::optional<Duration> report_at_;
  kube::Handle deciding_;
  kube::Handle alarm_;
  kube::Handle reporting_;
  kube::Handle stop_;
};

Scheduler::Scheduler(kube::Loop& loop, kube::Transport& transport, Config config, Options options)
    : loop_(loop), transport_(transport), config_(std::move(config)), options_(std::move(options)) {
  Begin();
}

Scheduler::~Scheduler() = default;

void Scheduler::Begin() {
  machine_.reset();
  machine_ = std::make_unique<Machine>(loop_, transport_, config_, options_);
  restarting_ = false;
}

void Scheduler::SetConfig(Config config) {
  const bool restart = config.NeedsRestartFrom(config_);
  config_ = std::move(config);
  if (restarting_ || stopping_) return;
  if (!restart) return machine_->SetConfig(config_);
  LogInfo("the new configuration changes what is watched; finishing what is under way and listing afresh");
  restarting_ = true;
  machine_->Stop([this] { restart_ = loop_.Post([this] { Begin(); }); });
}

bool Scheduler::ready() const { return machine_->ready(); }

bool Scheduler::current() const { return machine_->current(); }

size_t Scheduler::backlog() const { return machine_->backlog(); }

core::Overview Scheduler::Overview() { return machine_->SettledEngine().Describe(loop_.Now()); }

std::vector<core::QueueView> Scheduler::Queues() { return machine_->SettledEngine().DescribeQueues(loop_.Now()); }

std::vector<core::JobView> Scheduler::Jobs() { return machine_->SettledEngine().DescribeJobs(loop_.Now()); }

const usage::Records& Scheduler::usage_records() const { return machine_->usage_records(); }

void Scheduler::Stop(std::function<void()> done) {
  stopping_ = true;
  restart_ = {};
  machine_->Stop(std::move(done));
}

}  // namespace berth::scheduler
