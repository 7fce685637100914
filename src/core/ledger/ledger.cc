// The operations on pods, claims and gangs, and their undoing.

#include "core/ledger/ledger.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace berth::core {
namespace {

constexpr int64_t kStepsToPost = 10;

template <typename T>
void EraseUnordered(std::vector<T*>& items, const T* item) {
  // A trial takes back the newest first.
  *std::find(items.rbegin(), items.rend(), item) = items.back();
  items.pop_back();
}

}  // namespace

void Ledger::AssumePod(Pod& pod, Assignment assignment) {
  Check(!pod.assignment, "a pod is seated once");
  if (trials_ > 0) undo_.emplace_back(OldAssignment{.pod = &pod});
  assignment.node->pods.push_back(&pod);
  neighbours_.Add(pod.object, assignment.node->id);
  volumes_.Add(pod.object, assignment.node->id, assignment.volumes);
  PostPod(pod, assignment, +1);
  pod.assignment = std::move(assignment);
}

Assignment Ledger::RemovePod(Pod& pod) {
  Check(pod.assignment.has_value(), "only a seated pod is unseated");
  Assignment assignment = *std::exchange(pod.assignment, std::nullopt);
  if (trials_ > 0) undo_.emplace_back(OldAssignment{.pod = &pod, .assignment = assignment});
  EraseUnordered(assignment.node->pods, &pod);
  neighbours_.Remove(pod.object, assignment.node->id);
  volumes_.Remove(pod.object, assignment.node->id, assignment.volumes);
  PostPod(pod, assignment, -1);
  return assignment;
}

void Ledger::PostPod(Pod& pod, const Assignment& assignment, int sign) {
  const Shape::Key& shape = pod.shape->key;
  Node& node = *assignment.node;
  sign > 0 ? node.used.Add(shape.requests) : node.used.Subtract(shape.requests);
  index_.Touch(node);
  PostAmounts(pod, assignment, shape.requests, sign);
  if (!node.gpu_rates.empty()) PostAmounts(pod, assignment, node.GpusIn(shape.requests), sign);
  Spend(kStepsToPost);

  const bool live = assignment.state != State::kTerminating;
  if (shape.accelerators > 0) node.accelerated_pods += sign;
  if (!live) CountLeaver(node, shape.accelerators, sign);
  for (Claim* claim : pod.claims) CountUser(*claim, live, sign);
  if (live && !shape.compute_domain.empty()) CountInComputeDomain(shape.compute_domain, node.id, sign);
  if (pod.gang == nullptr || assignment.lost || !live) return;
  Gang& gang = *pod.gang;
  if (assignment.state != State::kNominated) ListRunning(pod, sign);
  ListOwned(pod, sign);
  gang.tally.Add(pod.position, gang.spec, sign);
  gang.live += sign;
  gang.gpus += sign * shape.accelerators;
  sign > 0 ? gang.used.Add(shape.nominal) : gang.used.Subtract(shape.nominal);
  if (gang.admitted || !gang.whole_use.empty()) RenewPromise(gang);
}

void Ledger::PostAmounts(const Pod& pod, const Assignment& assignment, const Amounts& amounts, int sign) {
  // The queues have what open nodes offer and what is in use on the others, less what other schedulers' pods take.
  if (!assignment.node->open) queues_.PostCapacity(amounts, sign);
  if (pod.gang == nullptr || assignment.lost) return queues_.PostCapacity(amounts, -sign);
  Queue& queue = *pod.gang->queue;
  if (assignment.state == State::kTerminating) return queues_.Post(queue, &Usage::leaving, amounts, sign);
  queues_.Post(queue, &Usage::used, amounts, sign);
  if (assignment.state == State::kNominated) queues_.Post(queue, &Usage::nominated, amounts, sign);
  if (pod.shape->key.pinned) queues_.Post(queue, &Usage::pinned, amounts, sign);
}

void Ledger::CountLeaver(Node& node, int64_t accelerators, int sign) {
  node.leavers += sign;
  node.leaving_accelerators += sign * accelerators;
  node.leavers > 0 ? vacating_.Set(node.id.index()) : vacating_.Reset(node.id.index());
}

