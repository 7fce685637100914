#include "tools/cli/why_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "model/workload/sharing.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using cmdline::Colour;
using Document = nlohmann::ordered_json;

std::string NeedsOf(const core::Diagnosis& found) {
  std::string needed = found.needed.positive() ? fmt::format("{} {}", found.needed.ToString(), found.resource)
                                               : "more " + found.resource;
  if (found.limiting_queue.empty() && found.nodes == 0) return needed;
  const std::string free =
      found.free ? fmt::format(", {} {}", found.free->ToString(), found.limiting_queue.empty() ? "free" : "left") : "";
  const std::string where = found.limiting_queue.empty() ? fmt::format("on the {} node{} that it could use",
                                                                       found.nodes, found.nodes == 1 ? "" : "s")
                                                         : fmt::format("under queue \"{}\"", found.limiting_queue);
  const std::string whose = found.user_limited ? ", for user " + found.wait.user : "";
  return fmt::format("{}; {}{}: {} in use{}", needed, where, whose, found.in_use.ToString(), free);
}

std::string HoldersOf(const std::vector<core::Diagnosis::Holder>& holders, Instant now) {
  constexpr size_t kMostHolders = 3;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(holders.size(), kMostHolders); ++i) {
    const core::Diagnosis::Holder& each = holders[i];
    if (each.name.empty()) {
      parts.push_back("other namespaces have " + each.amount.ToString());
      continue;
    }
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
  const std::string estimate = wait.estimated_start ? "; estimated start " + FormatTime(*wait.estimated_start) : "";
  if (wait.reason == "WaitingForEviction" || wait.message.starts_with("Starting soon"))
    return estimate.empty() ? "" : "has its nodes" + estimate + ", when the notice ends";
  if (wait.reason == "Held") return "";
  const std::string start = estimate.empty() ? "" : fmt::format("{}, from {} run times", estimate, wait.estimate_kind);
  if (found.user_limited)
    return fmt::format("joins the line in queue \"{}\" once user {} holds less{}", wait.queue, wait.user, start);
  if (wait.place == 0) return fmt::format("none in queue \"{}\": no job that ends will let it start", wait.queue);
  return fmt::format("number {} of {} in queue \"{}\"{}", wait.place, found.line_length, wait.queue, start);
}

double Tenths(double gpus) { return std::round(gpus * 10) / 10; }

std::string OrderOf(const core::Diagnosis& found) {
  if (!found.ranking || found.wait.place == 0 || found.line_length < 2) return "";
  const core::Diagnosis::Ranking& ranking = *found.ranking;
  const std::string length = ranking.expected_length
                                 ? fmt::format("is expected to run for {} ({})", inspect::Age(*ranking.expected_length),
                                               ranking.learnt ? "learnt" : "declared")
                                 : "is of unknown length";
  return fmt::format("user {} holds {:g} GPU{} in the queue and has averaged {:g} lately; the job {}{}",
                     found.wait.user, Tenths(ranking.held_gpus), Tenths(ranking.held_gpus) == 1 ? "" : "s",
                     Tenths(ranking.recent_gpus), length, ranking.would_borrow ? ", and would borrow" : "");
}

