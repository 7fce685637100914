#include "model/tuning/node_marks.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/json.h"
#include "k8s/api/settings.h"

namespace berth::tuning {
namespace {

constexpr int kMarkVersion = 1;
// Each in the order of its enumerators.
constexpr std::array<std::string_view, 3> kRestartWords = {"none", "kubelet", "reboot"};
constexpr std::array<std::string_view, 7> kStepWords = {"WaitingForGangs", "Draining", "Restarting", "Releasing",
                                                        "Replacing",       "Testing",  "Failed"};
constexpr std::array<std::string_view, 5> kCauseWords = {"tuning", "driverPod", "hostDriver", "reboot", "reset"};

constexpr auto kUpkeepTexts = std::to_array<std::pair<const char*, std::string Upkeep::*>>({
    {"bootID", &Upkeep::boot_id},
    {"request", &Upkeep::request},
    {"reason", &Upkeep::reason},
    {"wantedDriver", &Upkeep::wanted_driver},
    {"installedDriver", &Upkeep::installed_driver},
    {"failure", &Upkeep::failure},
});

std::string FinishMark(nlohmann::json mark) {
  mark["version"] = kMarkVersion;
  return mark.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Gives the annotation to `read`, which may throw FieldError. Returns why it cannot be read, or nothing.
std::string ReadMark(std::string_view key, const std::string& text, const std::function<void(api::Json)>& read) {
  const auto unreadable = [&](std::string_view cause) { return fmt::format("cannot read {}: {}", key, cause); };
  api::JsonParser parser;
  const Result<api::Json> mark = parser.Parse(text);
  if (!mark) return unreadable(mark.error().message);
  try {
    if ((*mark)["version"].Int() != kMarkVersion) return unreadable("another release of berth wrote it");
    read(*mark);
    return "";
  } catch (const api::FieldError& error) {
    return unreadable(error.what());
  }
}

}  // namespace

std::string_view NameOf(Turn::Step step) { return kStepWords.at(std::to_underlying(step)); }

std::string Encode(const Report& report) {
  nlohmann::json mark;
  mark["profile"] = report.profile;
  mark["revision"] = report.revision;
  mark["restart"] = kRestartWords.at(std::to_underlying(report.restart));
  mark["mayReboot"] = report.may_reboot;
  mark["bootID"] = report.boot_id;
  mark["handler"] = report.handler;
  if (!report.failure.empty()) mark["failure"] = report.failure;
  if (!report.restart_reason.empty()) mark["restartReason"] = report.restart_reason;
  if (!report.warnings.empty()) mark["warnings"] = report.warnings;
  return FinishMark(std::move(mark));
}

std::string Encode(const Turn& turn) {
  nlohmann::json mark;
  mark["profile"] = turn.profile;
  mark["revision"] = turn.revision;
  mark["bootID"] = turn.boot_id;
  mark["step"] = NameOf(turn.step);
  mark["since"] = FormatTime(turn.since);
  mark["wasCordoned"] = turn.was_cordoned;
  if (turn.had_gpus) mark["hadGPUs"] = true;
  if (turn.cause != Turn::Cause::kTuning) mark["cause"] = kCauseWords.at(std::to_underlying(turn.cause));
  if (turn.gpus > 0) mark["gpus"] = turn.gpus;
  if (!turn.message.empty()) mark["message"] = turn.message;
  return FinishMark(std::move(mark));
}

std::optional<Report> ReportOf(const api::Labels& annotations) {
  const std::string* text = Find(annotations, kReportAnnotation);
  if (text == nullptr) return std::nullopt;
  Report report;
  const std::string unreadable = ReadMark(kReportAnnotation, *text, [&](api::Json mark) {
    report.profile = mark["profile"].String();
    report.revision = mark["revision"].String();
    report.failure = mark["failure"].String();
    report.restart = api::ReadChoice<Restart>(mark["restart"], kRestartWords);
    report.restart_reason = mark["restartReason"].String();
    report.may_reboot = mark["mayReboot"].Bool();
    report.boot_id = mark["bootID"].String();
    report.handler = mark["handler"].String();
    report.warnings = mark["warnings"].Strings();
  });
  if (!unreadable.empty()) report.failure = unreadable;
  return report;
}

std::optional<Turn> TurnOf(const api::Labels& annotations) {
  const std::string* text = Find(annotations, kTurnAnnotation);
  if (text == nullptr) return std::nullopt;
  Turn turn;
  const std::string unreadable = ReadMark(kTurnAnnotation, *text, [&](api::Json mark) {
    turn.profile = mark["profile"].String();
    turn.revision = mark["revision"].String();
    turn.boot_id = mark["bootID"].String();
    turn.step = api::ReadChoice<Turn::Step>(mark["step"], kStepWords);
    turn.since = mark["since"].Time().value_or(Instant());
    turn.was_cordoned = mark["wasCordoned"].Bool();
    turn.had_gpus = mark["hadGPUs"].Bool();
    if (mark["cause"]) turn.cause = api::ReadChoice<Turn::Cause>(mark["cause"], kCauseWords);
    turn.gpus = mark["gpus"].Int();
    turn.message = mark["message"].String();
  });
  if (unreadable.empty()) return turn;
  return Turn{.step = Turn::Step::kFailed, .was_cordoned = true, .message = unreadable};
}

std::string Encode(const Upkeep& upkeep) {
  nlohmann::json mark;
  for (const auto& [key, field] : kUpkeepTexts) {
    if (!(upkeep.*field).empty()) mark[key] = upkeep.*field;
  }
  mark["released"] = upkeep.released;
  mark["usableGPUs"] = upkeep.usable_gpus;
  mark["remedy"] = kRemedyWords.at(std::to_underlying(upkeep.remedy));
  return FinishMark(std::move(mark));
}

std::optional<Upkeep> UpkeepOf(const api::Labels& annotations) {
  const std::string* text = Find(annotations, kUpkeepAnnotation);
  if (text == nullptr) return std::nullopt;
  Upkeep upkeep;
  const std::string unreadable = ReadMark(kUpkeepAnnotation, *text, [&](api::Json mark) {
    for (const auto& [key, field] : kUpkeepTexts) upkeep.*field = mark[key].String();
    upkeep.released = mark["released"].Bool();
    upkeep.usable_gpus = mark["usableGPUs"].Int();
    upkeep.remedy = api::ReadChoice<Remedy>(mark["remedy"], kRemedyWords);
  });
  return unreadable.empty() ? std::optional(std::move(upkeep)) : std::nullopt;
}

std::string EncodeStranded(const std::set<std::string>& pods) {
  nlohmann::json mark;
  mark["pods"] = pods;
  return pods.empty() ? "" : FinishMark(std::move(mark));
}

std::set<std::string> StrandedOf(const api::Labels& annotations) {
  std::set<std::string> pods;
  if (const std::string* text = Find(annotations, kStrandedAnnotation)) {
    ReadMark(kStrandedAnnotation, *text, [&](api::Json mark) {
      for (const std::string& uid : mark["pods"].Strings()) pods.insert(uid);
    });
  }
  return pods;
}

}  // namespace berth::tuning
