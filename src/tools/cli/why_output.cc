#include "tools/cli/why_output.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tools/cmdline/json_output.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using cmdline::Colour;
using Document = nlohmann::ordered_json;

std::string NeedsOf(const core::Diagnosis& found) {
  std::string needed = fmt::format("{} {}", found.needed.ToString(), found.resource);
  if (found.limiting_queue.empty() && found.nodes == 0) return needed;
  const std::string free =
      found.free ? fmt::format(", {} {}", found.free->ToString(), found.limiting_queue.empty() ? "free" : "left") : "";
  const std::string where = found.limiting_queue.empty() ? fmt::format("on the {} node{} that it could use",
                                                                       found.nodes, found.nodes == 1 ? "" : "s")
                                                         : fmt::format("under queue \"{}\"", found.limiting_queue);
  return fmt::format("{}; {}: {} in use{}", needed, where, found.in_use.ToString(), free);
}

std::string HoldersOf(const std::vector<core::Diagnosis::Holder>& holders, Instant now) {
  constexpr size_t kMostHolders = 3;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(holders.size(), kMostHolders); ++i) {
    const core::Diagnosis::Holder& each = holders[i];
    const std::string idle = each.without_pods.positive() ? fmt::format(", {} of them for pods that do not exist yet",
                                                                        each.without_pods.ToString())
                                                          : "";
    parts.push_back(fmt::format("{} has {}{} ({}, for {})", each.name, each.amount.ToString(), idle,
                                each.queue.empty() ? "another scheduler's" : "queue " + each.queue,
                                inspect::Age(now - each.since)));
  }
  if (holders.size() > kMostHolders) parts.push_back(fmt::format("and {} more", holders.size() - kMostHolders));
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string LineOf(const core::Diagnosis& found) {
  const core::WaitView& wait = found.wait;
  if (wait.reason == "WaitingForEviction") return "";
  if (wait.place == 0) return fmt::format("none in queue \"{}\": no job that ends will let it start", wait.queue);
  return fmt::format("number {} of {} in queue \"{}\"{}", wait.place, found.line_length, wait.queue,
                     wait.estimated_start ? "; estimated start " + FormatTime(*wait.estimated_start) : "");
}

void AddDiagnosis(const core::Diagnosis& found, Document& json) {
  json["queue"] = found.wait.queue;
  if (found.wait.place > 0) json["line"] = {{"place", found.wait.place}, {"length", found.line_length}};
  if (found.wait.estimated_start) json["estimatedStart"] = FormatTime(*found.wait.estimated_start);
  if (found.resource.empty()) return;
  Document& need = json["need"] = {
      {"resource", found.resource}, {"amount", found.needed.ToString()}, {"inUse", found.in_use.ToString()}};
  if (found.free) need["free"] = found.free->ToString();
  found.limiting_queue.empty() ? need["nodes"] = found.nodes : need["limitingQueue"] = found.limiting_queue;
  for (const core::Diagnosis::Holder& each : found.holders) {
    json["holders"].push_back({{"name", each.name},
                               {"queue", each.queue},
                               {"amount", each.amount.ToString()},
                               {"withoutPods", each.without_pods.ToString()},
                               {"since", FormatTime(each.since)}});
  }
}

}  // namespace

std::string AnswerAsText(const inspect::Answer& answer, Instant now) {
  cmdline::Table table;
  const auto add = [&](const char* label, const std::string& text, Colour colour = Colour::kNone) {
    if (!text.empty()) table.Add({"", {label, Colour::kBold}, {text, colour}});
  };
  add("Cause", answer.reason.empty() ? answer.message : fmt::format("{}: {}", answer.reason, answer.message),
      Colour::kYellow);
  if (const std::optional<inspect::ClauseCount>& clause = answer.clause) {
    add("Selector", fmt::format("{} matches {} of the {} devices of class {}", clause->clause, clause->matching,
                                clause->of, clause->device_class));
  }
  if (const std::optional<core::Diagnosis>& found = answer.diagnosis) {
    if (!found->resource.empty()) add("Needs", NeedsOf(*found));
    add("Held by", HoldersOf(found->holders, now));
    add("Place", LineOf(*found));
  }
  for (size_t i = 0; i < answer.remedies.size(); ++i) add(i == 0 ? "Change" : "", answer.remedies[i], Colour::kGreen);
  if (!answer.evictions.empty()) {
    const inspect::PastEviction& last = answer.evictions.front();
    const size_t more = answer.evictions.size() - 1;
    add("Evicted",
        fmt::format("{}, {} ago{}: {}", last.pod, inspect::Age(now - last.at),
                    more > 0 ? fmt::format(" (and {} more)", more) : "", last.message),
        Colour::kRed);
  }
  add("Note", answer.caveat);
  return fmt::format("{} {}\n{}", cmdline::Painted(answer.subject, Colour::kBold),
                     cmdline::Painted(answer.summary, Colour::kNone), table.Text());
}

std::string AnswerAsJson(const inspect::Answer& answer) {
  Document json = {{"subject", answer.subject},  {"state", answer.state},          {"summary", answer.summary},
                   {"reason", answer.reason},    {"message", answer.message},      {"holders", Document::array()},
                   {"changes", answer.remedies}, {"evictions", Document::array()}, {"note", answer.caveat}};
  if (answer.diagnosis) AddDiagnosis(*answer.diagnosis, json);
  if (const std::optional<inspect::ClauseCount>& clause = answer.clause) {
    json["selector"] = {{"request", clause->request},
                        {"deviceClass", clause->device_class},
                        {"clause", clause->clause},
                        {"matching", clause->matching},
                        {"devices", clause->of}};
  }
  for (const inspect::PastEviction& each : answer.evictions) {
    json["evictions"].push_back({{"pod", each.pod}, {"time", FormatTime(each.at)}, {"message", each.message}});
  }
  return cmdline::JsonText(json);
}

}  // namespace berth::cli