std::string FirstFew(std::vector<std::string> items, std::string_view separator = ", ") {
  constexpr size_t kMost = 3;
  const size_t more = std::max(items.size(), kMost) - kMost;
  items.resize(items.size() - more);
  return fmt::format("{}{}", fmt::join(items, separator), more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string MovesOf(const std::vector<core::Diagnosis::Move>& moves) {
  std::vector<std::string> parts;
  parts.reserve(moves.size());
  for (const core::Diagnosis::Move& each : moves)
    parts.push_back(fmt::format("{} moves from {} to {}", each.name, FirstFew(each.from), FirstFew(each.to)));
  return "fits if " + FirstFew(std::move(parts), "; ");
}

std::string ConsentOf(const std::vector<core::Diagnosis::Move>& moves) {
  std::set<std::string> owners;
  for (const core::Diagnosis::Move& each : moves) {
    if (!each.movable) owners.insert(fmt::format("user {} (queue {})", each.user, each.queue));
  }
  if (owners.empty()) return "that work is movable, so berth may move it once this job has waited for reserveAfter";
  return fmt::format("{} would have to agree, with {}: \"true\"", FirstFew({owners.begin(), owners.end()}),
                     workload::kMovable);
}

// One for each of the first few, and one for the rest.
template <typename T>
std::vector<std::string> LinesOf(const std::vector<T>& items, std::string (*describe)(const T&)) {
  constexpr size_t kMost = 4;
  const size_t shown = items.size() <= kMost ? items.size() : kMost - 1;
  std::vector<std::string> lines;
  lines.reserve(kMost);
  for (size_t i = 0; i < shown; ++i) lines.push_back(describe(items[i]));
  if (shown < items.size()) lines.push_back(fmt::format("and {} more", items.size() - shown));
  return lines;
}

std::string DescribeBlocker(const core::Diagnosis::Blocker& blocker) {
  const std::string queue = blocker.queue.empty() ? "" : fmt::format(" (queue {})", blocker.queue);
  return fmt::format("{}{} {}{}", blocker.pod.empty() ? "a pod of another namespace" : blocker.pod, queue,
                     blocker.cause, blocker.until ? " until " + FormatTime(*blocker.until) : "");
}

std::string DescribeCordon(const core::Diagnosis::Cordon& cordon) {
  const bool cordoned = cordon.taint.empty() || cordon.taint == "berth.dev/cordoned";
  return fmt::format("{}node {} {}{}", cordon.device.empty() ? "" : cordon.device + " of ", cordon.node,
                     cordoned ? "is cordoned" : "has the taint " + cordon.taint,
                     cordon.reason.empty() ? "" : ": " + cordon.reason);
}

void AddBlockers(const core::Diagnosis& found, Document& json) {
  for (const auto& [key, blockers] :
       {std::pair("awaited", &found.awaited), std::pair("protected", &found.protected_pods)}) {
    for (const core::Diagnosis::Blocker& each : *blockers) {
      Document entry = {{"pod", each.pod}, {"queue", each.queue}, {"cause", each.cause}};
      if (each.until) entry["until"] = FormatTime(*each.until);
      json[key].push_back(std::move(entry));
    }
  }
  if (!found.eviction.empty()) json["reclaim"] = found.eviction;
  for (const core::Diagnosis::Cordon& each : found.cordons) {
    json["cordons"].push_back(
        {{"node", each.node}, {"device", each.device}, {"taint", each.taint}, {"reason", each.reason}});
  }
}

Document OrderAsJson(const core::Diagnosis::Ranking& ranking) {
  Document json = {{"heldGpus", Tenths(ranking.held_gpus)},
                   {"recentGpus", Tenths(ranking.recent_gpus)},
                   {"wouldBorrow", ranking.would_borrow}};
  if (ranking.expected_length) {
    json["expectedSeconds"] = std::chrono::floor<std::chrono::seconds>(*ranking.expected_length).count();
    json["lengthKind"] = ranking.learnt ? "learnt" : "declared";
  }
  return json;
}

void AddDiagnosis(const core::Diagnosis& found, Document& json) {
  json["queue"] = found.wait.queue;
  if (found.wait.place > 0) json["line"] = {{"place", found.wait.place}, {"length", found.line_length}};
  json["user"] = found.wait.user;
  if (found.ranking) json["order"] = OrderAsJson(*found.ranking);
  if (found.wait.estimated_start) {
    json["estimatedStart"] = FormatTime(*found.wait.estimated_start);
    json["estimateKind"] = found.wait.estimate_kind;
  }
  for (const core::Diagnosis::Move& each : found.moves) {
    json["moves"].push_back({{"name", each.name},
                             {"namespace", each.ns},
                             {"queue", each.queue},
                             {"user", each.user},
                             {"from", each.from},
                             {"to", each.to},
                             {"movable", each.movable}});
  }
  AddBlockers(found, json);
  if (found.resource.empty()) return;
  Document& need = json["need"] = {
      {"resource", found.resource}, {"amount", found.needed.ToString()}, {"inUse", found.in_use.ToString()}};
  if (!found.needed.positive()) need.erase("amount");
  if (found.free) need["free"] = found.free->ToString();
  found.limiting_queue.empty() ? need["nodes"] = found.nodes : need["limitingQueue"] = found.limiting_queue;
  if (found.user_limited) need["ofUser"] = true;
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
  const auto add_all = [&](const char* label, const std::vector<std::string>& lines, Colour colour = Colour::kNone) {
    for (const std::string& line : lines) add(&line == &lines.front() ? label : "", line, colour);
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
    add_all("Waits for", LinesOf(found->awaited, DescribeBlocker));
    add_all("Protected", LinesOf(found->protected_pods, DescribeBlocker));
    add("Reclaim", found->eviction);
    add_all("Cordons", LinesOf(found->cordons, DescribeCordon));
    add("Place", LineOf(*found));
    add("Order", OrderOf(*found));
    if (answer.only_borrows) {
      add("Budget", fmt::format("queue \"{}\" has no GPU-hours left this month, and only borrows", found->wait.queue),
          Colour::kYellow);
    }
    if (!found->moves.empty()) {
      add("Move", MovesOf(found->moves), Colour::kGreen);
      add("", ConsentOf(found->moves));
    }
  }
  if (!answer.avoided_nodes.empty()) {
    add("Nodes", fmt::format("jobs keep failing on {}, where pods now go last", FirstFew(answer.avoided_nodes)),
        Colour::kYellow);
  }
  add_all("Invalid", answer.unreadable, Colour::kYellow);
  add_all("Change", answer.remedies, Colour::kGreen);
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
  if (!answer.unreadable.empty()) json["invalidAnnotations"] = answer.unreadable;
  if (answer.only_borrows) json["onlyBorrows"] = true;
  if (!answer.avoided_nodes.empty()) json["avoidedNodes"] = answer.avoided_nodes;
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
