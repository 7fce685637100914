#include "agent/tuning/part.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>
#include <optional>
#include <utility>

#include "agent/tuning/tuner.h"
#include "agent/tuning/wanted.h"
#include "base/log.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/reconciler.h"
#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write.h"
#include "model/tuning/catalogue.h"

namespace berth::agent {
namespace {

using tuning::Report;
using tuning::Restart;
using tuning::Turn;

// All that a run needs, since it has a thread of its own: update-grub or a kernel's installation must not stall GPUs.
struct TuningOrder {
  System system;
  TuningOptions options;
  machine::Machine machine;
  // Absent to revert.
  std::optional<tuning::NodeTuning> profile;
  bool may_restart = false;
};

struct TuningOutcome {
  Result<Tuned> tuned;
  std::string restart_failure;
  std::string handler;
};

TuningOutcome CarryOut(const TuningOrder& order) {
  // Without a profile there is mostly nothing to revert, and an agent that tunes nothing needs no privilege.
  if (const Result<> joined = JoinHostNamespaces(order.system.host); !joined && order.profile) {
    return {.tuned = std::unexpected(joined.error())};
  }
  const auto converge = [&] {
    if (!order.profile) return RevertProfile(order.system, order.options);
    return ApplyProfile(order.system, order.options, *order.profile, order.system.HardwareOf(order.machine));
  };
  TuningOutcome outcome{.tuned = converge(), .handler = RuntimeHandlerOn(order.system)};
  const Restart restart = outcome.tuned && order.may_restart ? outcome.tuned->restart : Restart::kNone;
  if (restart == Restart::kNone || (restart == Restart::kReboot && !order.options.reboot)) return outcome;
  LogInfo(fmt::format("{}, as {}", restart == Restart::kReboot ? "rebooting" : "restarting the kubelet",
                      outcome.tuned->restart_reason));
  const Result<> restarted = RestartHost(order.system, order.options, restart);
  if (!restarted) outcome.restart_failure = restarted.error().message;
  if (restarted && restart == Restart::kKubelet) outcome.tuned = converge();
  return outcome;
}

class TuningPart final : public Part {
 public:
  TuningPart(const Context& context, TuningOptions options)
      : context_(context),
        options_(std::move(options)),
        reconciler_(context.loop,
                    {.subject = "the node's",
                     .ready =
                         [this] {
                           return context_.state.node && context_.state.inspected && profiles_->synced() &&
                                  tuned_->synced();
                         },
                     .pass = [this](const std::string& key) { return key == kTuneKey ? Tune() : Publish(); }}) {
    profiles_ = &context.services.watches.Subscribe(live::PerformanceProfiles(),
                                                    {.put =
                                                         [this](api::Json object) {
                                                           catalogue_.Put(object, profiles_->type().api_version);
                                                           Changed();
                                                         },
                                                     .erase =
                                                         [this](const api::Ref& ref) {
                                                           catalogue_.Erase(ref.name);
                                                           Changed();
                                                         },
                                                     .listed = [this] { Changed(); },
                                                     .without = "applying no PerformanceProfile"});
    tuned_ = &context.services.watches.Subscribe({tuning::kTunedKind, "tuneds", {tuning::kTunedV1}, true},
                                                 {.put =
                                                      [this](api::Json object) {
                                                        catalogue_.PutTuned(object);
                                                        Changed();
                                                      },
                                                  .erase =
                                                      [this](const api::Ref& ref) {
                                                        catalogue_.EraseTuned(ref);
                                                        Changed();
                                                      },
                                                  .listed = [this] { Changed(); },
                                                  .without = "tuning nothing"});
  }

  void Changed() override {
    reconciler_.Touch(kTuneKey);
    reconciler_.Touch(kReportKey);
    reconciler_.Resume();
  }
  void Stop() override { reconciler_.Stop(); }
  [[nodiscard]] bool idle() const override { return reconciler_.idle(); }

 private:
  static constexpr std::string_view kTuneKey = "tuning";
  static constexpr std::string_view kReportKey = "tuning report";

  // Nothing if the node must be left as it is.
  [[nodiscard]] std::optional<tuning::Target> Target() const {
    tuning::Target target = catalogue_.TargetOf(context_.state.node->labels);
    const std::optional<Report> last = LastReport();
    if (!target.problem.empty() || (target.paused && (!last || last->revision != target.revision))) return std::nullopt;
    return target;
  }

  [[nodiscard]] std::optional<Report> LastReport() const {
    return ran_for_ ? report_ : tuning::ReportOf(context_.state.node->annotations);
  }

