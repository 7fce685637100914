#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/encode.h"
#include "k8s/runtime/write.h"
#include "model/gpu_reports/node_keys.h"
#include "tools/cli/commands.h"
#include "tools/cli/dra_resource.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

struct DeviceOptions {
  cmdline::KubeFlags kube;
  std::string node;
  std::string device;
  std::string reason = "maintenance";
  std::string output = "text";
};

// A GPU as the agent lists it on its Node.
struct ListedGpu {
  std::string node;
  std::string name;
  std::string uuid;
  std::string state;
  std::string detail;
  bool cordoned = false;
};

kube::Resource NodeResource() { return {.api_version = "v1", .plural = "nodes"}; }

std::string CordonKey(const std::string& gpu) { return std::string(gpu_reports::kCordonPrefix) + gpu; }

std::vector<ListedGpu> ListedGpusOf(api::Json node) {
  const api::Json annotations = node["metadata"]["annotations"];
  api::JsonParser parser;
  std::vector<ListedGpu> gpus;
  for (const api::Json each :
       parser.Parse(annotations[gpu_reports::kGpusAnnotation].View()).value_or(api::Json())["gpus"].Items()) {
    ListedGpu& gpu =
        gpus.emplace_back(ListedGpu{node["metadata"]["name"].String(), each["name"].String(), each["uuid"].String(),
                                    each["state"].String(), each["detail"].String()});
    const std::string key = CordonKey(gpu.name);
    gpu.cordoned = static_cast<bool>(annotations[key]);
    if (gpu.state == "cordoned") gpu.detail = annotations[key].String();
  }
  return gpus;
}

// Of every node if `node` is empty.
Result<std::vector<ListedGpu>> ListGpus(kube::Client& client, const std::string& node) {
  std::vector<ListedGpu> gpus;
  bool found = node.empty();
  const kube::Selection selection{.field_selector = found ? "" : "metadata.name=" + node, .metadata_only = true};
  const Result<> listed = client.List(NodeResource(), selection, [&](api::Json each) {
    found = true;
    std::ranges::move(ListedGpusOf(each), std::back_inserter(gpus));
  });
  if (!listed) return std::unexpected(listed.error());
  if (!found) return Fail("there is no node " + node);
  return gpus;
}

std::unexpected<Error> NoSuchDevice(const DeviceOptions& options, const std::vector<std::string>& names) {
  if (names.empty())
    return Fail(fmt::format("node {} has neither GPUs from berth-agent nor a ResourceSlice", options.node));
  return Fail(fmt::format("node {} has no device {}; it has {}", options.node, options.device, fmt::join(names, ", ")));
}

// Whether anything changed.
using Cordoning = Result<bool>;

Cordoning CordonThroughAgent(kube::Client& client, const DeviceOptions& options, const std::vector<ListedGpu>& gpus,
                             bool cordon) {
  std::vector<std::string> names;
  for (const ListedGpu& gpu : gpus) {
    names.push_back(gpu.name);
    if (gpu.name != options.device && gpu.uuid != options.device && gpu.name != "gpu-" + options.device) continue;
    if (!cordon && !gpu.cordoned && gpu.state == "failed") {
      return Fail(fmt::format("{} is not cordoned but has failed ({}); cordon it, repair it, then uncordon it",
                              gpu.name, gpu.detail));
    }
    const live::Write write{
        .body = fmt::format(R"({{"metadata":{{"annotations":{{{}:{}}}}}}})", api::Quote(CordonKey(gpu.name)),
                            cordon ? api::Quote(options.reason) : "null"),
        .last = true};
    const kube::Reply reply = client.Call(write.To(NodeResource(), {.name = options.node}));
    if (!reply.ok()) return Fail(fmt::format("cannot change node {}: {}", options.node, reply.Describe()));
    return gpu.cordoned != cordon;
  }
  return NoSuchDevice(options, names);
}

// The selector of a DeviceTaintRule for that device of another driver.
Result<nlohmann::json> SelectDevice(kube::Client& client, const DeviceOptions& options) {
  std::vector<std::string> names;
  nlohmann::json selector;
  const auto visit = [&](api::Json slice) {
    const api::Json spec = slice["spec"];
    for (const api::Json device : spec["devices"].Items()) {
      names.push_back(device["name"].String());
      const api::Json attributes = device["basic"] ? device["basic"]["attributes"] : device["attributes"];
      if (names.back() != options.device && attributes["uuid"]["string"].View() != options.device) continue;
      selector = {{"driver", spec["driver"].View()}, {"pool", spec["pool"]["name"].View()}, {"device", names.back()}};
    }
  };
  if (const std::optional<kube::Resource> slices = FindDraResource(client, "resourceslices")) {
    const Result<> listed = client.List(*slices, {.field_selector = "spec.nodeName=" + options.node}, visit);
    if (!listed) return std::unexpected(listed.error());
  }
  if (selector.is_null()) return NoSuchDevice(options, names);
  return selector;
}

