#include "scheduler/web/documents.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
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

Document RowOf(const Job& job) {
  const core::JobView& view = *job.view;
  std::set<std::string_view> nodes;
  for (const core::JobView::Member& pod : view.pods) {
    if (!pod.node.empty() && pod.state != "Succeeded" && pod.state != "Failed") nodes.insert(pod.node);
  }
  Document row = {{"name", job.key()},         {"kind", view.kind},
                  {"queue", view.queue},       {"user", view.user},
                  {"state", job.state()},      {"created", Milliseconds(view.created)},
                  {"gpus", job.gpus},          {"neededGpus", view.needed_gpus},
                  {"placed", job.placed_pods}, {"waiting", job.waiting_pods},
                  {"nodeCount", nodes.size()}, {"node", nodes.empty() ? std::string_view() : *nodes.begin()}};
  if (view.started) row["started"] = Milliseconds(*view.started);
  if (const core::WaitView* wait = job.wait) {
    row.update(
        {{"ask", AmountsOf(wait->ask)}, {"place", wait->place}, {"reason", wait->reason}, {"message", wait->message}});
    if (wait->estimated_start) row["estimatedStart"] = Milliseconds(*wait->estimated_start);
  }
  return row;
}

Document TableOf(const std::vector<const Job*>& found, size_t total) {
  Document rows = Document::array();
  for (size_t i = 0; i < std::min(found.size(), kMostRows); ++i) rows.push_back(RowOf(*found[i]));
  return {{"total", total}, {"found", found.size()}, {"rows", std::move(rows)}};
}

// The first of each queue, then the second of each, and so on.
Document WaitsOf(const JobIndex& jobs, const Search& search) {
  std::vector<const Job*> found;
  size_t total = 0;
  for (const Job& job : jobs.all()) {
    total += job.waits() ? 1 : 0;
    if (job.waits() && search.Finds(job)) found.push_back(&job);
  }
  std::ranges::stable_sort(found, {}, [](const Job* job) {
    return std::pair(job->wait != nullptr && job->wait->place > 0 ? job->wait->place : SIZE_MAX, job->view->created);
  });
  StringTable<size_t> lengths;
  std::vector<std::pair<size_t, const Job*>> turns;
  turns.reserve(found.size());
  for (const Job* job : found) turns.emplace_back(lengths[job->view->queue]++, job);
  std::ranges::stable_sort(turns, {}, [](const auto& each) { return each.first; });
  for (size_t i = 0; i < turns.size(); ++i) found[i] = turns[i].second;
  return TableOf(found, total);
}

// The largest first. A search by name finds finished jobs too.
Document RunningOf(const JobIndex& jobs, const Search& search) {
  std::vector<const Job*> found;
  size_t total = 0;
  for (const Job& job : jobs.all()) {
    total += job.placed_pods > 0 ? 1 : 0;
    if ((job.placed_pods > 0 || (search.has_text() && !job.waits())) && search.Finds(job)) found.push_back(&job);
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const Job* job) { return std::pair(job->gpus, job->placed_pods > 0); });
  return TableOf(found, total);
}

std::string_view ClosureOf(const core::NodeView& node) {
  return node.closure.empty() ? std::string_view(node.restriction) : node.closure;
}

// The map is most of the document, so it is rows of numbers. An owner is [name, queue, whether the search finds it],
// and the first stands for claims without a pod. A node is [name, closure, cells]. In `cells`, an accelerator is 1 if
// tainted, its number of users, and for each user an index into `owners` and the thousandths used.
Document MapOf(const core::Overview& overview, const JobIndex& jobs, const Search& search) {
  Document owners = Document::array();
  owners.push_back(Document::array({"", "", false}));
  std::map<const void*, size_t> indexes;
  const auto index_of = [&](const core::Tenant& tenant) {
    const std::string pod = tenant.pod.key();
    const Job* job = jobs.OfPod(pod);
    const auto [entry, fresh] =
        indexes.try_emplace(job != nullptr ? static_cast<const void*>(job) : &tenant, owners.size());
    if (fresh) {
      const bool found = job != nullptr ? search.Finds(*job) : search.Covers(tenant.queue) && search.Matches(pod);
      owners.push_back(Document::array({job != nullptr ? job->key() : pod, tenant.queue, found}));
    }
    return entry->second;
  };
  Document nodes = Document::array();
  for (const core::NodeView& node : overview.nodes) {
    Document cells = Document::array();
    const core::Tenant* last = nullptr;
    size_t owner = 0;
    for (const Cell& cell : CellsOf(node)) {
      cells.push_back(cell.device != nullptr && cell.device->taint ? 1 : 0);
      cells.push_back(cell.parts.size());
      for (const Cell::Part& part : cell.parts) {
        if (std::exchange(last, part.tenant) != part.tenant) owner = last != nullptr ? index_of(*last) : 0;
        cells.push_back(owner);
        cells.push_back(part.used);
      }
    }
    nodes.push_back(Document::array({node.name, ClosureOf(node), std::move(cells)}));
  }
  return {{"owners", std::move(owners)}, {"nodes", std::move(nodes)}};
}

Document EvictionOf(const EvictionLog::Entry& entry, const std::vector<std::string_view>& pods) {
  return {{"serial", entry.serial},         {"at", Milliseconds(entry.at)}, {"pods", pods},
          {"count", entry.count},           {"reason", entry.reason},       {"message", entry.message},
          {"reportOnly", entry.report_only}};
}