  live::Task<live::Revisit> Tune() {
    const std::optional<tuning::Target> target = Target();
    if (!target) co_return std::nullopt;
    const std::string revision = target->revision;
    std::optional<Turn> turn = tuning::TurnOf(context_.state.node->annotations);
    if (turn && (turn->cause != Turn::Cause::kTuning || turn->revision != revision)) turn.reset();
    const bool called =
        turn && turn->step == Turn::Step::kRestarting && turn->boot_id == context_.host.BootId() && turn != answered_;
    // A failed restart stands until the roll-out lets go of the node.
    const bool forgiven = !turn && !std::exchange(restart_failure_, "").empty();
    const Duration now = context_.loop.Elapsed();
    if (!called && !forgiven && ran_for_ == revision && now < due_) co_return due_ - now;
    if (called) answered_ = turn;

    TuningOrder order{.system = {.host = context_.host},
                      .options = options_,
                      .machine = context_.state.machine,
                      .may_restart = called};
    if (!revision.empty()) order.profile = target->Tuning();
    const std::string name = order.profile ? order.profile->name() : LastReport().value_or(Report()).profile;
    std::future<TuningOutcome> running = std::async(std::launch::async, CarryOut, std::move(order));
    constexpr Duration kPoll = std::chrono::milliseconds(50);
    while (running.wait_for(Duration::zero()) != std::future_status::ready) co_await live::Sleep(&context_.loop, kPoll);

    const TuningOutcome outcome = running.get();
    Conclude(outcome, name, revision);
    // Each failed attempt sets values and sets them back, so it is repeated seldom.
    constexpr int kIntervalsAfterFailure = 5;
    const Duration pause = options_.drift_interval * (outcome.tuned ? 1 : kIntervalsAfterFailure);
    due_ = context_.loop.Elapsed() + pause;
    co_return pause;
  }

  void Conclude(const TuningOutcome& outcome, const std::string& name, const std::string& revision) {
    if (!outcome.restart_failure.empty()) restart_failure_ = outcome.restart_failure;
    const Tuned tuned = outcome.tuned.value_or(Tuned());
    Report report{.profile = tuned.profile.empty() ? name : tuned.profile,
                  .revision = revision,
                  .failure = outcome.tuned ? tuned.failure : outcome.tuned.error().message,
                  .restart = tuned.restart,
                  .restart_reason = tuned.restart_reason,
                  .may_reboot = options_.reboot,
                  .boot_id = context_.host.BootId(),
                  .handler = outcome.handler,
                  .warnings = tuned.warnings};
    if (report.failure.empty()) report.failure = restart_failure_;
    const bool news = ran_for_ != revision;
    if (!report.failure.empty() && (!report_ || report_->failure != report.failure)) {
      Tell("TuningFailed", true, fmt::format("profile {}: {}", report.profile, report.failure));
    }
    if (!tuned.drift.empty()) {
      const size_t more = tuned.drift.size() - 1;
      Tell("TuningDrift", true,
           fmt::format("mended {}{}", tuned.drift.front(), more == 0 ? "" : fmt::format(", and {} more", more)));
    } else if (news && !tuned.changes.made.empty()) {
      Tell(revision.empty() ? "TuningReverted" : "TuningApplied", false,
           fmt::format("profile {}: changed {} settings", report.profile, tuned.changes.made.size()));
    }
    report_ = tuned.profile.empty() && report.failure.empty() ? std::nullopt : std::optional(std::move(report));
    ran_for_ = revision;
    reconciler_.Touch(kReportKey);
  }

  void Tell(std::string_view reason, bool warning, const std::string& message) const {
    (warning ? LogWarning : LogInfo)(message);
    context_.services.events.Add({.type = {"v1", "Node"},
                                  .about = context_.state.node->ref(),
                                  .warning = warning,
                                  .reason = reason,
                                  .message = message});
  }

  live::Task<live::Revisit> Publish() {
    const api::Meta& node = *context_.state.node;
    const std::string wanted = report_ ? Encode(*report_) : "";
    const std::string* shown = Find(node.annotations, tuning::kReportAnnotation);
    if (!ran_for_ || wanted == (shown == nullptr ? "" : *shown)) co_return std::nullopt;
    kube::Request request = live::Annotate(node.uid, tuning::kReportAnnotation, wanted).To({"v1", "nodes"}, node.ref());
    const kube::Reply reply = co_await context_.services.writes.Send(live::Lane::kBackground, std::move(request));
    if (!reply.ok()) co_return Fail(reply.Describe());
    co_return std::nullopt;
  }

  const Context& context_;
  TuningOptions options_;
  live::Feed* profiles_ = nullptr;
  live::Feed* tuned_ = nullptr;
  tuning::Catalogue catalogue_;

  // The revision of the last run, its result, and when to look for drift.
  std::optional<std::string> ran_for_;
  std::optional<Report> report_;
  Duration due_{};
  // The last call to restart that was followed.
  std::optional<Turn> answered_;
  std::string restart_failure_;
  live::Reconciler reconciler_;
};

}  // namespace

std::unique_ptr<Part> MakeTuningPart(const Context& context, const TuningOptions& options) {
  return std::make_unique<TuningPart>(context, options);
}

}  // namespace berth::agent