void Ledger::ListRunning(Pod& pod, int sign) {
  pod.gang->running += sign;
  pod.gang->running_gpus += sign * pod.accelerators();
  const size_t queue = pod.gang->queue->id.index();
  if (queue >= running_.size()) running_.resize(queue + 1);
  std::vector<Pod*>& pods = running_[queue];
  if (sign > 0) {
    pod.running_at = pods.size();
    return pods.push_back(&pod);
  }
  pods.back()->running_at = pod.running_at;
  pods[pod.running_at] = pods.back();
  pods.pop_back();
}

void Ledger::ListOwned(Pod& pod, int sign) {
  for (const std::string& owner : pod.object.owning_pods) {
    std::vector<Pod*>& pods = owned_[owner];
    sign > 0 ? pods.push_back(&pod) : EraseUnordered(pods, &pod);
    if (pods.empty()) owned_.erase(owner);
  }
}

std::span<Pod* const> Ledger::OwnedBy(const Pod& owner) const {
  const std::vector<Pod*>* pods = owned_.empty() ? nullptr : Find(owned_, owner.object.meta.uid);
  return pods != nullptr ? std::span<Pod* const>(*pods) : std::span<Pod* const>();
}

std::span<Pod* const> Ledger::RunningIn(const Queue& queue) const {
  if (queue.id.index() >= running_.size()) return {};
  return running_[queue.id.index()];
}

void Ledger::CountInComputeDomain(const std::string& compute_domain, NodeId node, int sign) {
  std::map<NodeId, int32_t>& pods = compute_domains_[compute_domain];
  pods[node] += sign;
  if (pods[node] == 0) pods.erase(node);
  if (pods.empty()) compute_domains_.erase(compute_domain);
}

std::vector<const Node*> Ledger::NodesIn(std::string_view compute_domain) const {
  std::vector<const Node*> nodes;
  if (const auto* pods = Find(compute_domains_, compute_domain)) {
    for (const auto& [node, count] : *pods) nodes.push_back(FindNode(node));
  }
  return nodes;
}

void Ledger::CountUser(Claim& claim, bool live, int sign) {
  claim.users += sign;
  if (!live) return;
  const bool changes_account = claim.live_users == 0 || claim.live_users + sign == 0;
  if (changes_account) PostClaim(claim, -1);
  claim.live_users += sign;
  if (changes_account) PostClaim(claim, +1);
}

void Ledger::PostClaim(const Claim& claim, int sign) {
  if (!claim.allocation) return;
  const Allocation& allocation = *claim.allocation;
  if (allocation.node != nullptr) {
    if (!allocation.node->open) queues_.PostCapacity(allocation.charges, sign);
    const int64_t devices =
        1000 * std::ranges::count(allocation.result->results, false, &api::DeviceResult::admin_access);
    claim.live_users == 0 ? CountLeaver(*allocation.node, devices, sign)
                          : void(allocation.node->kept_devices += sign * devices);
  }
  if (allocation.payer == nullptr) {
    queues_.PostCapacity(allocation.charges, -sign);
    return;
  }
  const bool live = claim.live_users > 0;
  queues_.Post(*allocation.payer, live ? &Usage::used : &Usage::leaving, allocation.charges, sign);
  if (live && allocation.state == State::kNominated)
    queues_.Post(*allocation.payer, &Usage::nominated, allocation.charges, sign);
  if (live && allocation.pinned) queues_.Post(*allocation.payer, &Usage::pinned, allocation.charges, sign);
}

void Ledger::AllocateClaim(Claim& claim, Allocation allocation) {
  Check(!claim.allocation, "a claim is granted once");
  if (trials_ > 0) undo_.emplace_back(OldAllocation{.claim = &claim});
  inventory_.Take(*allocation.result);
  if (allocation.node != nullptr) allocation.node->claims.push_back(&claim);
  claim.allocation = std::move(allocation);
  PostClaim(claim, +1);
}