Cordoning CordonThroughRule(kube::Client& client, const DeviceOptions& options, bool cordon) {
  const Result<nlohmann::json> selector = SelectDevice(client, options);
  if (!selector) return std::unexpected(selector.error());
  const std::optional<kube::Resource> rules = FindDraResource(client, "devicetaintrules");
  if (!rules) {
    return Fail(fmt::format(
        "berth-agent does not offer the devices of node {}, and the cluster has no DeviceTaintRules", options.node));
  }
  const std::string name = fmt::format("berth-cordon.{}.{}", options.node, selector->at("device").get<std::string>());
  nlohmann::json rule = {{"apiVersion", rules->api_version}, {"kind", "DeviceTaintRule"}};
  rule["metadata"] = {{"name", name}, {"annotations", {{"berth.dev/reason", options.reason}}}};
  rule["spec"] = {{"deviceSelector", *selector}, {"taint", {{"key", "berth.dev/cordoned"}, {"effect", "NoSchedule"}}}};
  const std::string body = rule.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const kube::Reply reply = cordon ? client.Call({.method = kube::Method::kPost, .path = rules->Path(), .body = body})
                                   : client.Call({.method = kube::Method::kDelete, .path = rules->Path("", name)});
  if (reply.ok() || reply.code == (cordon ? 409 : 404)) return reply.ok();
  return Fail(fmt::format("cannot change DeviceTaintRule {}: {}", name, reply.Describe()));
}

Result<kube::Client> ConnectForDevices(const DeviceOptions& options) {
  const Result<kube::Config> config = options.kube.Load();
  return config ? kube::Client::Connect(*config) : std::unexpected(config.error());
}

int SetCordon(const DeviceOptions& options, bool cordon) {
  if (options.node.empty() || options.device.empty()) return cmdline::ReportFailure({"name a node and a device"});
  Result<kube::Client> client = ConnectForDevices(options);
  if (!client) return cmdline::ReportFailure(client.error());
  const Result<std::vector<ListedGpu>> gpus = ListGpus(*client, options.node);
  if (!gpus) return cmdline::ReportFailure(gpus.error());
  const bool ours =
      std::ranges::any_of(*gpus, [](const ListedGpu& gpu) { return gpu.state != "foreign" || gpu.cordoned; });
  const Cordoning changed =
      ours ? CordonThroughAgent(*client, options, *gpus, cordon) : CordonThroughRule(*client, options, cordon);
  if (!changed) return cmdline::ReportFailure(changed.error());
  return cmdline::Print(fmt::format("{}/{} {}{}\n", options.node, options.device, *changed ? "" : "already ",
                                    cordon ? "cordoned" : "uncordoned"));
}

int RunCordon(const DeviceOptions& options) { return SetCordon(options, true); }
int RunUncordon(const DeviceOptions& options) { return SetCordon(options, false); }

int RunDeviceList(const DeviceOptions& options) {
  Result<kube::Client> client = ConnectForDevices(options);
  const Result<std::vector<ListedGpu>> gpus =
      client ? ListGpus(*client, options.node) : std::unexpected(client.error());
  if (!gpus) return cmdline::ReportFailure(gpus.error());
  cmdline::Table table({"NODE", "GPU", "UUID", "STATE", "DETAIL"});
  nlohmann::json all = {{"gpus", nlohmann::json::array()}};
  for (const ListedGpu& gpu : *gpus) {
    table.Add({gpu.node, gpu.name, gpu.uuid, gpu.state, gpu.detail});
    all["gpus"].push_back(
        {{"node", gpu.node}, {"name", gpu.name}, {"uuid", gpu.uuid}, {"state", gpu.state}, {"detail", gpu.detail}});
  }
  if (options.output == "json") return cmdline::Print(all.dump(2) + "\n");
  return cmdline::Print(gpus->empty() ? "No berth-agent reports a GPU.\n" : table.Text());
}

DeviceOptions& AddCordonFlags(cmdline::Command command, int (*run)(const DeviceOptions&)) {
  DeviceOptions& options = command.Runs(run);
  options.kube.AddTo(command);
  command.Option("node", options.node, "The node").Takes("NODE").Required();
  command.Option("device", options.device, "The GPU's name, such as gpu-3, or its UUID").Takes("GPU").Required();
  return options;
}

}  // namespace

void AddDevice(cmdline::Command berth) {
  cmdline::Command group = berth.AddGroup("device", "Show GPUs, and take one out for maintenance");

  cmdline::Command list = group.Add("list", "Show the state of each GPU that berth-agent knows");
  DeviceOptions& options = list.Runs(RunDeviceList);
  options.kube.AddTo(list);
  list.Option("node", options.node, "Only this node").Takes("NODE");
  list.Option("-o,--output", options.output, "The format").OneOf({"text", "json"}).ShowDefault();

  cmdline::Command cordon = group.Add("cordon", "Give a GPU to no new pod; pods that hold it run on");
  cordon.Option("--reason", AddCordonFlags(cordon, RunCordon).reason, "Why, for others to read")
      .Takes("TEXT")
      .ShowDefault();
  cordon.Examples({"berth device cordon node-7 gpu-3 --reason 'fan noise'"});

  AddCordonFlags(group.Add("uncordon", "Offer a cordoned GPU again, and forget its fatal Xid"), RunUncordon);
}

}  // namespace berth::cli
