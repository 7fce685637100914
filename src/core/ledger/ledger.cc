// The operations on pods, claims and gangs, and their undoing.

#include "core/ledger/ledger.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace berth::core {
namespace {

template <typename T>
void EraseUnordered(std::vector<T*>& items, const T* item) {
  // A trial takes back the newest first.
  *std::find(items.rbegin(), items.rend(), item) = items.back();
  items.pop_back();
}

}  // namespace

void Ledger::SeatPod(Pod& pod, Seat seat) {
  Check(!pod.seat, "a pod is seated once");
  if (trials_ > 0) undo_.emplace_back(OldSeat{.pod = &pod});
  seat.node->pods.push_back(&pod);
  neighbours_.Add(pod.object, seat.node->id);
  volumes_.Add(pod.object, seat.node->id, seat.volumes);
  PostPod(pod, seat, +1);
  pod.seat = std::move(seat);
}

Seat Ledger::UnseatPod(Pod& pod) {
  Check(pod.seat.has_value(), "only a seated pod is unseated");
  Seat seat = *std::exchange(pod.seat, std::nullopt);
  if (trials_ > 0) undo_.emplace_back(OldSeat{.pod = &pod, .seat = seat});
  EraseUnordered(seat.node->pods, &pod);
  neighbours_.Remove(pod.object, seat.node->id);
  volumes_.Remove(pod.object, seat.node->id, seat.volumes);
  PostPod(pod, seat, -1);
  return seat;
}

void Ledger::PostPod(Pod& pod, const Seat& seat, int sign) {
  const Shape::Key& shape = pod.shape->key;
  Node& node = *seat.node;
  sign > 0 ? node.used.Add(shape.requests) : node.used.Subtract(shape.requests);
  index_.Touch(node);
  // The queues have what open nodes offer and what is in use on the others, less what other schedulers' pods take.
  if (!node.open) queues_.PostCapacity(shape.requests, sign);
  if (pod.gang == nullptr) queues_.PostCapacity(shape.requests, -sign);

  const bool live = seat.tenure != Tenure::kTerminating;
  if (shape.accelerators > 0) node.accelerated_pods += sign;
  if (!live) CountLeaver(node, shape.accelerators, sign);
  for (Claim* claim : pod.claims) CountUser(*claim, live, sign);
  if (live && !shape.compute_domain.empty()) CountInComputeDomain(shape.compute_domain, node.id, sign);
  if (pod.gang == nullptr) return;
  Gang& gang = *pod.gang;
  queues_.Post(*gang.queue, live ? &Usage::used : &Usage::leaving, shape.requests, sign);
  if (!live) return;
  seat.tenure == Tenure::kHeld ? queues_.Post(*gang.queue, &Usage::held, shape.requests, sign) : ListRunning(pod, sign);
  if (shape.pinned) queues_.Post(*gang.queue, &Usage::pinned, shape.requests, sign);
  gang.tally.Add(pod.position, gang.spec, sign);
  gang.live += sign;
  sign > 0 ? gang.used.Add(shape.nominal) : gang.used.Subtract(shape.nominal);
  if (gang.admitted || !gang.whole_use.empty()) RenewPromise(gang);
}

void Ledger::CountLeaver(Node& node, int64_t accelerators, int sign) {
  node.leavers += sign;
  node.leaving_accelerators += sign * accelerators;
  node.leavers > 0 ? vacating_.Set(node.id.index()) : vacating_.Reset(node.id.index());
}

void Ledger::ListRunning(Pod& pod, int sign) {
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
  if (!claim.grant) return;
  const Grant& grant = *claim.grant;
  if (grant.node != nullptr) {
    if (!grant.node->open) queues_.PostCapacity(grant.charges, sign);
    const int64_t devices =
        1000 * std::ranges::count(grant.allocation->results, false, &api::DeviceResult::admin_access);
    claim.live_users == 0 ? CountLeaver(*grant.node, devices, sign) : void(grant.node->kept_devices += sign * devices);
  }
  if (grant.payer == nullptr) {
    queues_.PostCapacity(grant.charges, -sign);
    return;
  }
  const bool live = claim.live_users > 0;
  queues_.Post(*grant.payer, live ? &Usage::used : &Usage::leaving, grant.charges, sign);
  if (live && grant.tenure == Tenure::kHeld) queues_.Post(*grant.payer, &Usage::held, grant.charges, sign);
  if (live && grant.pinned) queues_.Post(*grant.payer, &Usage::pinned, grant.charges, sign);
}

void Ledger::GrantClaim(Claim& claim, Grant grant) {
  Check(!claim.grant, "a claim is granted once");
  if (trials_ > 0) undo_.emplace_back(OldGrant{.claim = &claim});
  inventory_.Take(*grant.allocation);
  if (grant.node != nullptr) grant.node->claims.push_back(&claim);
  claim.grant = std::move(grant);
  PostClaim(claim, +1);
}

Grant Ledger::RevokeClaim(Claim& claim) {
  Check(claim.grant.has_value(), "only a granted claim is revoked");
  PostClaim(claim, -1);
  Grant grant = *std::exchange(claim.grant, std::nullopt);
  if (trials_ > 0) undo_.emplace_back(OldGrant{.claim = &claim, .grant = std::make_unique<Grant>(grant)});
  inventory_.Release(*grant.allocation);
  if (grant.node != nullptr) {
    EraseUnordered(grant.node->claims, &claim);
    ++grant.node->release_stamp;
  }
  if (grant.node == nullptr || inventory_.HasSharedPools()) ++release_stamp_;
  return grant;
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
    if (least > gang.used[key]) gang.promised.push_back({.key = key, .value = least - gang.used[key]});
  }
  if (!gang.promised.empty()) queues_.Post(*gang.queue, &Usage::promised, gang.promised, +1);
}

void Ledger::ChangeTenure(Pod& pod, Tenure tenure) {
  Seat seat = UnseatPod(pod);
  seat.tenure = tenure;
  SeatPod(pod, std::move(seat));
}

void Ledger::Adopt(Claim& claim, const Pod& pod) {
  Grant grant = RevokeClaim(claim);
  grant.payer = pod.gang->queue;
  grant.pinned = pod.shape->key.pinned;
  if (grant.node == nullptr && pod.seat) grant.node = pod.seat->node;
  GrantClaim(claim, std::move(grant));
}

void Ledger::Rewind(size_t mark) {
  const int trials = std::exchange(trials_, 0);
  for (; undo_.size() > mark; undo_.pop_back()) {
    if (auto* seat = std::get_if<OldSeat>(&undo_.back())) {
      seat->seat ? SeatPod(*seat->pod, *std::move(seat->seat)) : void(UnseatPod(*seat->pod));
    } else if (auto* grant = std::get_if<OldGrant>(&undo_.back())) {
      grant->grant ? GrantClaim(*grant->claim, std::move(*grant->grant)) : void(RevokeClaim(*grant->claim));
    } else {
      const auto& admission = std::get<OldAdmission>(undo_.back());
      SetAdmitted(*admission.gang, admission.admitted);
    }
  }
  trials_ = trials;
}

Amounts Ledger::ChargesOf(const devices::Demand& demand, const api::Allocation& allocation) {
  return names_.Intern(inventory_.Charges(demand, allocation));
}

}  // namespace berth::core
