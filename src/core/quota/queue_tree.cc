// The shape of the tree, its guarantees and its accounts.

#include "core/quota/queue_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

namespace berth::core {
namespace {

constexpr std::string_view kRoot = "root";
constexpr std::array kAccounts = {&Usage::used,    &Usage::nominated, &Usage::pinned,
                                  &Usage::leaving, &Usage::wanted,    &Usage::promised};

bool IsBuiltIn(std::string_view name) { return name == kRoot || name == "default"; }
bool IsClosed(const api::Queue& queue) { return queue.status.state == "Closed" || queue.status.state == "Closing"; }
bool Commits(Account account) { return account == &Usage::used || account == &Usage::promised; }

// An idle guarantee counts as taken, so a change goes up the tree only as far as it is beyond one.
void Commit(Queue& queue, Totals Queue::* sum, ResourceId key, Quantity change) {
  for (Queue* each = &queue; each != nullptr && change != Quantity(); each = each->parent) {
    Quantity& committed = (each->*sum).at(key);
    const Quantity before = std::max(committed, each->guarantee[key]);
    committed += change;
    change = std::max(committed, each->guarantee[key]) - before;
  }
}

uint64_t Spread(uint64_t value) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  value = (value + 1) * kOdd;
  return ((value ^ (value >> 32)) * kOdd) | 1;
}

bool InCycle(const Queue& queue, size_t longest) {
  const Queue* above = queue.parent;
  for (size_t steps = 0; above != nullptr && above != &queue && steps < longest; ++steps) above = above->parent;
  return above == &queue;
}

}  // namespace

QueueTree::QueueTree(ResourceNames& names) : names_(names) {
  Named(kRoot).exists = true;
  Named("default").exists = true;
}

void QueueTree::Configure(Options options) {
  if (std::exchange(options_, options) != options) shape_known_ = false;
}

Queue& QueueTree::Named(std::string_view name) {
  if (Queue** known = Find(by_name_, name)) return **known;
  if (pruned_.empty()) {
    pruned_.push_back(&queues_.emplace_back());
    pruned_.back()->id = QueueId(queues_.size() - 1);
  }
  Queue& queue = *pruned_.back();
  pruned_.pop_back();
  queue.name = name;
  if (&queue != &root()) {
    queue.parent = &root();
    queue.depth = 1;
  }
  by_name_.emplace(name, &queue);
  shape_known_ = false;
  return queue;
}

void QueueTree::Prune(const Bitset& in_use) {
  constexpr size_t kSpareNames = 16;
  std::erase_if(by_name_, [&](const auto& entry) {
    Queue& queue = *entry.second;
    if (queue.exists || in_use.Test(queue.id.index())) return false;
    queue = {.id = queue.id, .parent = &root(), .depth = 1, .unreported = queue.unreported, .restood = queue.restood};
    pruned_.push_back(&queue);
    return true;
  });
  prune_above_ = kSpareNames + (2 * (by_name_.size() - existing_));
  shape_known_ = false;
}

bool QueueTree::Put(api::Queue object) {
  Queue& queue = Named(object.meta.name);
  QueueLimits limits = LimitsOf(object.meta);
  const bool changed = !queue.exists || queue.spec() != object.spec || queue.limits != limits ||
                       IsClosed(queue.object) != IsClosed(object);
  queue.exists = true;
  queue.object = std::move(object);
  queue.limits = std::move(limits);
  if (changed) shape_known_ = false;
  MarkUnreported(queue);
  return changed;
}

void QueueTree::Erase(std::string_view name) {
  Queue& queue = Named(name);
  queue.exists = IsBuiltIn(name);
  queue.object = {};
  queue.limits = {};
  shape_known_ = false;
}

void QueueTree::SetBudgetSpent(Queue& queue, bool spent) {
  if (std::exchange(queue.budget_spent, spent) != spent) shape_known_ = false;
}

void QueueTree::Post(Queue& queue, Account account, const Amounts& amounts, int sign) {
  const auto which = static_cast<uint64_t>(std::ranges::find(kAccounts, account) - kAccounts.begin());
  for (const auto& [key, value] : amounts) {
    const Quantity change = sign > 0 ? value : -value;
    (queue.own.*account).at(key) += change;
    const uint64_t place = (uint64_t{queue.id.index()} << 32) + (key.index() << 3) + which;
    posted_ += Spread(place) * static_cast<uint64_t>(change.nanos());
    for (Queue* each = &queue; each != nullptr; each = each->parent) {
      (each->usage.*account).at(key) += change;
      if (account == &Usage::used) NoteUse(*each, key);
    }
    if (Commits(account)) Commit(queue, &Queue::committed, key, change);
    if (options_.cluster_grows && account == &Usage::used) Commit(queue, &Queue::committed_use, key, change);
  }
  for (Queue* each = &queue; each != nullptr; each = each->parent) {
    ForgetStanding(*each);
    MarkUnreported(*each);
  }
}

