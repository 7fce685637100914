#include "core/engine/report/use.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "core/ledger/gpu_keys.h"
#include "model/devices/product.h"
#include "model/workload/accelerators.h"
#include "model/workload/requests.h"

namespace berth::core {
namespace {

// No real pod comes near it, and it keeps sums in range.
int64_t MilliGpus(Quantity count, int64_t most = 10'000) {
  return std::clamp(count, Quantity(), Quantity::Units(most)).MilliValue();
}

std::string ModelName(std::string_view product) {
  std::string name(Trimmed(devices::AsWords(product)));
  std::ranges::replace(name, ' ', '-');
  return name.empty() ? "unknown" : name;
}

std::string IdentityOf(const Gang& gang) {
  std::string_view uid;
  if (gang.object) {
    const api::Meta& meta = gang.object->meta;
    uid = meta.controller ? meta.controller->uid : meta.uid;
  }
  return fmt::format("{}/{}/{}/{}", gang.name(), std::to_underlying(gang.key.source), gang.key.kind, uid);
}

void AddDevices(Cache& cache, const Claim* claim, StringMap<int64_t>& gpus) {
  if (claim == nullptr || !claim->allocation) return;
  for (const auto& [product, amount] : cache.ledger().inventory().GpusByProduct(*claim->allocation->result)) {
    gpus[ModelName(product)] += MilliGpus(amount);
  }
}

// Null if the pod has ended and its node is gone.
const Node* NodeOf(const Ledger& ledger, const Pod& pod) {
  if (pod.assignment) return pod.assignment->node;
  const std::string& name = pod.object.spec.node_name;
  const auto node = std::ranges::lower_bound(ledger.nodes(), name, {}, &Node::name);
  return node != ledger.nodes().end() && (*node)->name() == name ? *node : nullptr;
}

// What the pod asks for as extended resources, whether a device plugin or a claim serves them.
void AddRequests(Cache& cache, const Pod& pod, StringMap<int64_t>& gpus) {
  if (pod.extended != nullptr && pod.extended->allocation) AddDevices(cache, pod.extended, gpus);
  const bool by_claim = !gpus.empty();
  const Node* node = NodeOf(cache.ledger(), pod);
  const std::string product = devices::AsWords(node != nullptr ? node->product : "");
  for (const auto& [name, count] : workload::EffectiveRequests(pod.object.spec)) {
    if (!workload::NamesAnAccelerator(name) || !count.positive()) continue;
    const bool listed = node != nullptr && node->object->allocatable.contains(name);
    if (by_claim && !listed) continue;
    const Quantity each = node != nullptr ? GpusInOne(*node, name, product) : Quantity::Units(1);
    gpus[ModelName(product)] += MilliGpus(each.Times(MilliGpus(count) / 1000));
  }
}

// The same GPUs may be stated in several ways.
std::optional<int64_t> StatedGpus(const Amounts& stated, const ResourceNames& names) {
  std::array<std::optional<int64_t>, 3> ways;
  for (const auto& [key, value] : stated) {
    const std::string& name = names.Name(key);
    const int64_t amount = MilliGpus(value, 10'000'000);
    if (name == "gpu/all") return amount;
    const auto add = [&](size_t way) { ways.at(way) = ways.at(way).value_or(0) + amount; };
    if (name.starts_with("gpu/")) {
      add(0);
    } else if (name.starts_with("deviceclass/")) {
      if (devices::DrivesAccelerators(devices::AsWords(name))) add(1);
    } else if (!name.contains(".deviceclass/") && workload::NamesAnAccelerator(name)) {
      add(2);
    }
  }
  return std::ranges::max(ways);
}

// A spent budget takes away what the queue deserves for now, and not its fair share.
Amounts StatedBy(const Queue& queue, ResourceNames& names, const Policy& policy) {
  if (!queue.only_borrows) return queue.stated;
  if (policy.quota_model == Policy::QuotaModel::kProportion) return {};
  Amounts stated = names.Intern(queue.spec().deserved);
  const Amounts guarantee = names.Intern(queue.spec().guarantee);
  for (auto& [key, value] : stated) value = std::max(value, workload::AmountOf(guarantee, key));
  return stated;
}

void Divide(const Queue& parent, int64_t gpus, ResourceNames& names, const Policy& policy, StringMap<int64_t>& shares) {
  shares[parent.name] = gpus;
  // `default` always exists, and would take a share from clusters that never use it.
  const auto is_idle_default = [](const Queue& queue) {
    return queue.name == "default" && queue.usage.used == Totals() && queue.usage.wanted == Totals();
  };
  int64_t left = gpus;
  int64_t weights = 0;
  std::vector<const Queue*> weighted;
  for (const Queue* child : parent.children) {
    if (!child->exists) continue;
    if (const std::optional<int64_t> stated = StatedGpus(StatedBy(*child, names, policy), names)) {
      left -= *stated;
      Divide(*child, *stated, names, policy, shares);
    } else {
      weighted.push_back(child);
      if (!is_idle_default(*child)) weights += std::max(child->spec().weight, 1);
    }
  }
  for (const Queue* child : weighted) {
    const int64_t weight = std::max(child->spec().weight, 1);
    const int64_t among = weights + (is_idle_default(*child) ? weight : 0);
    const double part = static_cast<double>(weight) / static_cast<double>(among);
    Divide(*child, static_cast<int64_t>(static_cast<double>(std::max<int64_t>(left, 0)) * part), names, policy, shares);
  }
}

}  // namespace

std::optional<PodUse> UseOf(Cache& cache, const api::Ref& ref) {
  const Pod* pod = cache.pods().Find(ref);
  if (pod != nullptr && !pod->attached) return std::nullopt;
  if (pod == nullptr || pod->gang == nullptr || pod->gang->queue == nullptr) return PodUse();
  const Gang& gang = *pod->gang;
  const bool alone = gang.key.source == workload::GangKey::Source::kLonePod;
  const bool owned = gang.object && gang.object->meta.controller;
  PodUse use{.job = alone ? ref.uid : IdentityOf(gang),
             .job_name = owned ? gang.object->meta.controller->name : gang.key.name,
             .group = alone ? "" : gang.key.name,
             .queue = gang.queue->name,
             .user = gang.user.empty() ? ref.ns : gang.user,
             .submitted = alone ? pod->object.meta.created : gang.created};
  if (pod->assignment && pod->assignment->lost) use.lost = pod->object.meta.deleted;
  PodUse::Part own;
  AddRequests(cache, *pod, own.gpus);
  for (const api::PodClaim& entry : pod->object.spec.claims) {
    if (entry.claim_name.empty()) continue;
    const Claim* claim = cache.claims().Find(api::KeyOf(ref.ns, entry.claim_name));
    const bool shareable = entry.template_name.empty();
    AddDevices(cache, claim,
               shareable ? use.parts.emplace_back(PodUse::Part{.claim = entry.claim_name}).gpus : own.gpus);
  }
  use.parts.push_back(std::move(own));
  return use;
}

std::vector<OpenJob> OpenJobs(Cache& cache, const std::string& ns, const std::string& group) {
  std::vector<OpenJob> jobs;
  const auto& gangs = cache.gangs().all();
  for (auto each = gangs.lower_bound({.ns = ns, .name = group, .source = workload::GangKey::Source::kPodGroup});
       each != gangs.end() && each->first.ns == ns && each->first.name == group; ++each) {
    const Gang& gang = each->second;
    const bool has_pods = std::ranges::any_of(gang.members, [](const Pod* pod) { return !pod->object.finished(); });
    if (has_pods || gang.object) jobs.push_back({.job = IdentityOf(gang), .has_pods = has_pods});
  }
  return jobs;
}

StringMap<int64_t> FairGpus(Ledger& ledger, const Policy& policy) {
  int64_t gpus = 0;
  for (const Node* node : ledger.nodes()) gpus += node->open ? int64_t{node->accelerators} * 1000 : 0;
  StringMap<int64_t> shares;
  Divide(ledger.queues().root(), gpus, ledger.names(), policy, shares);
  return shares;
}

}  // namespace berth::core
