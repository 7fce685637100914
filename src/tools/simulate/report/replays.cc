#include "tools/simulate/report/replays.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "tools/simulate/report/comparison.h"

namespace berth::simulate {
namespace {

constexpr size_t kMostUsersShown = 20;

// A time that would be longer if the replay went on.
std::string SpanOrMore(double seconds, bool more) { return (more ? "over " : "") + ShortSpan(seconds); }

Judged Shorter(double seconds, bool more = false) {
  return {.text = SpanOrMore(seconds, more), .cost = seconds, .at_least = more};
}

// Judged by the first.
Judged Both(Judged first, const Judged& second) {
  first.text += " / " + second.text;
  return first;
}

Judged Absent() { return {.text = "-"}; }

Judged MeanAndWorst(const WaitFigures* wait) {
  if (wait == nullptr || wait->jobs == 0) return Absent();
  const bool more = wait->left_waiting > 0;
  return Both(Shorter(wait->mean_total, more), Shorter(wait->worst_total, more));
}

std::string CountOf(size_t part, size_t whole) { return fmt::format("{} of {}", part, whole); }

Judged MoreOf(size_t part, size_t whole) {
  if (whole == 0) return {.text = CountOf(part, whole)};
  return {.text = CountOf(part, whole), .cost = -static_cast<double>(part) / static_cast<double>(whole)};
}

Table WaitTable(const std::vector<Replayed>& replays, const std::string& by) {
  return TableOf("Mean / worst total wait, by " + by, replays);
}

Table QueueWaitTable(const std::vector<Replayed>& replays) {
  Table table = WaitTable(replays, "queue");
  std::set<std::string> names;
  for (const Replayed& replay : replays) {
    for (const auto& [name, figures] : replay.summary.queues) names.insert(name);
  }
  for (const std::string& name : names) {
    AddRow(table, name, replays, [&](const Replayed& replay) {
      const QueueFigures* queue = Find(replay.summary.queues, name);
      return MeanAndWorst(queue != nullptr ? &queue->wait : nullptr);
    });
  }
  return table;
}

// Those who wait longest under any of the policies come first.
Table UserWaitTable(const std::vector<Replayed>& replays) {
  StringMap<double> longest;
  for (const Replayed& replay : replays) {
    for (const auto& [name, wait] : replay.summary.by_user) longest[name] = std::max(longest[name], wait.mean_total);
  }
  std::vector<std::pair<std::string, double>> users(longest.begin(), longest.end());
  std::ranges::stable_sort(users, std::greater(), [](const auto& user) { return user.second; });
  Table table = WaitTable(replays, users.size() > kMostUsersShown
                                       ? fmt::format("user (worst {})", CountOf(kMostUsersShown, users.size()))
                                       : "user");
  users.resize(std::min(users.size(), kMostUsersShown));
  for (const auto& user : users) {
    AddRow(table, user.first, replays,
           [&](const Replayed& replay) { return MeanAndWorst(Find(replay.summary.by_user, user.first)); });
  }
  return table;
}

nlohmann::json JsonOf(const RestartFigures& restarts) {
  return {{"interruptions", restarts.interruptions}, {"restartedWithinAMinute", restarts.within_a_minute},
          {"neverRestarted", restarts.never},        {"meanRestartSeconds", restarts.mean},
          {"medianRestartSeconds", restarts.median}, {"p99RestartSeconds", restarts.p99},
          {"maxRestartSeconds", restarts.worst}};
}

nlohmann::json JsonOf(const ErrorFigures& errors) {
  return {{"estimated", errors.jobs},
          {"medianErrorSeconds", errors.median},
          {"p90ErrorSeconds", errors.p90},
          {"meanLatenessSeconds", errors.mean_lateness},
          {"medianWaitSeconds", errors.median_wait}};
}

void AddOptionalFigures(const Replayed& replay, nlohmann::json& json) {
  if (const std::optional<FaultFigures>& faults = replay.summary.faults) {
    nlohmann::json& entry = json["faults"] = JsonOf(faults->all);
    entry["nodeFaults"] = replay.history.faults;
    entry["lost"] = faults->lost;
    entry["withinShare"] = JsonOf(faults->within_share);
  }
  if (const std::optional<EstimateFigures>& estimates = replay.summary.estimates) {
    nlohmann::json& entry = json["estimates"] = JsonOf(estimates->all);
    entry["waited"] = estimates->waited;
    entry["kinds"] = nlohmann::json::array();
    for (const auto& [kind, errors] : estimates->by_kind) entry["kinds"].emplace_back(JsonOf(errors))["name"] = kind;
  }
}

nlohmann::json JsonOf(const WaitFigures& wait) {
  return {{"jobs", wait.jobs},
          {"started", wait.started},
          {"leftWaiting", wait.left_waiting},
          {"meanWaitSeconds", wait.mean},
          {"medianWaitSeconds", wait.median},
          {"p99WaitSeconds", wait.p99},
          {"maxWaitSeconds", wait.worst},
          {"meanTotalWaitSeconds", wait.mean_total},
          {"maxTotalWaitSeconds", wait.worst_total}};
}

nlohmann::json JsonOfReplay(const Replayed& replay) {
  const Summary& summary = replay.summary;
  nlohmann::json json = JsonOf(summary.wait);
  json["name"] = replay.name;
  json["unit"] = summary.unit;
  json["capacity"] = summary.capacity;
  json["finished"] = replay.history.finished;
  json["evictions"] = summary.evictions;
  json["mostEvictions"] = summary.most_evictions;
  json["goodput"] = summary.goodput;
  json["allocated"] = summary.allocated;
  json["allocatedWhileQueued"] = summary.allocated_while_queued;
  json["lostToEviction"] = summary.lost_to_eviction;
  json["windowSeconds"] = ToSeconds(summary.window);
  json["queuedSeconds"] = ToSeconds(summary.queued);
  json["endSeconds"] = ToSeconds(replay.history.end);
  for (size_t i = 0; i < kSizeClasses.size(); ++i) {
    json["sizes"].emplace_back(JsonOf(summary.by_size.at(i)))["minGpus"] = kSizeClasses.at(i).least_gpus;
  }
  for (size_t i = 0; i < kLengthClasses.size(); ++i) {
    json["lengths"].emplace_back(JsonOf(summary.by_length.at(i)))["minSeconds"] = kLengthClasses.at(i).least_seconds;
  }
  json["users"] = nlohmann::json::array();
  for (const auto& [name, wait] : summary.by_user) json["users"].emplace_back(JsonOf(wait))["name"] = name;
  AddOptionalFigures(replay, json);
  json["queues"] = nlohmann::json::array();
  for (const auto& [name, figures] : summary.queues) {
    nlohmann::json& queue = json["queues"].emplace_back(JsonOf(figures.wait));
    queue["name"] = name;
    queue["deserved"] = figures.deserved;
    queue["meanAllocated"] = figures.allocated;
    queue["evictions"] = figures.evictions;
  }
  return json;
}

}  // namespace

Table OverviewTable(const std::vector<Replayed>& replays) {
  Table table = TableOf("", replays);
  const std::string& unit = replays.front().summary.unit;
  const auto add = [&](std::string name, const auto& cell) {
    AddRow(table, std::move(name), replays, [&](const Replayed& replay) { return cell(replay.summary); });
  };
  add(unit + "s", [](const Summary& s) { return Amount(s.capacity); });
  add("Jobs started", [](const Summary& s) { return MoreOf(s.wait.started, s.wait.jobs); });
  AddRow(table, "Jobs finished", replays,
         [](const Replayed& replay) { return MoreOf(replay.history.finished, replay.summary.wait.jobs); });
  add("Mean wait", [](const Summary& s) { return Shorter(s.wait.mean, s.wait.started < s.wait.jobs); });
  add("Median wait", [](const Summary& s) { return Shorter(s.wait.median); });
  add("99th percentile", [](const Summary& s) { return Shorter(s.wait.p99); });
  add("Worst wait", [](const Summary& s) { return Shorter(s.wait.worst, s.wait.started < s.wait.jobs); });
  add("Mean / worst total wait", [](const Summary& s) { return MeanAndWorst(&s.wait); });
  add("Allocated", [](const Summary& s) { return Higher(s.allocated); });
  add("Allocated while jobs queue",
      [](const Summary& s) { return s.queued > Duration() ? Higher(s.allocated_while_queued) : Absent(); });
  add("Evictions", [](const Summary& s) { return Fewer(s.evictions); });
  add("Most evictions of one job", [](const Summary& s) { return Fewer(s.most_evictions); });
  add(unit + " time lost to eviction", [](const Summary& s) { return Lower(s.lost_to_eviction); });
  add("Goodput", [](const Summary& s) { return Higher(s.goodput); });
  return table;
}

std::vector<Table> WaitTables(const std::vector<Replayed>& replays) {
  std::vector<Table> tables = {WaitTable(replays, replays.front().summary.unit + "s"), WaitTable(replays, "length"),
                               QueueWaitTable(replays)};
  for (size_t i = 0; i < kSizeClasses.size(); ++i) {
    AddRow(tables[0], std::string(kSizeClasses.at(i).name), replays,
           [&](const Replayed& replay) { return MeanAndWorst(&replay.summary.by_size.at(i)); });
  }
  for (size_t i = 0; i < kLengthClasses.size(); ++i) {
    AddRow(tables[1], std::string(kLengthClasses.at(i).name), replays,
           [&](const Replayed& replay) { return MeanAndWorst(&replay.summary.by_length.at(i)); });
  }
  if (Table users = UserWaitTable(replays); !users.rows.empty()) tables.push_back(std::move(users));
  return tables;
}

std::optional<Table> FaultTable(const std::vector<Replayed>& replays) {
  if (!replays.front().summary.faults) return std::nullopt;
  Table table = TableOf("Faults", replays);
  AddRow(table, "Nodes that went down", replays,
         [](const Replayed& replay) { return std::to_string(replay.history.faults); });
  const auto add = [&](std::string name, const auto& cell) {
    AddRow(table, std::move(name), replays,
           [&](const Replayed& replay) { return cell(replay.summary.faults.value_or(FaultFigures())); });
  };
  add(replays.front().summary.unit + " time lost to faults", [](const FaultFigures& f) { return Lower(f.lost); });
  add("Restarts within a minute",
      [](const FaultFigures& f) { return MoreOf(f.all.within_a_minute, f.all.interruptions); });
  add("The same, within the queue's share",
      [](const FaultFigures& f) { return MoreOf(f.within_share.within_a_minute, f.within_share.interruptions); });
  add("Median / worst time to restart", [](const FaultFigures& f) {
    return f.all.interruptions == 0 ? Absent() : Both(Shorter(f.all.median), Shorter(f.all.worst, f.all.never > 0));
  });
  return table;
}

std::optional<Table> EstimateTable(const std::vector<Replayed>& replays) {
  if (!replays.front().summary.estimates) return std::nullopt;
  Table table = TableOf("Estimated starts", replays);
  const auto add = [&](std::string name, const auto& cell) {
    AddRow(table, std::move(name), replays,
           [&](const Replayed& replay) { return cell(replay.summary.estimates.value_or(EstimateFigures())); });
  };
  const auto error = [](const ErrorFigures* errors) {
    return errors == nullptr || errors->jobs == 0 ? Absent() : Both(Shorter(errors->median), Shorter(errors->p90));
  };
  add("Waiting jobs that had one", [](const EstimateFigures& e) { return MoreOf(e.all.jobs, e.waited); });
  add("Their median wait",
      [](const EstimateFigures& e) { return e.all.jobs == 0 ? "-" : ShortSpan(e.all.median_wait); });
  add("Median / 90th percentile error", [&](const EstimateFigures& e) { return error(&e.all); });
  std::set<std::string> kinds;
  for (const Replayed& replay : replays) {
    if (!replay.summary.estimates) continue;
    for (const auto& [kind, errors] : replay.summary.estimates->by_kind) kinds.insert(kind);
  }
  for (const std::string& kind : kinds) {
    add("The same, where " + kind, [&](const EstimateFigures& e) { return error(Find(e.by_kind, kind)); });
  }
  return table;
}

std::string ReplaysAsJson(const std::vector<Replayed>& replays) { return ComparisonAsJson(replays, JsonOfReplay); }

}  // namespace berth::simulate
