#include "scheduler/web/documents.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "scheduler/web/cells.h"

namespace berth::web {
namespace {

using Document = nlohmann::json;

constexpr std::array<std::string_view, 3> kRoleNames = {"standby", "leader", "shadow"};

std::string TextOf(const Document& document) {
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

int64_t Milliseconds(Instant time) { return time.time_since_epoch().count(); }

Document AmountsOf(const api::ResourceList& list) {
  Document amounts = Document::object();
  for (const auto& [resource, amount] : list) amounts[resource] = AsNumber(amount);
  return amounts;
}

Document QueuesOf(const core::Overview& overview) {
  Document queues = Document::array();
  for (const core::QueueView& queue : overview.queues) {
    queues.push_back({{"name", queue.name},
                      {"parent", queue.parent},
                      {"depth", queue.depth},
                      {"closed", queue.closed},
                      {"problem", queue.problem},
                      {"used", AmountsOf(queue.used)},
                      {"waiting", AmountsOf(queue.waiting)},
                      {"deserved", AmountsOf(queue.deserved)},
                      {"guarantee", AmountsOf(queue.guarantee)},
                      {"capability", AmountsOf(queue.capability)},
                      {"runningGangs", queue.running_gangs},
                      {"waitingGangs", queue.waiting_gangs}});
  }
  return queues;
}

bool Mentions(const core::WaitView& wait, std::string_view text) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  const auto has = [&](const std::string& field) { return !std::ranges::search(field, text, same).empty(); };
  return has(api::KeyOf(wait.gang.ns, wait.gang.name)) || has(wait.queue) || has(wait.reason);
}

Document WaitsOf(const core::Overview& overview, std::string_view sought) {
  // Those sought and then the others; of each kind, the first of each queue, then the second of each, and so on.
  std::vector<std::tuple<bool, size_t, size_t>> order;
  order.reserve(overview.waits.size());
  for (size_t i = 0, turn = 0; i < overview.waits.size(); ++i) {
    turn = i > 0 && overview.waits[i].queue == overview.waits[i - 1].queue ? turn + 1 : 0;
    order.emplace_back(!sought.empty() && !Mentions(overview.waits[i], sought), turn, i);
  }
  std::ranges::sort(order);
  order.resize(std::min(order.size(), kMostWaitsShown));

  Document waits = Document::array();
  for (const auto& [other, turn, index] : order) {
    const core::WaitView& wait = overview.waits[index];
    waits.push_back({{"gang", api::KeyOf(wait.gang.ns, wait.gang.name)},
                     {"queue", wait.queue},
                     {"created", Milliseconds(wait.created)},
                     {"pods", wait.waiting_pods},
                     {"ask", AmountsOf(wait.ask)},
                     {"place", wait.place},
                     {"reason", wait.reason},
                     {"message", wait.message}});
  }
  return waits;
}

// The map is most of the document, so it is rows of numbers. A node is [name, closure, cells], and each four numbers
// of `cells` are an accelerator: its queue and its gang as indexes into `names`, the thousandths used, and 1 if
// tainted.
Document MapOf(const core::Overview& overview) {
  Document names = Document::array();
  StringTable<size_t> indexes;
  const auto index_of = [&](const std::string& name) {
    const auto [found, fresh] = indexes.try_emplace(name, names.size());
    if (fresh) names.push_back(name);
    return found->second;
  };
  const size_t nobody = index_of("");
  Document nodes = Document::array();
  for (const core::NodeView& node : overview.nodes) {
    Document cells = Document::array();
    for (const Cell& cell : CellsOf(node)) {
      const core::Tenant* tenant = cell.tenant;
      cells.push_back(tenant != nullptr ? index_of(tenant->queue) : nobody);
      cells.push_back(tenant != nullptr ? index_of(tenant->gang.empty() ? tenant->pod.key() : tenant->gang) : nobody);
      cells.push_back(cell.used);
      cells.push_back(cell.device != nullptr && cell.device->taint ? 1 : 0);
    }
    nodes.push_back(Document::array({node.name, node.closure, std::move(cells)}));
  }
  return {{"names", std::move(names)}, {"nodes", std::move(nodes)}};
}

Document EvictionsOf(const Snapshot& snapshot) {
  Document evictions = Document::array();
  for (const EvictionLog::Entry& each : snapshot.evictions.entries()) {
    evictions.push_back({{"at", Milliseconds(each.at)},
                         {"pods", each.pods},
                         {"count", each.count},
                         {"reason", each.reason},
                         {"message", each.message},
                         {"reportOnly", each.report_only}});
  }
  return evictions;
}

Document HistoryOf(const Snapshot& snapshot) {
  Document samples = Document::array();
  for (const std::shared_ptr<const Sample>& sample : snapshot.history) {
    Document resources = Document::object();
    for (const auto& [resource, use] : sample->resources) {
      resources[resource] = {{"total", use.total}, {"queues", use.queues}};
    }
    samples.push_back({{"at", Milliseconds(sample->at)}, {"resources", std::move(resources)}});
  }
  return samples;
}

}  // namespace

std::string StateDocument(const Snapshot& snapshot, std::string_view sought) {
  const core::Overview& overview = snapshot.overview;
  const Tally tally = TallyOf(overview.nodes);
  return TextOf({{"at", Milliseconds(snapshot.at)},
                 {"role", kRoleNames.at(std::to_underlying(snapshot.role))},
                 {"ready", snapshot.ready},
                 {"capacity", AmountsOf(overview.capacity)},
                 {"accelerators",
                  {{"allocated", tally.allocated},
                   {"free", tally.free},
                   {"unavailable", tally.unavailable},
                   {"scattered", tally.scattered}}},
                 {"queues", QueuesOf(overview)},
                 {"waitCount", overview.waits.size()},
                 {"waits", WaitsOf(overview, sought)},
                 {"map", MapOf(overview)},
                 {"evictions", EvictionsOf(snapshot)},
                 {"history", HistoryOf(snapshot)}});
}

std::optional<std::string> NodeDocument(const Snapshot& snapshot, std::string_view name) {
  const std::vector<core::NodeView>& nodes = snapshot.overview.nodes;
  const auto node = std::ranges::find_if(nodes, [name](const core::NodeView& each) { return each.name == name; });
  if (node == nodes.end()) return std::nullopt;
  Document listed = Document::array();
  for (const devices::DeviceState& device : node->devices) {
    Document entry = {{"id", device.id}, {"product", device.product}, {"free", device.free}};
    if (const std::optional<api::Taint>& taint = device.taint) {
      entry["taint"] = taint->key + (taint->value.empty() ? "" : "=") + taint->value + ":" + taint->effect;
    }
    listed.push_back(std::move(entry));
  }
  Document tenants = Document::array();
  for (const core::Tenant& tenant : node->tenants) {
    tenants.push_back({{"pod", tenant.pod.key()},
                       {"queue", tenant.queue},
                       {"accelerators", tenant.accelerators},
                       {"devices", tenant.devices},
                       {"terminating", tenant.terminating}});
  }
  return TextOf({{"name", node->name},
                 {"closure", node->closure},
                 {"devices", std::move(listed)},
                 {"tenants", std::move(tenants)}});
}

}  // namespace berth::web
