#include "tools/simulate/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "k8s/api/json.h"
#include "k8s/api/yaml.h"
#include "tools/simulate/meter.h"

namespace berth::simulate {
namespace {

constexpr int64_t kSecondsADay = 86'400;
constexpr size_t kMostFaultEvents = 2'000'000;

struct ServerEvent {
  std::string server;
  Duration at{};
  bool begins = true;
};

ServerEvent ReadServerEvent(api::Json json) {
  ServerEvent event{.server = json["node_id"].String()};
  if (event.server.empty()) json["node_id"].Reject("is missing");
  const api::Json time = json["event_time"];
  const Quantity days = time.AsQuantity();
  if (!time || days < Quantity() || days > Quantity::Units(kMaxTraceSeconds / kSecondsADay)) {
    time.Reject(fmt::format("must be a number of days, from 0 to {}", kMaxTraceSeconds / kSecondsADay));
  }
  event.at = Duration(days.Times(kSecondsADay).MilliValue());
  const std::string_view type = json["event_type"].View();
  if (type != "fault_start" && type != "fault_end") json["event_type"].Reject("must be fault_start or fault_end");
  event.begins = type == "fault_start";
  return event;
}

Result<std::vector<ServerEvent>> ReadServerEvents(const std::string& path, std::vector<std::string>& warnings) {
  const Result<api::Documents> read = api::ReadDocuments(path);
  if (!read) return std::unexpected(read.error());
  if (read->documents.empty()) return Fail(api::DisplayName(path) + ": the file is empty");
  warnings.insert(warnings.end(), read->warnings.begin(), read->warnings.end());
  std::vector<ServerEvent> events;
  api::JsonParser parser;
  for (const api::Document& document : read->documents) {
    const Result<api::Json> json = parser.Parse(document.json);
    if (!json) return Fail(fmt::format("{}: {}", api::DisplayName(path), json.error().message));
    try {
      for (const api::Json each : json->is_array() ? json->Items() : std::vector{*json}) {
        events.push_back(ReadServerEvent(each));
      }
    } catch (const api::FieldError& error) {
      return Fail(fmt::format("{}:{}: {}", api::DisplayName(path), document.LineOf(error.path()), error.what()));
    }
  }
  std::ranges::stable_sort(events, {}, &ServerEvent::at);
  return events;
}

// For each server, its nodes as indexes into the cluster.
StringMap<std::vector<size_t>> NodesOfServers(const std::vector<ServerEvent>& events, const Trace& trace) {
  const Meter meter(trace.cluster);
  std::set<std::string_view> with_slices;
  for (const api::Object& object : trace.cluster) {
    if (const auto* slice = std::get_if<api::ResourceSlice>(&object)) with_slices.insert(slice->spec.reach.node_name);
  }
  StringMap<std::vector<size_t>> servers;
  for (const ServerEvent& event : events) servers.try_emplace(event.server);
  std::vector<size_t> accelerated;
  for (size_t i = 0; i < trace.cluster.size(); ++i) {
    const auto* node = std::get_if<api::Node>(&trace.cluster[i]);
    if (node == nullptr) continue;
    if (std::vector<size_t>* named = Find(servers, node->meta.name)) *named = {i};
    if (meter.Of(node->allocatable) > 0 || with_slices.contains(node->meta.name)) accelerated.push_back(i);
  }
  if (std::ranges::none_of(servers, [](const auto& entry) { return entry.second.empty(); })) return servers;
  const size_t fleet = std::max(kFaultTraceServers, servers.size());
  size_t place = 0;
  for (auto& [server, nodes] : servers) {
    nodes.clear();
    for (size_t i = place++ * fleet / servers.size(); i < accelerated.size(); i += fleet)
      nodes.push_back(accelerated[i]);
  }
  return servers;
}

}  // namespace

Result<> AddFaults(const std::string& path, Duration from, Trace& trace) {
  const Result<std::vector<ServerEvent>> events = ReadServerEvents(path, trace.warnings);
  if (!events) return std::unexpected(events.error());
  const StringMap<std::vector<size_t>> servers = NodesOfServers(*events, trace);
  std::vector<FaultEvent>& faults = trace.faults.emplace();
  // How many faults each server has that have not ended.
  StringMap<int64_t> open;
  const auto add = [&](const std::string& server, Duration at, bool begins) {
    for (const size_t node : servers.at(server)) faults.push_back({.at = at, .node = node, .begins = begins});
  };
  for (const ServerEvent& event : *events) {
    int64_t& count = open[event.server];
    // A file that is cut out of a longer one may have the end of a fault alone.
    if (!event.begins && count == 0) continue;
    count += event.begins ? 1 : -1;
    if (count == (event.begins ? 1 : 0)) add(event.server, std::max(event.at - from, Duration(-1)), event.begins);
    if (faults.size() > kMostFaultEvents) {
      return Fail(
          fmt::format("{}: on this cluster it makes more than {} events", api::DisplayName(path), kMostFaultEvents));
    }
  }
  if (std::ranges::none_of(faults, [](const FaultEvent& each) { return each.at >= Duration(); })) {
    trace.warnings.push_back(api::DisplayName(path) + ": none of its faults falls on a node of this cluster");
  }
  return {};
}

}  // namespace berth::simulate
