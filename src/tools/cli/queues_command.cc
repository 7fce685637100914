#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/engine/overview.h"
#include "model/workload/accelerators.h"
#include "model/workload/resources.h"
#include "tools/cli/cluster_input.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

struct QueuesOptions {
  ClusterInput input;
  std::vector<std::string> resources;
  std::string output = "text";
};

// The keys for which some queue states an amount.
std::set<std::string> BoundedResources(const inspect::Snapshot& snapshot) {
  std::set<std::string> names;
  inspect::ForEach<api::Queue>(snapshot.cluster.objects, [&](const api::Queue& queue) {
    for (const api::ResourceList* list : {&queue.spec.capability, &queue.spec.deserved, &queue.spec.guarantee}) {
      for (const auto& [name, amount] : *list) names.insert(name);
    }
  });
  return names;
}

bool CountsDevices(std::string_view key) {
  return key.starts_with("deviceclass/") || key.starts_with(workload::kGpuKeyPrefix) ||
         (!key.contains(".deviceclass/") && workload::NamesAnAccelerator(key));
}

// Devices beside `names`; failing both, cpu.
std::vector<std::string> WithDevices(std::set<std::string> names, const core::Overview& overview) {
  for (const core::QueueView& queue : overview.queues) {
    for (const api::ResourceList* list : {&queue.used, &queue.waiting, &queue.deserved}) {
      for (const auto& [name, amount] : *list) {
        if (amount.positive() && CountsDevices(name)) names.insert(name);
      }
    }
  }
  return names.empty() ? std::vector<std::string>{"cpu"} : std::vector(names.begin(), names.end());
}

// A share by weight is seldom whole.
std::string Readable(Quantity amount) {
  constexpr double kGibi = 1 << 30;
  const double value = static_cast<double>(amount.nanos()) / Quantity::kNanosPerUnit;
  const bool large = value >= kGibi;
  std::string text = fmt::format("{:.2f}", large ? value / kGibi : value);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return large ? text + "Gi" : text;
}

std::string CellOf(const api::ResourceList& list, const std::string& name, const char* absent) {
  const Quantity* amount = Find(list, name);
  return amount != nullptr ? Readable(*amount) : absent;
}

std::string HoldsAsText(const core::Overview& overview, const std::vector<std::string>& resources) {
  cmdline::Table table({"HELD FOR PODS THAT DO NOT EXIST YET", "QUEUE", "RESOURCE", "AMOUNT"});
  bool any = false;
  for (const core::QueueView& queue : overview.queues) {
    for (const auto& [job, held] : queue.holds) {
      for (const std::string& name : resources) {
        if (!held.contains(name)) continue;
        table.Add({job, queue.name, name, CellOf(held, name, "0")});
        any = true;
      }
    }
  }
  return any ? "\n" + table.Text() : "";
}

std::string StateOf(const core::QueueView& queue) {
  if (!queue.problem.empty()) return "Invalid: " + queue.problem;
  if (queue.closed) return "Closed";
  return queue.only_borrows ? "Open, only borrows: monthly budget spent" : "Open";
}

std::string QueuesAsText(const core::Overview& overview, const std::vector<std::string>& resources) {
  using cmdline::Colour;
  cmdline::Table table(
      {"QUEUE", "RESOURCE", "USED", "DESERVED", "BORROWED", "WAITING", "GUARANTEE", "CAPABILITY", "GANGS", "STATE"});
  for (const core::QueueView& queue : overview.queues) {
    for (const std::string& name : resources) {
      const bool first = &name == &resources.front();
      const Quantity borrowed = queue.Borrowed(name);
      const std::string state = StateOf(queue);
      table.Add({first ? std::string(2 * queue.depth, ' ') + queue.name : "",
                 name,
                 CellOf(queue.used, name, "0"),
                 CellOf(queue.deserved, name, "-"),
                 {Readable(borrowed), borrowed.positive() ? Colour::kYellow : Colour::kNone},
                 {CellOf(queue.waiting, name, "0"), queue.waiting.contains(name) ? Colour::kRed : Colour::kNone},
                 CellOf(queue.guarantee, name, "-"),
                 CellOf(queue.capability, name, "-"),
                 first ? fmt::format("{} run, {} wait", queue.running_gangs, queue.waiting_gangs) : "",
                 {first ? state : "", state == "Open" ? Colour::kNone : Colour::kRed}});
    }
  }
  return table.Text() + HoldsAsText(overview, resources);
}

std::string QueuesAsJson(const core::Overview& overview) {
  const auto amounts = [](const api::ResourceList& list) {
    nlohmann::ordered_json json = nlohmann::ordered_json::object();
    for (const auto& [name, amount] : list) json[name] = amount.ToString();
    return json;
  };
  nlohmann::ordered_json queues = nlohmann::ordered_json::array();
  for (const core::QueueView& queue : overview.queues) {
    api::ResourceList borrowed;
    for (const auto& [name, amount] : queue.used) {
      if (queue.Borrowed(name).positive()) borrowed[name] = queue.Borrowed(name);
    }
    nlohmann::ordered_json holds = nlohmann::ordered_json::array();
    for (const auto& [job, held] : queue.holds) holds.push_back({{"holder", job}, {"resources", amounts(held)}});
    queues.push_back({{"name", queue.name},
                      {"parent", queue.parent},
                      {"state", queue.closed ? "Closed" : "Open"},
                      {"problem", queue.problem},
                      {"onlyBorrows", queue.only_borrows},
                      {"weight", queue.weight},
                      {"used", amounts(queue.used)},
                      {"deserved", amounts(queue.deserved)},
                      {"borrowed", amounts(borrowed)},
                      {"waiting", amounts(queue.waiting)},
                      {"holds", holds},
                      {"guarantee", amounts(queue.guarantee)},
                      {"capability", amounts(queue.capability)},
                      {"runningGangs", queue.running_gangs},
                      {"waitingGangs", queue.waiting_gangs}});
  }
  return cmdline::JsonText(nlohmann::ordered_json{{"queues", queues}});
}

int RunQueues(const QueuesOptions& options) {
  Result<inspect::Snapshot> snapshot = options.input.Load(options.input.files.empty());
  if (!snapshot) return cmdline::ReportFailure(snapshot.error());
  const std::set<std::string> bounded = BoundedResources(*snapshot);
  const core::Overview overview = inspect::AsItStands(*std::move(snapshot));
  if (options.output == "json") return cmdline::Print(QueuesAsJson(overview));
  return cmdline::Print(
      QueuesAsText(overview, options.resources.empty() ? WithDevices(bounded, overview) : options.resources));
}

}  // namespace

void AddQueues(cmdline::Command berth) {
  cmdline::Command command =
      berth.Add("queues", "Show the tree of queues, with what each uses, deserves, borrows and waits for");
  QueuesOptions& options = command.Runs(RunQueues);
  command.Option("-r,--resource", options.resources, "A resource to show; by default devices and those with a bound")
      .Takes("NAME");
  command.Option("-f,--filename", options.input.files, "Read a dump or manifests, and not the cluster").Takes("FILE");
  options.input.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Examples({"berth queues", "berth queues -r cpu -r memory"});
}

}  // namespace berth::cli