void QueueTree::NoteUse(const Queue& queue, ResourceId key) {
  if (key.index() >= above_deserved_.size()) above_deserved_.resize(key.index() + 1);
  Bitset& above = above_deserved_[key.index()];
  queue.usage.used[key] > queue.deserved[key] ? above.Set(queue.id.index()) : above.Reset(queue.id.index());
}

const Bitset& QueueTree::AboveDeserved(ResourceId key) const {
  static const Bitset none;
  return key.index() < above_deserved_.size() ? above_deserved_[key.index()] : none;
}

void QueueTree::ForgetStanding(Queue& queue) {
  queue.standing_known = false;
  if (!std::exchange(queue.restood, true)) restood_.push_back(&queue);
}

std::vector<Queue*> QueueTree::TakeRestood() {
  for (Queue* queue : restood_) queue->restood = false;
  return std::exchange(restood_, {});
}

void QueueTree::PostCapacity(const Amounts& amounts, int sign) {
  sign > 0 ? node_capacity_.Add(amounts) : node_capacity_.Subtract(amounts);
}

void QueueTree::SetDeviceCapacity(Amounts amounts, std::vector<ResourceId> unbounded) {
  device_capacity_ = std::move(amounts);
  unbounded_ = std::move(unbounded);
}

std::optional<Quantity> QueueTree::Capacity(ResourceId key) const {
  const Quantity* devices = workload::FindAmount(device_capacity_, key);
  if (devices == nullptr && (names_.IsDevice(key) || std::ranges::count(unbounded_, key) > 0)) return std::nullopt;
  return std::max(Quantity(), node_capacity_[key] + (devices != nullptr ? *devices : Quantity()));
}

void QueueTree::Settle() {
  shares_known_ = false;
  const bool fitted = std::ranges::all_of(guaranteed_, [&](const Amount& sum) {
    return std::min(Capacity(sum.key).value_or(sum.value), sum.value) == fitted_to_[sum.key];
  });
  if (!shape_known_ || !fitted) {
    Link();
    FitGuarantees();
    SumGuaranteesElsewhere();
    Recount();
    shape_known_ = true;
    ++shape_serial_;
  }
  if (options_.strict) SettleShares();
}

void QueueTree::Link() {
  existing_ = std::ranges::count_if(queues_, &Queue::exists);
  for (Queue& queue : queues_) {
    queue.children.clear();
    queue.problem = queue.spec().problem.empty() ? queue.limits.problem : queue.spec().problem;
    if (&queue == &root()) continue;
    const std::string& parent_name = queue.spec().parent;
    Queue** parent = Find(by_name_, parent_name.empty() ? kRoot : parent_name);
    const bool found = parent != nullptr && (*parent)->exists;
    if (!found) queue.problem = fmt::format("spec.parent: queue \"{}\" does not exist", parent_name);
    queue.parent = found ? *parent : &root();
  }
  std::vector<Queue*> cyclic;
  for (Queue& queue : queues_) {
    if (InCycle(queue, queues_.size())) cyclic.push_back(&queue);
  }
  for (Queue* queue : cyclic) {
    queue->problem = fmt::format("spec.parent: \"{}\" leads back to this queue in a cycle", queue->spec().parent);
    queue->parent = &root();
  }
  for (const auto& [name, queue] : by_name_) {
    if (queue->parent != nullptr) queue->parent->children.push_back(queue);
  }
  top_down_ = {&root()};
  for (size_t i = 0; i < top_down_.size(); ++i) {
    Queue& queue = *top_down_[i];
    ReadSpec(queue);
    top_down_.insert(top_down_.end(), queue.children.begin(), queue.children.end());
  }
}

void QueueTree::ReadSpec(Queue& queue) {
  const Queue* parent = queue.parent;
  queue.depth = parent != nullptr ? parent->depth + 1 : 0;
  queue.broken = parent != nullptr ? parent->broken : nullptr;
  queue.closed = parent != nullptr ? parent->closed : nullptr;
  if (!queue.problem.empty()) queue.broken = &queue;
  if (IsClosed(queue.object)) queue.closed = &queue;
  const QueueLimits& limits = queue.limits;
  queue.yield_after = parent != nullptr ? parent->yield_after : options_.yield_after;
  if (limits.yield_after) queue.yield_after = limits.yield_after != Duration::max() ? limits.yield_after : std::nullopt;
  queue.movable = limits.movable.value_or((parent != nullptr && parent->movable) || queue.yield_after);
  queue.only_borrows = queue.budget_spent || (parent != nullptr && parent->only_borrows);
  queue.capability = names_.Intern(queue.spec().capability);
  queue.guarantee = {};
  queue.stated.clear();
  queue.stated_below.clear();
  // The root deserves the cluster, whatever it states. Volcano writes the cluster's size there.
  if (parent == nullptr) return;
  queue.guarantee.Add(names_.Intern(queue.spec().guarantee));
  if (!options_.ignore_stated_deserved) queue.stated = names_.Intern(queue.spec().deserved);
  for (size_t i = 0; i < names_.size() && queue.only_borrows; ++i) {
    const ResourceId key(i);
    if (!IsOfAccelerators(names_, key)) continue;
    queue.guarantee.at(key) = {};
    workload::AddTo(queue.stated, {{.key = key, .value = -workload::AmountOf(queue.stated, key)}});
  }
}

