#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "core/engine/overview.h"
#include "model/workload/accelerators.h"
#include "model/workload/resources.h"
#include "tools/cli/cluster_input.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/why/consult.h"

namespace berth::cli {
namespace {

struct QueuesOptions {
  ClusterInput input;
  std::vector<std::string> resources;
  std::string output = "text";
};

using Queues = std::vector<core::QueueView>;

bool CountsDevices(std::string_view key) {
  return key.starts_with("deviceclass/") || key.starts_with(workload::kGpuKeyPrefix) ||
         (!key.contains(".deviceclass/") && workload::NamesAnAccelerator(key));
}

std::set<std::string> DevicesIn(const Queues& queues) {
  std::set<std::string> names;
  for (const core::QueueView& queue : queues) {
    for (const api::ResourceList* list : {&queue.used, &queue.terminating, &queue.waiting, &queue.deserved}) {
      for (const auto& [name, amount] : *list) {
        if (amount.positive() && CountsDevices(name)) names.insert(name);
      }
    }
  }
  return names;
}

// Devices and what some queue bounds; failing both, cpu.
std::vector<std::string> EveryResource(const Queues& queues) {
  std::set<std::string> names = DevicesIn(queues);
  for (const core::QueueView& queue : queues) names.insert(queue.bounded.begin(), queue.bounded.end());
  return names.empty() ? std::vector<std::string>{"cpu"} : std::vector(names.begin(), names.end());
}

// The devices that the queue bounds, or else that it has most of. Without any, what it bounds, or cpu.
std::string MainResource(const core::QueueView& queue, std::set<std::string> devices) {
  for (const std::string& name : queue.bounded) {
    if (CountsDevices(name)) devices.insert(name);
  }
  if (devices.empty()) return queue.bounded.empty() ? "cpu" : queue.bounded.front();
  const auto amount = [](const api::ResourceList& list, const std::string& name) {
    return list.contains(name) ? list.at(name) : Quantity();
  };
  return *std::ranges::max_element(devices, {}, [&](const std::string& name) {
    return std::tuple(std::ranges::count(queue.bounded, name), name == workload::kAllGpus,
                      amount(queue.used, name) + amount(queue.terminating, name) + amount(queue.waiting, name),
                      amount(queue.deserved, name), !name.starts_with("deviceclass/"));
  });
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

using Choice = std::function<std::vector<std::string>(const core::QueueView&)>;

std::string HoldsAsText(const Queues& queues, const Choice& resources_of) {
  cmdline::Table table({"HELD FOR PODS THAT DO NOT EXIST YET", "QUEUE", "RESOURCE", "AMOUNT"});
  bool any = false;
  for (const core::QueueView& queue : queues) {
    for (const auto& [job, held] : queue.holds) {
      for (const std::string& name : resources_of(queue)) {
        if (!held.contains(name)) continue;
        table.Add({job, queue.name, name, CellOf(held, name, "0")});
        any = true;
      }
    }
  }
  return any ? "\n" + table.Text() : "";
}

std::string TerminatingAsText(const Queues& queues, const Choice& resources_of) {
  cmdline::Table table({"QUEUE", "RESOURCE", "STILL HELD BY TERMINATING PODS"});
  bool any = false;
  for (const core::QueueView& queue : queues) {
    for (const std::string& name : resources_of(queue)) {
      const Quantity* amount = Find(queue.terminating, name);
      if (amount == nullptr || !amount->positive()) continue;
      table.Add({std::string(2 * queue.depth, ' ') + queue.name, name, Readable(*amount)});
      any = true;
    }
  }
  return any ? "\n" + table.Text() : "";
}

std::string StateOf(const core::QueueView& queue) {
  if (!queue.problem.empty()) return "Invalid: " + queue.problem;
  if (queue.closed) return "Closed";
  if (queue.only_borrows) return "Open, only borrows: monthly budget spent";
  return queue.warning.empty() ? "Open" : "Open, but " + queue.warning;
}

std::string QueuesAsText(const Queues& queues, const Choice& resources_of, bool count_others) {
  using cmdline::Colour;
  cmdline::Table table(
      {"QUEUE", "RESOURCE", "USED", "DESERVED", "BORROWED", "WAITING", "GUARANTEE", "CAPABILITY", "JOBS", "STATE"});
  for (const core::QueueView& queue : queues) {
    const std::vector<std::string> resources = resources_of(queue);
    for (const std::string& name : resources) {
      const auto others = count_others ? std::ssize(queue.bounded) - std::ranges::count(queue.bounded, name) : 0;
      const bool first = &name == &resources.front();
      const Quantity borrowed = queue.Borrowed(name);
      const std::string state = StateOf(queue);
      table.Add({first ? std::string(2 * queue.depth, ' ') + queue.name : "",
                 others > 0 ? fmt::format("{} (+{})", name, others) : name,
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
  return table.Text() + TerminatingAsText(queues, resources_of) + HoldsAsText(queues, resources_of);
}

std::string QueuesAsJson(const Queues& queues) {
  const auto amounts = [](const api::ResourceList& resources) {
    nlohmann::ordered_json json = nlohmann::ordered_json::object();
    for (const auto& [name, amount] : resources) json[name] = amount.ToString();
    return json;
  };
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const core::QueueView& queue : queues) {
    api::ResourceList borrowed;
    for (const auto& [name, amount] : queue.used) {
      if (queue.Borrowed(name).positive()) borrowed[name] = queue.Borrowed(name);
    }
    nlohmann::ordered_json holds = nlohmann::ordered_json::array();
    for (const auto& [job, held] : queue.holds) holds.push_back({{"holder", job}, {"resources", amounts(held)}});
    list.push_back({{"name", queue.name},
                    {"parent", queue.parent},
                    {"state", queue.closed ? "Closed" : "Open"},
                    {"problem", queue.problem},
                    {"warning", queue.warning},
                    {"onlyBorrows", queue.only_borrows},
                    {"weight", queue.weight},
                    {"used", amounts(queue.used)},
                    {"terminating", amounts(queue.terminating)},
                    {"deserved", amounts(queue.deserved)},
                    {"borrowed", amounts(borrowed)},
                    {"waiting", amounts(queue.waiting)},
                    {"holds", holds},
                    {"guarantee", amounts(queue.guarantee)},
                    {"capability", amounts(queue.capability)},
                    {"runningGangs", queue.running_gangs},
                    {"waitingGangs", queue.waiting_gangs}});
  }
  return cmdline::JsonText(nlohmann::ordered_json{{"queues", list}});
}

// Someone who may not read the whole cluster gets the queues of their namespace.
Result<Queues> ReadQueues(const ClusterInput& input) {
  Result<inspect::Snapshot> snapshot = input.Load(input.files.empty());
  if (snapshot) return inspect::AsItStands(*std::move(snapshot)).queues;
  if (!input.files.empty() || !inspect::IsForbidden(snapshot.error())) return std::unexpected(snapshot.error());
  const Result<kube::Config> cluster = input.kube.Load();
  Result<kube::Client> client = cluster ? kube::Client::Connect(*cluster) : std::unexpected(cluster.error());
  Result<inquiry::Reply> reply =
      client ? inspect::AskScheduler(*client, {.ns = cluster->ns}) : std::unexpected(client.error());
  if (!reply) return Fail("you may not read the whole cluster, and " + reply.error().message);
  return std::move(reply->view.queues);
}

int RunQueues(const QueuesOptions& options) {
  const Result<Queues> queues = ReadQueues(options.input);
  if (!queues) return cmdline::ReportFailure(queues.error());
  if (options.output == "json") return cmdline::Print(QueuesAsJson(*queues));
  std::vector<std::string> chosen = options.resources;
  if (chosen.empty() && options.output == "wide") chosen = EveryResource(*queues);
  const std::set<std::string> devices = DevicesIn(*queues);
  const auto resources_of = [&](const core::QueueView& queue) {
    return chosen.empty() ? std::vector{MainResource(queue, devices)} : chosen;
  };
  return cmdline::Print(QueuesAsText(*queues, resources_of, chosen.empty()));
}

}  // namespace

void AddQueues(cmdline::Command berth) {
  cmdline::Command command =
      berth.Add("queues", "Show the tree of queues, with what each uses, deserves, borrows and waits for");
  QueuesOptions& options = command.Runs(RunQueues);
  command.Option("-r,--resource", options.resources, "A resource to show; by default each queue's main one")
      .Takes("NAME");
  command.Option("-f,--filename", options.input.files, "Read a dump or manifests, and not the cluster").Takes("FILE");
  options.input.AddTo(command);
  command.Option("-o,--output", options.output, "The output format; wide has all devices and bounded resources")
      .OneOf({"text", "wide", "json"});
  command.Examples({"berth queues", "berth queues -o wide", "berth queues -r cpu -r memory"});
}

}  // namespace berth::cli
