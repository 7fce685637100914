#include "controllers/cleanup/reaper.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/log.h"
#include "k8s/api/decode.h"
#include "k8s/runtime/deletion.h"
#include "k8s/runtime/metrics.h"

namespace berth::cleanup {
namespace {

using live::Lane;

constexpr live::Metric kGpusReleased = {"berth_cleanup_gpus_released_total",
                                        "GPUs given back by clean-up, or that a dry run would have given back."};
constexpr live::Metric kWorkloadsEnded = {"berth_cleanup_workloads_total",
                                          "Workloads ended by clean-up, or that a dry run would have ended."};

// The plural that Kubernetes' own tools guess. A kind with another is not found, and so is left alone.
kube::Resource ResourceOf(const Subject& subject) {
  std::string plural = subject.kind;
  for (char& letter : plural) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (plural.ends_with('y')) plural.back() = 'i';
  plural += plural.ends_with('s') || subject.kind.ends_with('y') ? "es" : "s";
  return {.api_version = subject.api_version, .plural = plural};
}

// Nothing of a service need be lost to stop it.
bool IsScaledDown(const Subject& subject) { return subject.api_version == "apps/v1"; }

std::string_view FateOf(const Subject& subject) { return IsScaledDown(subject) ? "scaled to zero" : "deleted"; }

std::string Describe(const Subject& subject) { return fmt::format("{} {}", subject.kind, subject.ref.key()); }

std::string Reason(const Case& each, Instant since) {
  return fmt::format("{} since {}", WordsOf(each.cause).phrase, FormatTime(since));
}

std::string WarningOf(const Case& each, const Clock& clock) {
  return fmt::format("{}{} {} be {} at {}: {}. To keep it, annotate it with {}=off", clock.dry_run ? "Dry run: " : "",
                     Describe(each.subject), clock.dry_run ? "would" : "will", FateOf(each.subject),
                     FormatTime(clock.deadline.value_or(clock.since)), Reason(each, clock.since), kModeKey);
}

// An event's type must outlive it. A cluster has few kinds.
std::string_view Lasting(const std::string& word) {
  static std::set<std::string> words;
  return *words.insert(word).first;
}

live::Event EventOn(const Subject& subject, std::string_view reason, const std::string& message, bool warning) {
  return {.type = {.api_version = Lasting(subject.api_version), .kind = Lasting(subject.kind)},
          .about = subject.ref,
          .warning = warning,
          .reason = reason,
          .message = message};
}

void CountEnd(Cause cause, bool dry_run, int64_t workloads, int64_t gpus) {
  const live::MetricLabels labels = {{"cause", std::string(WordsOf(cause).name)},
                                     {"dry_run", dry_run ? "true" : "false"}};
  live::Count(kWorkloadsEnded, labels, static_cast<double>(workloads));
  live::Count(kGpusReleased, labels, static_cast<double>(gpus));
}

live::Write EndingOf(const Case& each, const api::Meta& fresh) {
  if (IsScaledDown(each.subject)) {
    return {.body = fmt::format(R"({{"metadata":{{{},"annotations":{{"{}":null}}}},"spec":{{"replicas":0}}}})",
                                live::Guard(fresh), WordsOf(each.cause).clock_key),
            .last = true};
  }
  return live::DeleteIf(live::Guard(fresh));
}

}  // namespace

Reaper::Reaper(const live::Services& services, const Settings& settings) : services_(services), settings_(settings) {
  for (const Cause cause : {Cause::kFinished, Cause::kIdle, Cause::kGpusIdle}) CountEnd(cause, false, 0, 0);
}

bool Reaper::Wanted(const Case& each) {
  const Result<std::optional<Rule>> rule = RuleFor(each.cause, each.scopes);
  if (rule) return rule->has_value();
  const std::string& problem = rule.error().message;
  if (std::exchange(notes_[each.subject.ref.uid].problem, problem) != problem) {
    Tell(each, "InvalidCleanup", fmt::format("{} is left alone: {}", Describe(each.subject), problem), true);
  }
  return false;
}

bool Reaper::HasWork(const Case& each) const {
  const Notes* notes = Find(notes_, each.subject.ref.uid);
  return each.reading.state == Reading::State::kIdle || each.has_clock ||
         (each.cause == Cause::kGpusIdle && notes != nullptr && notes->gpu_clock);
}

live::Task<live::Revisit> Reaper::Tend(Case each) {
  if (!HasWork(each)) co_return std::nullopt;
  const Result<std::optional<api::Meta>> fetched = co_await Fetch(each.subject);
  if (!fetched) co_return std::unexpected(fetched.error());
  if (!*fetched) co_return std::nullopt;
  const api::Meta& fresh = **fetched;

  each.scopes.insert(each.scopes.begin(), ScopeOf(each.subject.kind, fresh));
  std::optional<Rule> rule = RuleFor(each.cause, each.scopes).value_or(std::nullopt);
  if (rule) rule->dry_run = rule->dry_run || settings_.dry_run;
  const std::string* text = Find(fresh.annotations, WordsOf(each.cause).clock_key);
  const std::optional<Clock> stored = text != nullptr ? DecodeClock(*text, fresh.uid) : std::nullopt;
  const Instant now = services_.loop.Now();
  const Move move = NextMove(stored, each.reading, rule, settings_.notice, now);

  Result<> done;
  if (move.kind == Move::Kind::kEnd) {
    done = co_await End(&each, &fresh, stored->since);
    co_return done ? live::Revisit() : std::unexpected(done.error());
  }
  if (move.kind == Move::Kind::kWarn) done = co_await Announce(&each, "CleanupScheduled", WarningOf(each, *move.clock));
  if (done && (move.clock != stored || (text != nullptr && !stored))) done = co_await Store(&each, &fresh, move.clock);
  if (!done) co_return std::unexpected(done.error());

  if (move.kind == Move::Kind::kReportDryRun) {
    const int64_t gpus = each.gpus();
    CountEnd(each.cause, true, 1, gpus);
    Tell(each, "WouldCleanUp",
         fmt::format("Dry run: {} would now be {}, giving back {} GPU{}: {}", Describe(each.subject),
                     FateOf(each.subject), gpus, gpus == 1 ? "" : "s", Reason(each, move.clock->since)),
         false);
  } else if (stored && stored->deadline && !(move.clock && move.clock->deadline)) {
    const std::string& detail = each.reading.detail;
    Tell(each, "CleanupCancelled",
         fmt::format("The deadline of {} no longer holds{}{}", Describe(each.subject), detail.empty() ? "" : ": ",
                     detail),
         false);
  }
  co_return move.next ? std::optional(*move.next - now) : std::nullopt;
}

live::Task<Result<std::optional<api::Meta>>> Reaper::Fetch(Subject subject) {
  kube::Request request{.path = ResourceOf(subject).Path(subject.ref.ns, subject.ref.name),
                        .accept = kube::kMetadataOnly};
  const kube::Reply reply = co_await services_.writes.Send(Lane::kBackground, std::move(request));
  if (reply.code == 404) co_return std::nullopt;
  if (!reply.ok()) co_return Fail(fmt::format("reading {}: {}", Describe(subject), reply.Describe()));
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(reply.body);
  if (!json) co_return std::unexpected(json.error());
  try {
    api::Meta meta = api::DecodeMeta((*json)["metadata"], subject.ref.ns);
    if (meta.uid != subject.ref.uid || meta.deleted) co_return std::nullopt;
    co_return meta;
  } catch (const api::FieldError& error) {
    co_return Fail(error.what());
  }
}

// The deadline is stored only once the warning is, so that nothing ends unannounced.
live::Task<Result<>> Reaper::Announce(const Case* each, std::string_view reason, std::string message) {
  live::Event event = EventOn(each->subject, reason, message, true);
  const kube::Reply reply = co_await services_.events.Send(std::move(event));
  if (!reply.ok() && reply.code != 409) co_return Fail("recording the warning: " + reply.Describe());
  if (each->bystander) services_.events.Add(EventOn(*each->bystander, reason, message, true));
  LogInfo(message);
  co_return Result<>();
}

live::Task<Result<>> Reaper::Store(const Case* each, const api::Meta* fresh, std::optional<Clock> clock) {
  kube::Request request =
      live::Annotate(fresh->uid, WordsOf(each->cause).clock_key, clock ? EncodeClock(*clock, fresh->uid) : "")
          .To(ResourceOf(each->subject), fresh->ref());
  if (each->cause == Cause::kGpusIdle && clock) notes_[fresh->uid].gpu_clock = true;
  const kube::Reply reply = co_await services_.writes.Send(Lane::kBackground, std::move(request));
  if (!reply.ok() && reply.code != 404) co_return Fail("storing its clock: " + reply.Describe());
  if (Notes* notes = Find(notes_, fresh->uid); notes != nullptr && each->cause == Cause::kGpusIdle) {
    notes->gpu_clock = clock.has_value();
  }
  co_return Result<>();
}

// Sent once, in the urgent lane, so that it rests on a reading of moments ago. A retry takes a new one.
live::Task<Result<>> Reaper::End(const Case* each, const api::Meta* fresh, Instant since) {
  const int64_t gpus = each->gpus();
  kube::Request request = EndingOf(*each, *fresh).To(ResourceOf(each->subject), fresh->ref());
  const kube::Reply reply = co_await services_.writes.Send(Lane::kUrgent, std::move(request));
  if (reply.code == 404) co_return Result<>();
  if (!reply.ok()) co_return Fail("ending it: " + reply.Describe());
  CountEnd(each->cause, false, 1, gpus);
  Tell(*each, "CleanedUp",
       fmt::format("{} was {}, giving back {} GPU{}: {}", Describe(each->subject), FateOf(each->subject), gpus,
                   gpus == 1 ? "" : "s", Reason(*each, since)),
       false);
  co_return Result<>();
}

void Reaper::Tell(const Case& each, std::string_view reason, const std::string& message, bool warning) {
  warning ? LogWarning(message) : LogInfo(message);
  services_.events.Add(EventOn(each.subject, reason, message, warning));
  if (each.bystander) services_.events.Add(EventOn(*each.bystander, reason, message, warning));
}

}  // namespace berth::cleanup