// Each with the first few of its pods that the search finds, or else the first few.
Document EvictionsOf(const Snapshot& snapshot, const Search& search, const Query& query) {
  constexpr size_t kFewPods = 3;
  Document evictions = Document::array();
  for (const EvictionLog::Entry& each : snapshot.evictions.entries()) {
    const bool whole = query.eviction == std::to_string(each.serial);
    std::vector<std::string_view> pods;
    for (const std::string& pod : each.pods) {
      if (whole || search.Matches(pod)) pods.emplace_back(pod);
    }
    // sweep-3 before sweep-30.
    std::ranges::stable_partition(pods, [&](std::string_view pod) { return pod.ends_with(query.text); });
    if (!whole) pods.resize(std::min(pods.size(), kFewPods));
    if (pods.empty() && (search.Matches(each.reason) || search.Matches(each.message))) {
      for (size_t i = 0; i < std::min(each.pods.size(), kFewPods); ++i) pods.emplace_back(each.pods[i]);
    }
    if (!pods.empty()) evictions.push_back(EvictionOf(each, pods));
  }
  return evictions;
}

const Job* ChosenJob(const JobIndex& jobs, const Query& query) {
  return query.job.empty() ? jobs.OfPod(query.pod) : jobs.Named(query.job);
}

// Null if there is no such job.
Document JobOf(const JobIndex& jobs, const Query& query) {
  constexpr size_t kMostPods = 2000;
  const Job* job = ChosenJob(jobs, query);
  if (job == nullptr) return nullptr;
  Document document = RowOf(*job);
  document["podCount"] = job->view->pods.size();
  Document& pods = document["pods"] = Document::array();
  for (const core::JobView::Member& pod : job->view->pods) {
    const std::string key = api::KeyOf(job->view->ns, pod.name);
    if (pods.size() >= kMostPods && key != query.pod) continue;
    const core::Tenant* holding = jobs.HoldingOf(key);
    pods.push_back({{"name", pod.name},
                    {"node", pod.node},
                    {"state", pod.state},
                    {"gpus", holding != nullptr ? GpusOf(*holding) : 0},
                    {"devices", holding != nullptr ? holding->devices : std::vector<std::string>()}});
  }
  return document;
}

Document WeeksOf(const Weeks& weeks) {
  Document mondays = Document::array();
  for (const usage::Date monday : weeks.mondays) mondays.push_back(Milliseconds(monday));
  Document queues = Document::array();
  for (const auto& [name, uses] : weeks.queues) {
    Document list = Document::array();
    for (const Weeks::Use& use : uses)
      list.push_back({{"used", use.gpu_hours}, {"fair", use.fair_gpu_hours.value_or(0)}});
    queues.push_back({{"name", name}, {"weeks", std::move(list)}});
  }
  return {{"mondays", std::move(mondays)}, {"queues", std::move(queues)}};
}

Document BookingsOf(const core::Overview& overview) {
  Document bookings = Document::array();
  for (const core::BookingView& each : overview.bookings) {
    bookings.push_back({{"name", each.name},
                        {"start", Milliseconds(each.start)},
                        {"end", Milliseconds(each.end)},
                        {"queues", each.queues},
                        {"nodes", each.nodes},
                        {"problem", each.problem}});
  }
  return bookings;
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

std::string StateDocument(const Snapshot& snapshot, const Query& query) {
  const core::Overview& overview = snapshot.overview;
  const Tally tally = TallyOf(overview.nodes);
  const JobIndex jobs(snapshot);
  const Search search(overview, query.text, query.queue);
  return TextOf({{"at", Milliseconds(snapshot.at)},
                 {"role", kRoleNames.at(std::to_underlying(snapshot.role))},
                 {"ready", snapshot.ready},
                 {"trouble", snapshot.trouble},
                 {"capacity", AmountsOf(overview.capacity)},
                 {"accelerators",
                  {{"allocated", tally.allocated},
                   {"free", tally.free},
                   {"unavailable", tally.unavailable},
                   {"scattered", tally.scattered}}},
                 {"queues", QueuesOf(overview)},
                 {"waits", WaitsOf(jobs, search)},
                 {"running", RunningOf(jobs, search)},
                 {"job", JobOf(jobs, query)},
                 {"map", MapOf(overview, jobs, search)},
                 {"evictions", EvictionsOf(snapshot, search, query)},
                 {"weeks", WeeksOf(snapshot.weeks)},
                 {"bookings", BookingsOf(overview)},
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
                       {"gpus", GpusOf(tenant)},
                       {"devices", tenant.devices},
                       {"terminating", tenant.terminating}});
  }
  return TextOf({{"name", node->name},
                 {"closure", ClosureOf(*node)},
                 {"devices", std::move(listed)},
                 {"tenants", std::move(tenants)}});
}

std::optional<std::string> WhyDocument(const Snapshot& snapshot, const Query& query, Explainer& explainer) {
  const JobIndex jobs(snapshot);
  const Job* job = ChosenJob(jobs, query);
  if (job == nullptr) return std::nullopt;
  // Only names that the cluster has reach the command.
  const core::JobView& view = *job->view;
  const std::string target = (view.lone() ? "pod/" : "job/") + view.name;
  const std::optional<Explainer::Answer> answer = explainer.Ask(view.ns, target, snapshot.at);
  if (!answer) return TextOf({{"pending", true}});
  return TextOf({{"at", Milliseconds(answer->at)}, {"text", answer->text}, {"failed", answer->failed}});
}

}  // namespace berth::web
