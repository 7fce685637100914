#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/ledger/ledger.h"

namespace berth::core {
namespace {

// The sums that the ledger keeps, made afresh from its pods, claims and gangs.
struct Recount {
  std::map<const Node*, Totals> node_used;
  std::map<const Node*, size_t> node_entries;
  std::map<const Queue*, Usage> usage;
  std::map<const Gang*, Tally> tallies;
  std::map<const Gang*, Totals> gang_used;
  std::map<const Claim*, int32_t> live_users;

  void Post(const Queue* queue, Account account, const Amounts& amounts) {
    for (; queue != nullptr; queue = queue->parent) (usage[queue].*account).Add(amounts);
  }

  void PostUse(const Queue* queue, const Amounts& amounts, State state, bool pinned) {
    Post(queue, state == State::kTerminating ? &Usage::leaving : &Usage::used, amounts);
    if (state == State::kNominated) Post(queue, &Usage::nominated, amounts);
    if (pinned && state != State::kTerminating) Post(queue, &Usage::pinned, amounts);
  }

  void AddPod(const Pod& pod) {
    const Gang* gang = pod.gang;
    const bool live = pod.assignment && pod.assignment->state != State::kTerminating;
    if (gang != nullptr && (live || pod.object.phase == api::Pod::Phase::kSucceeded)) {
      tallies[gang].Add(pod.position, gang->spec, 1);
    }
    if (!pod.assignment) return;
    node_used[pod.assignment->node].Add(pod.shape->key.requests);
    ++node_entries[pod.assignment->node];
    for (const Claim* claim : pod.claims) live_users[claim] += live ? 1 : 0;
    if (gang == nullptr || pod.assignment->lost) return;
    PostUse(gang->queue, pod.shape->key.requests, pod.assignment->state, pod.shape->key.pinned);
    PostUse(gang->queue, pod.assignment->node->GpusIn(pod.shape->key.requests), pod.assignment->state,
            pod.shape->key.pinned);
    if (live) gang_used[gang].Add(pod.shape->key.nominal);
  }

  void AddClaim(const Claim& claim) {
    if (!claim.allocation) return;
    const Allocation& allocation = *claim.allocation;
    ++node_entries[allocation.node];
    PostUse(allocation.payer, allocation.charges, live_users[&claim] > 0 ? allocation.state : State::kTerminating,
            allocation.pinned);
  }

  void AddGang(const Gang& gang) {
    Post(gang.queue, &Usage::promised, gang.promised);
    Post(gang.queue, &Usage::wanted, gang.expected);
    for (const auto& [key, batch] : gang.waiting) {
      for (const Pod* pod : batch.pods) Post(gang.queue, &Usage::wanted, pod->shape->key.nominal);
    }
  }
};

Quantity CommittedOf(const Queue& queue, ResourceId key) {
  Quantity sum = queue.own.used[key] + queue.own.promised[key];
  for (const Queue* child : queue.children) sum += std::max(child->guarantee[key], child->committed[key]);
  return sum;
}

}  // namespace

std::vector<std::string> Ledger::Audit(const std::vector<const Pod*>& pods, const std::vector<const Claim*>& claims,
                                       const std::vector<const Gang*>& gangs) const {
  Recount fresh;
  for (const Pod* pod : pods) fresh.AddPod(*pod);
  for (const Claim* claim : claims) fresh.AddClaim(*claim);
  for (const Gang* gang : gangs) fresh.AddGang(*gang);

  std::vector<std::string> faults;
  const auto expect = [&](bool holds, std::string_view what, std::string_view whose) {
    if (!holds) faults.push_back(fmt::format("wrong {} of {}", what, whose));
  };
  expect(undo_.empty() && trials_ == 0, "undo log", "the ledger");
  for (const auto& [name, node] : nodes_) {
    expect(node.used == fresh.node_used[&node], "use", name);
    expect(node.pods.size() + node.claims.size() == fresh.node_entries[&node], "pods and claims", name);
    const auto leavers =
        std::ranges::count_if(node.pods, [](const Pod* pod) { return pod->Has(State::kTerminating); }) +
        std::ranges::count(node.claims, 0, &Claim::live_users);
    expect(node.leavers == leavers && vacating_.Test(node.id.index()) == (leavers > 0), "leavers", name);
  }
  for (const Pod* pod : pods) {
    if (pod->gang == nullptr || !(pod->Has(State::kAssumed) || pod->Has(State::kBound))) continue;
    const std::span<Pod* const> running = RunningIn(*pod->gang->queue);
    expect(pod->running_at < running.size() && running[pod->running_at] == pod, "listing", pod->name());
  }
  for (const Claim* claim : claims) expect(claim->live_users == fresh.live_users[claim], "users", claim->key);
  for (const Gang* gang : gangs) {
    expect(gang->tally == fresh.tallies[gang], "tally", gang->name());
    expect(gang->used == fresh.gang_used[gang], "use", gang->name());
  }
  for (const Queue& queue : queues_.queues()) {
    expect(queue.usage == fresh.usage[&queue], "usage", queue.name);
    for (size_t i = 0; i < names_.size(); ++i) {
      expect(queue.committed[ResourceId(i)] == CommittedOf(queue, ResourceId(i)), "commitment", queue.name);
    }
  }
  return faults;
}

}  // namespace berth::core
