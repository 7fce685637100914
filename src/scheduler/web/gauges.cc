#include "scheduler/web/gauges.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "k8s/runtime/metrics.h"
#include "scheduler/web/cells.h"

namespace berth::web {
namespace {

using live::Gauges;
using live::Metric;

constexpr Metric kLeader = {"berth_leader", "1 on the replica that leads and has listed the cluster, else 0."};
constexpr Metric kBacklog = {"berth_binding_backlog_pods", "Pods that are placed and not yet bound."};
constexpr Metric kVictims = {"berth_terminating_victims", "Evicted pods that have not gone yet."};
constexpr Metric kOverdue = {"berth_victim_overdue_seconds", "The longest that one has outstayed its grace period."};
constexpr Metric kNodes = {"berth_nodes", "Nodes, by whether berth can place pods on them."};
constexpr Metric kAccelerators = {"berth_accelerators", "GPUs and the like, from device plugins and DRA."};
constexpr Metric kFragmentation = {"berth_accelerator_fragmentation_ratio",
                                   "The part of the free accelerators that is on nodes which are not wholly free."};
constexpr Metric kUnscheduled = {"volcano_unschedule_job_count", "Gangs that wait."};
constexpr Metric kWaitingGangs = {"berth_waiting_gangs", "Gangs that wait, by the reason in their pods' conditions."};
constexpr Metric kLongestWait = {"berth_queue_longest_wait_seconds", "The age of the queue's oldest waiting gang."};
constexpr Metric kRunningGangs = {"berth_queue_running_gangs", "Gangs that run in the queue and its descendants."};
constexpr Metric kQueueUsed = {"berth_queue_used", "What the queue and its descendants use."};
constexpr Metric kQueueDeserved = {"berth_queue_deserved", "What the queue deserves, as stated or by weight."};
constexpr Metric kQueueBorrowed = {"berth_queue_borrowed", "What the queue uses beyond what it deserves."};
constexpr Metric kQueueWaiting = {"berth_queue_waiting",
                                  "What the waiting pods of the queue and its descendants want."};
constexpr Metric kQueueShare = {"volcano_queue_share", "The greatest ratio of used to deserved among the resources."};
constexpr Metric kQueueWeight = {"volcano_queue_weight", "The queue's weight."};
constexpr Metric kQueueOverused = {"volcano_queue_overused", "1 if the queue uses more of anything than it deserves."};

double Seconds(Duration duration) { return std::max(std::chrono::duration<double>(duration).count(), 0.0); }

double AmountIn(const api::ResourceList& list, std::string_view resource) {
  const Quantity* amount = Find(list, resource);
  return amount != nullptr ? AsNumber(*amount) : 0;
}

bool Exists(const core::QueueView& queue) { return queue.problem != "it does not exist"; }

// Volcano has a metric each for CPU and memory, and one for the rest, which it counts in thousandths but for pods.
void SetAsVolcano(Gauges& gauges, std::string_view measure, const std::string& queue, const std::string& resource,
                  double amount) {
  live::MetricLabels labels = {{"queue_name", queue}};
  std::string_view unit = "scalar_resources";
  if (resource == "cpu") {
    unit = "milli_cpu";
  } else if (resource == "memory") {
    unit = "memory_bytes";
  } else {
    labels["resource"] = resource;
  }
  const bool whole = resource == "memory" || resource == "pods";
  gauges.Set({fmt::format("volcano_queue_{}_{}", measure, unit), "A queue's resources, in Volcano's units."}, labels,
             whole ? amount : amount * 1000);
}

void SetQueueResources(Gauges& gauges, const core::QueueView& queue, const std::set<std::string>& resources) {
  double share = 0;
  bool overused = false;
  for (const std::string& resource : resources) {
    const live::MetricLabels labels = {{"queue_name", queue.name}, {"resource", resource}};
    const double used = AmountIn(queue.used, resource);
    const double waiting = AmountIn(queue.waiting, resource);
    gauges.Set(kQueueUsed, labels, used);
    gauges.Set(kQueueWaiting, labels, waiting);
    gauges.Set(kQueueBorrowed, labels, AsNumber(queue.Borrowed(resource)));
    SetAsVolcano(gauges, "allocated", queue.name, resource, used);
    SetAsVolcano(gauges, "request", queue.name, resource, used + waiting);
    SetAsVolcano(gauges, "inqueue", queue.name, resource, AmountIn(queue.promised, resource));
    if (queue.capability.contains(resource)) {
      SetAsVolcano(gauges, "capacity", queue.name, resource, AmountIn(queue.capability, resource));
    }
    if (!queue.deserved.contains(resource)) continue;
    const double deserved = AmountIn(queue.deserved, resource);
    gauges.Set(kQueueDeserved, labels, deserved);
    SetAsVolcano(gauges, "deserved", queue.name, resource, deserved);
    if (used > 0) share = std::max(share, deserved > 0 ? used / deserved : 1);
    overused = overused || queue.Borrowed(resource).positive();
  }
  gauges.Set(kQueueShare, {{"queue_name", queue.name}}, share);
  gauges.Set(kQueueOverused, {{"queue_name", queue.name}}, overused ? 1 : 0);
}

void SetQueues(Gauges& gauges, const core::Overview& overview) {
  std::set<std::string> resources;
  for (const auto& [resource, amount] : overview.capacity) {
    if (amount.positive()) resources.insert(resource);
  }
  for (const core::QueueView& queue : overview.queues) {
    for (const auto& [resource, amount] : queue.used) resources.insert(resource);
  }
  for (const core::QueueView& queue : overview.queues) {
    if (!Exists(queue)) continue;
    const live::MetricLabels labels = {{"queue_name", queue.name}};
    SetQueueResources(gauges, queue, resources);
    gauges.Set(kQueueWeight, labels, queue.weight);
    gauges.Set(kRunningGangs, labels, static_cast<double>(queue.running_gangs));
    for (const auto& [phase, word] :
         {std::pair("Pending", "pending"), std::pair("Inqueue", "inqueue"), std::pair("Running", "running"),
          std::pair("Unknown", "unknown"), std::pair("Completed", "completed")}) {
      const int32_t* count = Find(queue.groups, phase);
      gauges.Set({fmt::format("volcano_queue_pod_group_{}_count", word), "The queue's PodGroups in that phase."},
                 labels, count != nullptr ? *count : 0);
    }
  }
}

void SetWaits(Gauges& gauges, const Snapshot& snapshot) {
  StringMap<double> longest;
  for (const core::QueueView& queue : snapshot.overview.queues) {
    if (Exists(queue)) longest[queue.name] = 0;
  }
  std::map<live::MetricLabels, double> counts;
  for (const core::WaitView& wait : snapshot.overview.waits) {
    double* age = Find(longest, wait.queue);
    if (age != nullptr) *age = std::max(*age, Seconds(snapshot.at - wait.created));
    const live::MetricLabels labels = {{"queue_name", age != nullptr ? wait.queue : ""}, {"reason", wait.reason}};
    ++counts[labels];
  }
  for (const auto& [labels, count] : counts) gauges.Set(kWaitingGangs, labels, count);
  for (const auto& [queue, age] : longest) gauges.Set(kLongestWait, {{"queue_name", queue}}, age);
  gauges.Set(kUnscheduled, {}, static_cast<double>(snapshot.overview.waits.size()));
}

void SetHardware(Gauges& gauges, const std::vector<core::NodeView>& nodes) {
  const auto open = std::ranges::count_if(nodes, &core::NodeView::open);
  gauges.Set(kNodes, {{"state", "open"}}, static_cast<double>(open));
  gauges.Set(kNodes, {{"state", "closed"}}, static_cast<double>(std::ssize(nodes) - open));
  const Tally tally = TallyOf(nodes);
  const auto set = [&gauges](const char* state, int64_t amount) {
    gauges.Set(kAccelerators, {{"state", state}}, static_cast<double>(amount) / kWholeDevice);
  };
  set("allocated", tally.allocated);
  set("free", tally.free);
  set("unavailable", tally.unavailable);
  gauges.Set(kFragmentation, {},
             tally.free > 0 ? static_cast<double>(tally.scattered) / static_cast<double>(tally.free) : 0);
}

}  // namespace

std::string GaugeText(const Snapshot& snapshot) {
  Gauges gauges;
  gauges.Set(kLeader, {}, snapshot.role == Snapshot::Role::kLeader && snapshot.ready ? 1 : 0);
  if (!snapshot.ready) return gauges.Text();
  const core::Overview& overview = snapshot.overview;
  gauges.Set(kBacklog, {}, static_cast<double>(snapshot.backlog));
  gauges.Set(kVictims, {}, static_cast<double>(overview.victims));
  gauges.Set(kOverdue, {}, Seconds(snapshot.at - overview.oldest_victim_due.value_or(snapshot.at)));
  SetQueues(gauges, overview);
  SetWaits(gauges, snapshot);
  SetHardware(gauges, overview.nodes);
  return gauges.Text();
}

}  // namespace berth::web
