// How a job that has not been submitted is to ask for its GPUs, and when it would start.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "core/engine/cache/shapes.h"
#include "core/engine/report/forecast.h"
#include "core/engine/report/views.h"
#include "core/placement/eligibility.h"
#include "model/devices/product.h"
#include "model/workload/accelerators.h"

namespace berth::core {
namespace {

std::string Commonest(const StringMap<Quantity>& counts) {
  const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return most != counts.end() && most->second.positive() ? most->first : "";
}

// A label that spells out the model, or else the node's name.
std::pair<std::string, std::string> LabelOf(const Node& node, const std::string& model) {
  for (const auto& [label, value] : node.object->meta.labels) {
    if ((label.contains("gpu") || label.contains("accelerator")) && devices::IsOfModel(devices::AsWords(value), model))
      return {label, value};
  }
  const std::string* host = Find(node.object->meta.labels, "kubernetes.io/hostname");
  return {"kubernetes.io/hostname", host != nullptr ? *host : node.name()};
}

void FindGpus(Ledger& ledger, const Proposal& proposal, Quote& quote) {
  devices::Inventory& inventory = ledger.inventory();
  const std::string model = devices::AsWords(proposal.model);
  std::set<std::string> models;
  StringMap<std::set<std::string>> labels;
  StringMap<Quantity> resources;
  std::vector<NodeId> nodes;
  for (const Node* node : ledger.nodes()) {
    if (!node->in_pool) continue;
    std::set<std::string> products = {node->product};
    for (const devices::DeviceState& device : inventory.Survey(node->id)) products.insert(device.product);
    products.erase("");
    models.insert(products.begin(), products.end());
    const auto wanted = [&](const std::string& each) { return devices::IsOfModel(devices::AsWords(each), model); };
    if (!proposal.model.empty()) {
      if (std::ranges::none_of(products, wanted)) continue;
      const auto [label, value] = LabelOf(*node, model);
      labels[label].insert(value);
    }
    nodes.push_back(node->id);
    for (const ResourceId key : ledger.names().accelerator_keys()) {
      const std::string& name = ledger.names().Name(key);
      if (!name.contains("mig-")) resources[name] += node->allocatable[key];
    }
  }
  StringMap<Quantity> classes;
  const api::ResourceList elsewhere = inventory.TotalsWithout(nodes);
  for (const auto& [key, total] : inventory.Totals()) {
    constexpr std::string_view kCount = "deviceclass/";
    const std::string words = devices::AsWords(key);
    if (!key.starts_with(kCount) || !devices::DrivesAccelerators(words) || words.contains(" mig ")) continue;
    const Quantity* other = Find(elsewhere, key);
    classes[key.substr(kCount.size())] = total - (other != nullptr ? *other : Quantity());
  }
  for (const std::string& name : inventory.ServedResources()) {
    const std::string* device_class = inventory.ClassServing(name);
    const Quantity* count = device_class != nullptr ? Find(classes, *device_class) : nullptr;
    if (count != nullptr && workload::NamesAnAccelerator(name)) resources[name] += *count;
  }
  quote.resource = Commonest(resources);
  if (quote.resource.empty()) quote.device_class = Commonest(classes);
  quote.models.assign(models.begin(), models.end());
  for (const auto& [label, values] : labels) quote.labels[label].assign(values.begin(), values.end());
}

// A queue of another namespace is told of as one that does not exist.
std::string RefusalOf(Context& context, const Proposal& proposal, const std::string& name) {
  const std::string& ns = proposal.ns;
  QueueTree& tree = context.ledger.queues();
  const Queue* queue = tree.Exists(name) ? &tree.Named(name) : nullptr;
  if (queue == nullptr || context.cache.catalog().ClosedTo(ns, *queue) != nullptr)
    return fmt::format("queue \"{}\" does not exist, or takes no work from namespace \"{}\"", name, ns);
  if (!queue->children.empty()) return fmt::format("queue \"{}\" has child queues; submit to one of them", name);
  if (const std::optional<Duration> most = MaxRunTime(*queue); most && proposal.run_time > most)
    return fmt::format("queue \"{}\" allows a job to run for {} at most", name, FormatDuration(*most));
  return {};
}

Newcomer NewcomerOf(Context& context, const Proposal& proposal, const Quote& quote) {
  Ledger& ledger = context.ledger;
  Newcomer newcomer{.queue = &ledger.queues().Named(quote.queue),
                    .user = proposal.user.empty() ? proposal.ns : proposal.user};
  const Quantity gpus = Quantity::Units(proposal.gpus);
  FeasibleNodes::Key where{.node_groups = NodeGroupsOf(*newcomer.queue), .accelerated = gpus.positive()};
  for (const auto& [label, values] : quote.labels) {
    if (!where.rules.required) where.rules.required.emplace();
    where.rules.required->terms.push_back({.expressions = {{.key = label, .values = values}}});
  }
  api::ResourceList requests = proposal.requests;
  Amounts each;
  if (gpus.positive() && !quote.resource.empty()) {
    requests[quote.resource] = gpus;
    where.requests_accelerators = true;
    where.rules.tolerations.push_back({.key = quote.resource, .op = "Exists", .effect = "NoSchedule"});
  } else if (gpus.positive() && !quote.device_class.empty()) {
    const api::DeviceAsk ask{.device_class = quote.device_class, .count = proposal.gpus};
    where.demands.push_back(ledger.inventory().Compile({.requests = {{.name = "gpu", .alternatives = {ask}}}}));
    each = ledger.names().Intern(ledger.inventory().NominalCharges(*where.demands.front()));
  }
  const Amounts of_node = ledger.names().Intern(requests);
  workload::AddTo(each, of_node);
  workload::AddTo(each, context.cache.gpu_estimator().Least(ledger, where, of_node));
  for (const auto& [key, value] : each) newcomer.amounts.push_back({.key = key, .value = value.Times(proposal.pods)});
  newcomer.kinds.push_back({.count = proposal.pods,
                            .feasible = ledger.Intern(where),
                            .gpus = gpus,
                            .cpu = workload::AmountOf(of_node, workload::kCpu),
                            .memory = workload::AmountOf(of_node, workload::kMemory)});
  const Queue& queue = *newcomer.queue;
  newcomer.pinned = !DefaultsOf(queue).preemptable.value_or(true);
  std::optional<Duration> limit = proposal.run_time ? proposal.run_time : DefaultsOf(queue).run_time;
  if (!limit) limit = MaxRunTime(queue);
  if (!context.cache.bookings().all().empty()) {
    newcomer.booked = context.cache.bookings().For(
        queue, limit, [&] { return ledger.queues().WouldBorrow(queue, newcomer.amounts); });
  }
  return newcomer;
}

std::string ObstacleOf(Context& context, const Newcomer& newcomer) {
  Ledger& ledger = context.ledger;
  if (newcomer.queue->closed != nullptr) return fmt::format("queue \"{}\" is closed", newcomer.queue->closed->name);
  if (newcomer.queue->broken != nullptr) return fmt::format("queue \"{}\" is invalid", newcomer.queue->broken->name);
  for (const Amount& each : newcomer.amounts) {
    if (const Queue* queue = CeilingBelow(*newcomer.queue, each))
      return OverLimit({.queue = queue, .key = each.key}, each.value, ledger.names()).message;
  }
  const PodKind& kind = newcomer.kinds.front();
  for (const Queue* queue = newcomer.queue; queue != nullptr; queue = queue->parent) {
    if (const std::optional<Quantity>& most = queue->limits.max_gpus_per_user;
        most && kind.gpus.Times(kind.count) > *most)
      return fmt::format("queue \"{}\" allows each user {} GPU{}", queue->name, most->ToString(),
                         *most == Quantity::Units(1) ? "" : "s");
    for (const auto& [key, needed] : newcomer.amounts) {
      const std::optional<Quantity> bound = newcomer.pinned ? ledger.queues().PinnedBound(*queue, key) : std::nullopt;
      if (bound && needed > *bound) {
        return OverLimit({.kind = Limit::Kind::kPinned, .queue = queue, .key = key, .room = *bound}, needed,
                         ledger.names())
            .message;
      }
    }
  }
  const Bitset& allowed = Survey(ledger, *kind.feasible, context.StartTerms().exclusive_accelerators).nodes;
  const int64_t fitting = std::ranges::count_if(ledger.nodes(), [&](const Node* node) {
    return allowed.Test(node->rank) && kind.gpus <= Quantity::Units(node->accelerators) &&
           kind.cpu <= node->allocatable[workload::kCpu] && kind.memory <= node->allocatable[workload::kMemory];
  });
  if (fitting >= kind.count) return {};
  return fmt::format("only {} of {} pods would fit even if the cluster were empty", fitting, kind.count);
}

}  // namespace

Quote QuoteFor(Context& context, const Proposal& proposal) {
  const std::vector<std::string>& schedulers = context.policy.scheduler_names;
  const bool names_queue = !proposal.queue.empty() && proposal.queue != "default";
  Quote quote{.scheduler_name = schedulers.empty() ? "berth" : schedulers.front(),
              .queue = names_queue ? proposal.queue : std::string(context.cache.catalog().QueueOf(proposal.ns))};
  quote.refusal = RefusalOf(context, proposal, quote.queue);
  if (proposal.gpus > 0) FindGpus(context.ledger, proposal, quote);
  if (!quote.refusal.empty() || proposal.pods <= 0) return quote;
  const Newcomer newcomer = NewcomerOf(context, proposal, quote);
  quote.obstacle = ObstacleOf(context, newcomer);
  if (!quote.obstacle.empty()) return quote;
  if (const std::optional<Instant> start = ForecastFor(context, newcomer)) {
    quote.starts_now = *start <= context.now;
    quote.estimated_start = quote.starts_now ? context.now : Instant(std::chrono::ceil<std::chrono::minutes>(*start));
  }
  return quote;
}

}  // namespace berth::core
