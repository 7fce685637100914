#include "tools/simulate/report/replays.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "tools/simulate/report/comparison.h"

namespace berth::simulate {
namespace {

std::string MeanAndWorst(const WaitFigures& wait) {
  return wait.jobs == 0 ? "-" : fmt::format("{} / {}", ShortSpan(wait.mean), ShortSpan(wait.worst));
}

nlohmann::json JsonOf(const WaitFigures& wait) {
  return {{"started", wait.jobs},
          {"meanWaitSeconds", wait.mean},
          {"medianWaitSeconds", wait.median},
          {"p99WaitSeconds", wait.p99},
          {"maxWaitSeconds", wait.worst}};
}

nlohmann::json JsonOfReplay(const Replayed& replay) {
  const Summary& summary = replay.summary;
  nlohmann::json json = JsonOf(summary.wait);
  json["name"] = replay.name;
  json["unit"] = summary.unit;
  json["capacity"] = summary.capacity;
  json["jobs"] = summary.jobs;
  json["leftWaiting"] = replay.history.stuck.size();
  json["evictions"] = summary.evictions;
  json["meanTotalWaitSeconds"] = summary.mean_total_wait;
  json["allocated"] = summary.allocated;
  json["allocatedWhileQueued"] = summary.allocated_while_queued;
  json["lostToEviction"] = summary.lost_to_eviction;
  json["windowSeconds"] = ToSeconds(summary.window);
  json["queuedSeconds"] = ToSeconds(summary.queued);
  json["endSeconds"] = ToSeconds(replay.history.end);
  for (size_t i = 0; i < kSizeClasses.size(); ++i) {
    json["sizes"].emplace_back(JsonOf(summary.by_size.at(i)))["minGpus"] = kSizeClasses.at(i).least_gpus;
  }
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
  const auto add = [&](std::string name, std::string (*cell)(const Summary&)) {
    AddRow(table, std::move(name), replays, [&](const Replayed& replay) { return cell(replay.summary); });
  };
  add(unit + "s", [](const Summary& s) { return Amount(s.capacity); });
  add("Jobs started", [](const Summary& s) { return fmt::format("{} of {}", s.wait.jobs, s.jobs); });
  add("Mean wait", [](const Summary& s) { return ShortSpan(s.wait.mean); });
  add("Median wait", [](const Summary& s) { return ShortSpan(s.wait.median); });
  add("99th percentile", [](const Summary& s) { return ShortSpan(s.wait.p99); });
  add("Worst wait", [](const Summary& s) { return ShortSpan(s.wait.worst); });
  add("Mean wait, with those after eviction", [](const Summary& s) { return ShortSpan(s.mean_total_wait); });
  add("Allocated", [](const Summary& s) { return Percent(s.allocated); });
  add("Allocated while jobs queue",
      [](const Summary& s) { return s.queued > Duration() ? Percent(s.allocated_while_queued) : "-"; });
  add("Evictions", [](const Summary& s) { return std::to_string(s.evictions); });
  add(unit + " time lost to eviction", [](const Summary& s) { return Percent(s.lost_to_eviction); });
  return table;
}

Table SizeTable(const std::vector<Replayed>& replays) {
  Table table = TableOf(fmt::format("Mean / worst wait, by {}s", replays.front().summary.unit), replays);
  for (size_t i = 0; i < kSizeClasses.size(); ++i) {
    AddRow(table, std::string(kSizeClasses.at(i).name), replays,
           [&](const Replayed& replay) { return MeanAndWorst(replay.summary.by_size.at(i)); });
  }
  return table;
}

Table QueueWaitTable(const std::vector<Replayed>& replays) {
  Table table = TableOf("Mean / worst wait, by queue", replays);
  std::set<std::string> names;
  for (const Replayed& replay : replays) {
    for (const auto& [name, figures] : replay.summary.queues) names.insert(name);
  }
  for (const std::string& name : names) {
    AddRow(table, name, replays, [&](const Replayed& replay) {
      const QueueFigures* queue = Find(replay.summary.queues, name);
      return MeanAndWorst(queue != nullptr ? queue->wait : WaitFigures());
    });
  }
  return table;
}

std::string ReplaysAsJson(const std::vector<Replayed>& replays) { return ComparisonAsJson(replays, JsonOfReplay); }

}  // namespace berth::simulate