// Where the guarantees below a queue add up to more than it has, all shrink in proportion.
void QueueTree::FitGuarantees() {
  std::vector<Totals> below(queues_.size());
  std::vector<Totals> asked(queues_.size());
  for (Queue* queue : std::views::reverse(top_down_)) {
    Totals& own = asked[queue->id.index()] = queue->guarantee;
    for (const auto& [key, sum] : below[queue->id.index()].Entries()) {
      if (!own[key].positive()) own.at(key) = sum;
      if (const Quantity* ceiling = workload::FindAmount(queue->capability, key);
          ceiling != nullptr && own[key] > *ceiling) {
        own.at(key) = *ceiling;
      }
      if (sum > own[key] && queue->problem.empty()) {
        queue->problem = fmt::format("spec.guarantee: its children are guaranteed {} {}, but it can have only {}",
                                     sum.ToString(), names_.Name(key), own[key].ToString());
      }
    }
    if (queue->parent != nullptr) below[queue->parent->id.index()].Add(own.Entries());
  }
  guaranteed_ = asked.front().Entries();
  std::vector<Totals> given(queues_.size());
  for (const auto& [key, sum] : guaranteed_) given.front().at(key) = std::min(Capacity(key).value_or(sum), sum);
  fitted_to_ = given.front();
  for (Queue* queue : top_down_) {
    queue->suspect = !queue->problem.empty() || (queue->parent != nullptr && queue->parent->suspect);
    if (queue->parent == nullptr) continue;
    const size_t parent = queue->parent->id.index();
    for (const auto& [key, value] : asked[queue->id.index()].Entries()) {
      const Quantity siblings = below[parent][key];
      Quantity fitted = workload::Scale(value, std::min(given[parent][key], siblings).nanos(), siblings.nanos());
      // Half a GPU kept for each of two queues would leave a whole one idle.
      if (fitted < value && key != workload::kCpu) fitted -= Quantity::Nanos(fitted.nanos() % Quantity::kNanosPerUnit);
      given[queue->id.index()].at(key) = fitted;
      if (queue->guarantee[key].positive()) queue->guarantee.at(key) = fitted;
    }
    for (auto& [key, value] : queue->stated) value = std::max(value, queue->guarantee[key]);
    workload::AddTo(queue->parent->stated_below, queue->stated);
  }
}

void QueueTree::SumGuaranteesElsewhere() {
  std::vector<Totals> below(queues_.size());
  std::vector<Totals> within(queues_.size());
  for (const Queue* queue : std::views::reverse(top_down_)) {
    Totals& own = within[queue->id.index()] = queue->guarantee;
    for (const auto& [key, sum] : below[queue->id.index()].Entries()) own.at(key) = std::max(own[key], sum);
    if (queue->parent != nullptr) below[queue->parent->id.index()].Add(own.Entries());
  }
  for (Queue* queue : top_down_) {
    if (queue->parent == nullptr) continue;
    queue->guaranteed_elsewhere = queue->parent->guaranteed_elsewhere;
    queue->guaranteed_elsewhere.Add(below[queue->parent->id.index()].Entries());
    queue->guaranteed_elsewhere -= within[queue->id.index()];
  }
}

void QueueTree::Recount() {
  for (Queue& queue : queues_) {
    queue.usage = queue.own;
    queue.committed = queue.committed_use = queue.own.used;
    queue.committed.Add(queue.own.promised.Entries());
    ForgetStanding(queue);
    MarkUnreported(queue);
  }
  for (Queue* queue : std::views::reverse(top_down_)) {
    Queue* parent = queue->parent;
    if (parent == nullptr) continue;
    for (const Account account : kAccounts) (parent->usage.*account).Add((queue->usage.*account).Entries());
    for (size_t i = 0; i < names_.size(); ++i) {
      const ResourceId key(i);
      parent->committed.at(key) += std::max(queue->committed[key], queue->guarantee[key]);
      parent->committed_use.at(key) += std::max(queue->committed_use[key], queue->guarantee[key]);
    }
  }
}

void QueueTree::MarkUnreported(Queue& queue) {
  if (!std::exchange(queue.unreported, true)) unreported_.push_back(&queue);
}

std::vector<Queue*> QueueTree::TakeUnreported() {
  for (Queue* queue : unreported_) queue->unreported = false;
  return std::exchange(unreported_, {});
}

}  // namespace berth::core
