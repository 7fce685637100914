#include "core/eviction/vacancy.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

namespace berth::core {
namespace {

// A pod with a finalizer that nobody removes may never go.
constexpr Duration kOverdue = std::chrono::minutes(5);

// An adopted pod's grace period is never cut, so it may be a victim that the claimant has to wait for.
bool Lingers(const Pod& pod) { return pod.slow_to_stop && !pod.adopted && !(pod.evicted && pod.evicted->cuts_grace); }

}  // namespace

bool IsLeaving(const Pod& pod, Instant now) {
  return pod.Has(State::kTerminating) && !pod.assignment->node->silent &&
         now < pod.object.meta.deleted.value_or(now) + kOverdue;
}

bool IsLeaving(const Claim& claim, Instant now) {
  return claim.allocation && claim.users == 0 && claim.abandoned && now < *claim.abandoned + kOverdue;
}

bool IsStillTaken(Ledger& ledger, const Pod& pod) {
  const Node& node = *pod.assignment->node;
  const auto overrun = [&](const Amount& ask) {
    return node.Free(ask.key) < Quantity() && node.Supplies(*pod.shape, ask.key);
  };
  const auto overbooked = [&](const Claim* claim) {
    return claim->allocation && ledger.inventory().Overbooked(*claim->allocation->result);
  };
  return std::ranges::any_of(pod.shape->key.requests, overrun) || std::ranges::any_of(pod.claims, overbooked);
}

Vacancy::Attempt::~Attempt() {
  if (kept_ || vacancy_.entries_.size() == mark_) return;
  vacancy_.entries_.resize(mark_);
  ++vacancy_.returns_;
}

void Vacancy::Attempt::Keep() {
  kept_ = true;
  trial_.Keep();
}

// Kubernetes deallocates a claim when the last pod in reservedFor has gone.
bool Vacancy::WouldBeFreed(const Claim& claim) const {
  if (!claim.allocation || claim.users > 0) return false;
  if (claim.object && !std::ranges::all_of(claim.object->reserved_for, &api::Consumer::is_pod)) return false;
  return std::ranges::none_of(claim.named_by, [&](const Pod* pod) { return pod->gang == claimant_ && pod->pending(); });
}

void Vacancy::Remove(Pod& pod, Keys borrowed) {
  if (pod.gang != nullptr && pod.gang->admitted && !pod.Has(State::kTerminating)) {
    ledger_.SetAdmitted(*pod.gang, false);
    waived_.push_back(pod.gang);
  }

  entries_.push_back({.pod = &pod, .assignment = ledger_.RemovePod(pod), .borrowed = std::move(borrowed)});
  for (Claim* claim : pod.claims) {
    if (!WouldBeFreed(*claim)) continue;
    entries_.back().devices +=
        std::ranges::count(claim->allocation->result->results, false, &api::DeviceResult::admin_access);
    Remove(*claim);
  }
}

void Vacancy::Remove(Claim& claim) {
  if (!WouldBeFreed(claim)) return;
  if (allocations_.insert_or_assign(&claim, ledger_.DeallocateClaim(claim)).second) removed_claims_.push_back(&claim);
}

void Vacancy::RemoveLeaving(Node& node, Instant now) {
  // Removing moves the last of each list into the gap, so they are walked from the end.
  for (size_t i = node.pods.size(); i-- > 0;) {
    Pod& pod = *node.pods[i];
    if (!IsLeaving(pod, now)) continue;
    if (!entitled_ || !Lingers(pod) || pod.gang == nullptr || pod.gang->queue == claimant_->queue) Remove(pod);
  }
  for (size_t i = node.claims.size(); i-- > 0;) {
    if (IsLeaving(*node.claims[i], now)) Remove(*node.claims[i]);
  }
}

bool Vacancy::IsOrphaned(const Pod& pod) const {
  return std::ranges::any_of(pod.object.owning_pods, [&](const std::string& uid) {
    const Pod* const* owner = Find(owners_, uid);
    return owner != nullptr && !(*owner)->assignment;
  });
}

void Vacancy::PutBack(const Entry& entry, State state) {
  ++returns_;
  Assignment assignment = entry.assignment;
  assignment.state = state;
  ledger_.AssumePod(*entry.pod, std::move(assignment));
  for (Claim* claim : entry.pod->claims) {
    const Allocation* allocation = claim->allocation ? nullptr : Find(allocations_, claim);
    if (allocation != nullptr) ledger_.AllocateClaim(*claim, *allocation);
  }
}

void Vacancy::Reprieve(size_t from, const Judge& judge) {
  const auto stays_out = [&](const Entry& entry) { return !entry.victim() || judge.blocks(entry); };
  if (std::ranges::all_of(std::span(entries_).subspan(from), stays_out)) return;
  std::vector<std::vector<Entry*>> groups;
  std::unordered_map<const Gang*, size_t> group_of;
  for (Entry& entry : std::views::reverse(std::span(entries_).subspan(from))) {
    if (!entry.victim()) continue;
    const Gang* gang = entry.pod->gang;
    if (!judge.whole_gangs || gang->members.size() == 1) {
      if (!judge.blocks(entry)) groups.push_back({&entry});
      continue;
    }
    const auto [group, added] = group_of.try_emplace(gang, groups.size());
    (added ? groups.emplace_back() : groups[group->second]).push_back(&entry);
  }
  for (const std::vector<Entry*>& group : groups) ReprieveOfGang(group, judge);
}

void Vacancy::ReprieveOfGang(const std::vector<Entry*>& entries, const Judge& judge) {
  const Gang* gang = entries.front()->pod->gang;
  const auto hopeful = std::ranges::count_if(entries, [&](const Entry* entry) { return !judge.blocks(*entry); });
  const bool may_all_return = std::cmp_equal(hopeful, entries.size());
  if (hopeful == 0 || (!may_all_return && gang->tally.total() + hopeful < gang->spec.min_member)) return;

  Trial trial(ledger_);
  std::vector<Entry*> back;
  for (Entry* entry : entries) {
    if (judge.blocks(*entry) || IsOrphaned(*entry->pod)) continue;
    Trial one(ledger_);
    PutBack(*entry, entry->assignment.state);
    if (!judge.harmless(*entry)) continue;
    one.Keep();
    back.push_back(entry);
  }
  if (back.size() < entries.size()) {
    if (back.empty()) return;
    std::erase_if(back, [&](const Entry* entry) {
      if (gang->tally.Missing(entry->pod->position, gang->spec) == 0) return false;
      ledger_.RemovePod(*entry->pod);
      for (Claim* claim : entry->pod->claims) Remove(*claim);
      return true;
    });
    if (!gang->whole()) return;
  }
  trial.Keep();
  for (Entry* entry : back) entry->out = false;
}

void Vacancy::Return(const std::function<bool(const Entry&)>& chosen) {
  for (const Entry& entry : entries_) {
    if (entry.out && !entry.pod->assignment && chosen(entry)) PutBack(entry, State::kTerminating);
  }
}

void Vacancy::ReturnAll() {
  Return([](const Entry&) { return true; });
  for (Claim* claim : removed_claims_) {
    if (!claim->allocation) ledger_.AllocateClaim(*claim, allocations_.at(claim));
  }
  if (waived_.empty()) return;
  std::set<const Gang*> hurt;
  for (const Entry& entry : entries_) {
    if (entry.victim()) hurt.insert(entry.pod->gang);
  }
  for (Gang* gang : waived_) {
    if (!gang->admitted && !hurt.contains(gang)) ledger_.SetAdmitted(*gang, true);
  }
}

}  // namespace berth::core