Allocation Ledger::DeallocateClaim(Claim& claim) {
  Check(claim.allocation.has_value(), "only a granted claim is revoked");
  PostClaim(claim, -1);
  Allocation allocation = *std::exchange(claim.allocation, std::nullopt);
  if (trials_ > 0)
    undo_.emplace_back(OldAllocation{.claim = &claim, .allocation = std::make_unique<Allocation>(allocation)});
  inventory_.Release(*allocation.result);
  if (allocation.node != nullptr) {
    EraseUnordered(allocation.node->claims, &claim);
    ++allocation.node->release_stamp;
  }
  if (allocation.node == nullptr || inventory_.HasSharedPools()) ++release_stamp_;
  return allocation;
}

void Ledger::SetAdmitted(Gang& gang, bool admitted) {
  if (trials_ > 0) undo_.emplace_back(OldAdmission{.gang = &gang, .admitted = gang.admitted});
  gang.admitted = admitted;
  RenewPromise(gang);
}

void Ledger::SetWholeUse(Gang& gang, Amounts amounts) {
  Check(trials_ == 0, "no trial is open");
  gang.whole_use = std::move(amounts);
  RenewPromise(gang);
}

void Ledger::RenewPromise(Gang& gang) {
  if (!gang.promised.empty()) queues_.Post(*gang.queue, &Usage::promised, gang.promised, -1);
  gang.promised.clear();
  Totals kept;
  if (gang.admitted) kept.Add(gang.min_resources);
  if (gang.live > 0) {
    for (const auto& [key, least] : gang.whole_use) kept.at(key) = std::max(kept[key], least);
  }
  for (const auto& [key, least] : kept.Entries()) {
    // The pods' shapes only estimate their GPUs, from the nodes that there were at the time.
    if (names_.IsGpu(key) && gang.live > 0 && gang.whole()) continue;
    if (least > gang.used[key]) gang.promised.push_back({.key = key, .value = least - gang.used[key]});
  }
  if (!gang.promised.empty()) queues_.Post(*gang.queue, &Usage::promised, gang.promised, +1);
}

void Ledger::ChangeState(Pod& pod, State state) {
  Assignment assignment = RemovePod(pod);
  assignment.state = state;
  AssumePod(pod, std::move(assignment));
}

void Ledger::Adopt(Claim& claim, const Pod& pod) {
  Allocation allocation = DeallocateClaim(claim);
  allocation.payer = pod.gang->queue;
  allocation.pinned = pod.shape->key.pinned;
  if (allocation.node == nullptr && pod.assignment) allocation.node = pod.assignment->node;
  AllocateClaim(claim, std::move(allocation));
}

void Ledger::Rewind(size_t mark) {
  const int trials = std::exchange(trials_, 0);
  for (; undo_.size() > mark; undo_.pop_back()) {
    if (auto* assignment = std::get_if<OldAssignment>(&undo_.back())) {
      assignment->assignment ? AssumePod(*assignment->pod, *std::move(assignment->assignment))
                             : void(RemovePod(*assignment->pod));
    } else if (auto* allocation = std::get_if<OldAllocation>(&undo_.back())) {
      allocation->allocation ? AllocateClaim(*allocation->claim, std::move(*allocation->allocation))
                             : void(DeallocateClaim(*allocation->claim));
    } else {
      const auto& admission = std::get<OldAdmission>(undo_.back());
      SetAdmitted(*admission.gang, admission.admitted);
    }
  }
  trials_ = trials;
}

Amounts Ledger::ChargesOf(const Claim& claim, const Allocation& allocation) {
  Amounts charges = names_.Intern(inventory_.Charges(*allocation.demand, *allocation.result));
  for (const Pod* pod : claim.named_by) {
    if (pod->extended != &claim || !pod->assignment) continue;
    for (auto& [key, value] : charges) value -= workload::AmountOf(pod->shape->key.requests, key);
    std::erase_if(charges, [](const Amount& each) { return !each.value.positive(); });
  }
  return charges;
}

}  // namespace berth::core
