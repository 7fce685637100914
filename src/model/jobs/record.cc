#include "model/jobs/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "model/jobs/documents.h"

namespace berth::jobs {
namespace {

constexpr int kRecordFormat = 1;
constexpr std::string_view kFateLetters = "umsf";
constexpr size_t kLongestFates = 1'000'000;

// In runs, such as "3s1f4m".
std::string EncodeFates(const std::vector<Fate>& fates) {
  std::string text;
  for (auto run = fates.begin(); run != fates.end();) {
    const auto end = std::find_if(run, fates.end(), [&](Fate fate) { return fate != *run; });
    text += fmt::format("{}{}", end - run, kFateLetters[std::to_underlying(*run)]);
    run = end;
  }
  return text;
}

std::vector<Fate> DecodeFates(api::Json json) {
  std::vector<Fate> fates;
  for (std::string_view text = json.View(); !text.empty();) {
    uint32_t count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    const size_t fate = end == text.end() ? std::string_view::npos : kFateLetters.find(*end);
    if (error != std::errc() || fate == std::string_view::npos || fates.size() + count > kLongestFates) {
      json.Reject("is damaged");
    }
    fates.insert(fates.end(), count, static_cast<Fate>(fate));
    text = std::string_view(end + 1, text.end());
  }
  return fates;
}

Scope DecodeScope(api::Json json) {
  return {.task = json["task"].String(),
          .first = api::DecodeCount(json["first"]),
          .last = api::DecodeCount(json["last"]),
          .spares_succeeded = json["sparesSucceeded"].Bool(),
          .excused = json["excused"].Bool()};
}

Trigger DecodeTrigger(api::Json json) {
  return {.event = EventNamed(json["event"].View()).value_or(Event::kAny),
          .task = json["task"].String(),
          .index = api::DecodeCount(json["index"]),
          .exit_code = api::DecodeInt32(json["exitCode"]),
          .action = ActionNamed(json["action"].View()).value_or(Action::kSyncJob),
          .due = json["due"].Time().value_or(Instant()),
          .excused = json["excused"].Bool()};
}

}  // namespace

std::span<const Fate> Record::FatesOf(std::string_view task) const {
  const std::vector<Fate>* known = Find(fates, task);
  return known != nullptr ? std::span(*known) : std::span<const Fate>();
}

std::string EncodeRecord(const Record& record) {
  Tree tree = {{"format", kRecordFormat}, {"version", record.version}, {"generation", record.generation}};
  if (record.provisioned != 0) tree["provisioned"] = record.provisioned;
  if (!record.command.empty()) tree["command"] = record.command;
  if (record.interrupted) tree["interrupted"] = FormatTime(*record.interrupted);
  for (const auto& [task, fates] : record.fates) tree["pods"][task] = EncodeFates(fates);
  for (const Scope& scope : record.restarting) {
    tree["restarting"].push_back({{"task", scope.task},
                                  {"first", scope.first},
                                  {"last", scope.last},
                                  {"sparesSucceeded", scope.spares_succeeded},
                                  {"excused", scope.excused}});
  }
  for (const Trigger& trigger : record.delayed) {
    tree["delayed"].push_back({{"event", NameOf(trigger.event)},
                               {"task", trigger.task},
                               {"index", trigger.index},
                               {"exitCode", trigger.exit_code},
                               {"action", NameOf(trigger.action)},
                               {"due", FormatMicroTime(trigger.due)},
                               {"excused", trigger.excused}});
  }
  return TextOf(tree);
}

std::optional<Record> DecodeRecord(std::string_view text) {
  api::JsonParser parser;
  const Result<api::Json> parsed = parser.Parse(text);
  if (!parsed) return std::nullopt;
  try {
    const api::Json json = *parsed;
    if (json["format"].Int() != kRecordFormat) return std::nullopt;
    Record record{.version = api::DecodeInt32(json["version"]),
                  .generation = json["generation"].Int(),
                  .provisioned = json["provisioned"].Int(),
                  .command = json["command"].String(),
                  .restarting = api::DecodeEach(json["restarting"], DecodeScope),
                  .delayed = api::DecodeEach(json["delayed"], DecodeTrigger),
                  .interrupted = json["interrupted"].Time()};
    json["pods"].ForEachField(
        [&](std::string_view task, api::Json fates) { record.fates.emplace(task, DecodeFates(fates)); });
    return record;
  } catch (const api::FieldError&) {
    return std::nullopt;
  }
}

}  // namespace berth::jobs
