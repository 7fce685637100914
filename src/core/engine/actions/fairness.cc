#include "core/engine/actions/fairness.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/engine/gang/earliest.h"
#include "core/eviction/vacancy.h"

namespace berth::core {
namespace {

constexpr Duration kLeanPeriod = std::chrono::minutes(15);
// Leanings move in steps, since each change has every borrower look again.
constexpr int32_t kLeanStep = 25;

// Over the queue and those below it.
template <typename Of>
double SumUnder(const Queue& queue, const Of& of) {
  double sum = of(queue);
  for (const Queue* child : queue.children) sum += SumUnder(*child, of);
  return sum;
}

double Gpus(Quantity amount) { return static_cast<double>(amount.MilliValue()) / 1000; }

}  // namespace

void Fairness::TimeRun(GangInfo& gang) {
  Metered& metered = gang.metered;
  metered.most_gpus = std::max(metered.most_gpus, gang.running_gpus);
  if ((gang.running > 0) == metered.since.has_value()) return;
  if (gang.running > 0) {
    metered.since = context_.now;
    for (const Pod* pod : gang.members) {
      if (!pod->assignment || pod->Has(State::kTerminating)) continue;
      metered.since = std::min(*metered.since, pod->started);
      metered.declared = std::max(metered.declared, pod->traits.run_limit);
    }
    return;
  }
  const Duration length = context_.now - *std::exchange(metered.since, std::nullopt);
  metered.ran += length;
  const auto goes_on = [](const Pod* pod) { return pod->evicted || pod->pending(); };
  if (gang.loss.restarting || std::ranges::any_of(gang.members, goes_on)) return;
  const std::optional<Duration> declared = std::exchange(metered.declared, std::nullopt);
  context_.history.NoteRun({.user = gang.user,
                            .gpus = std::exchange(metered.most_gpus, 0),
                            .length = std::exchange(metered.ran, {}),
                            .overran = declared && length > (2 * *declared) + std::chrono::minutes(5)});
}

void Fairness::ForgetLimited(GangInfo& gang) {
  const auto entry = limited_.find(gang.metered.user);
  entry->second.erase(&gang);
  if (entry->second.empty()) limited_.erase(entry);
  gang.metered.limited_since.reset();
  context_.scheduling_queue.WakeUser(gang.metered.user);
}

void Fairness::Meter(GangInfo& gang) {
  if (gang.queue == nullptr) return;
  TimeRun(gang);
  Metered& metered = gang.metered;
  const bool moved = metered.user != gang.user || metered.queue != gang.queue->name;
  if (metered.limited_since && (moved || !IsQueued(gang.phase) || gang.whole())) ForgetLimited(gang);
  const int64_t admitted = gang.admitted ? AcceleratorsIn(context_.ledger.names(), gang.min_resources).MilliValue() : 0;
  const Granted granted{.gpus = std::max(gang.gpus, admitted), .gangs = gang.live > 0 || gang.admitted ? 1 : 0};
  if (!moved && granted == metered.granted && gang.running_gpus == metered.gpus) return;
  const auto post = [&](int64_t sign) {
    if (metered.granted.gangs == 0) return;
    context_.history.Hold(metered.queue, metered.user, sign * metered.gpus, context_.now);
    context_.history.Grant(metered.queue, metered.user, {.gpus = sign * metered.granted.gpus, .gangs = sign});
  };
  post(-1);
  if (metered.granted.gpus > (moved ? 0 : granted.gpus)) context_.scheduling_queue.WakeUser(metered.user);
  metered.queue = gang.queue->name;
  metered.user = gang.user;
  metered.gpus = gang.running_gpus;
  metered.granted = granted;
  post(+1);
}

Fairness::Allowance Fairness::AllowanceOf(const GangInfo& gang) const {
  Allowance least;
  for (const Queue* queue = gang.queue; queue != nullptr; queue = queue->parent) {
    if (!queue->limits.max_gpus_per_user) continue;
    const double held = SumUnder(*queue, [&](const Queue& each) {
      return static_cast<double>(context_.history.GrantedTo(each.name, gang.user).gpus);
    });
    const int64_t left = queue->limits.max_gpus_per_user->MilliValue() - std::llround(held) + gang.metered.granted.gpus;
    if (left < least.gpus) least = {.queue = queue, .gpus = left};
  }
  return least;
}

int64_t Fairness::MostGpus(const GangInfo& gang) const { return std::max(AllowanceOf(gang).gpus, gang.gpus); }

std::optional<EquivalenceClass::Sleep> Fairness::OverUserLimit(const EquivalenceClass& equals) {
  GangInfo& gang = equals.head();
  const Allowance allowance = equals.ask.gpus > 0 ? AllowanceOf(gang) : Allowance();
  if (allowance.queue == nullptr) return std::nullopt;
  const Quantity limit = *allowance.queue->limits.max_gpus_per_user;
  const std::string rule = fmt::format("queue \"{}\" allows each user {} GPU{}", allowance.queue->name,
                                       limit.ToString(), limit == Quantity::Units(1) ? "" : "s");
  const auto refuse = [&](const std::string& cause, bool hopeless) {
    return EquivalenceClass::Sleep{.verdict = {.kind = Refusal::Kind::kUserLimit, .message = rule + cause},
                                   .hopeless = hopeless};
  };
  const int64_t left = allowance.gpus - gang.gpus - equals.ask.gpus;
  if (equals.ask.gpus > limit.MilliValue()) {
    return refuse(fmt::format(", and this job needs {}", Quantity::Millis(equals.ask.gpus).ToString()), true);
  }
  if (left < 0) {
    if (!gang.whole() && !gang.metered.limited_since) {
      gang.metered.limited_since = gang.created;
      limited_[gang.metered.user].insert(&gang);
    }
    return refuse(fmt::format(", and with this job user \"{}\" would have more", gang.user), false);
  }
  // The user's small jobs would else keep a large one out for ever.
  const auto* limited = gang.admitted ? nullptr : Find(limited_, gang.user);
  const GangInfo* first = limited != nullptr ? *limited->begin() : nullptr;
  if (first == nullptr || first->filing.equals == &equals || first->created >= gang.created ||
      first->priority < gang.priority || context_.MaturityOf(*first) > context_.now ||
      first->filing.equals->hopeless() || !first->queue->IsUnder(*allowance.queue) ||
      first->filing.equals->ask.gpus <= std::max(left, equals.ask.gpus)) {
    return std::nullopt;
  }
  return refuse(fmt::format(", and what user \"{}\" has left is reserved for job {}", gang.user, first->title()),
                false);
}

double Fairness::HoursLeft(const Queue& queue) const {
  const auto used = [&](const Queue& each) { return context_.history.GpuHoursThisMonth(each.name, context_.now); };
  return Gpus(*queue.limits.monthly_gpu_hours) - SumUnder(queue, used);
}

void Fairness::ArmBudgets() {
  constexpr std::chrono::days kPastAMonth(32);
  for (const QueueId id : budgeted_) {
    const Queue& queue = context_.ledger.queues().At(id);
    next_due_ = Earliest(next_due_, StartOfMonth(StartOfMonth(context_.now) + kPastAMonth));
    const auto of = [&](const Queue& each) { return Gpus(Quantity::Millis(context_.history.Held(each.name))); };
    const double held = SumUnder(queue, of);
    if (!queue.limits.monthly_gpu_hours || queue.budget_spent || held == 0) continue;
    const double hours = std::clamp(HoursLeft(queue) / held, 0.0, 24.0 * kPastAMonth.count());
    next_due_ = Earliest(next_due_, context_.now + std::chrono::seconds(std::llround(hours * 3600) + 1));
  }
}

bool Fairness::ApplyBudgets() {
  QueueTree& tree = context_.ledger.queues();
  if (std::exchange(budgeted_in_, tree.shape_serial()) != tree.shape_serial()) {
    context_.history.ForgetQueues([&](std::string_view name) { return tree.Exists(name); });
    budgeted_.clear();
    for (const Queue& queue : tree.queues()) {
      if (queue.limits.monthly_gpu_hours || queue.budget_spent) budgeted_.push_back(queue.id);
    }
  }
  bool changed = false;
  for (const QueueId id : budgeted_) {
    Queue& queue = tree.At(id);
    const bool spent = queue.limits.monthly_gpu_hours && HoursLeft(queue) <= 0;
    changed = changed || spent != queue.budget_spent;
    tree.SetBudgetSpent(queue, spent);
  }
  ArmBudgets();
  return changed;
}

// lean = √(deserved ÷ recent use), and at most 1.
void Fairness::Lean() {
  Ledger& ledger = context_.ledger;
  for (const Queue& queue : ledger.queues().queues()) {
    const double due = std::max(1.0, Gpus(AcceleratorsIn(ledger.names(), queue.stated)));
    const auto of = [&](const Queue& each) { return context_.history.RecentGpus(each.name, context_.now); };
    // A share by weight has the surplus in it.
    const double recent = queue.stated.empty() ? 0 : SumUnder(queue, of);
    const auto steps = static_cast<int32_t>(std::ceil(std::sqrt(due / std::max(due, recent)) * 1000 / kLeanStep));
    if (ledger.queues().SetLean(ledger.queues().At(queue.id), steps * kLeanStep)) context_.cache.changes().any = true;
  }
}

bool Fairness::Review() {
  context_.history.SetHalfLife(context_.policy.usage_half_life);
  next_due_.reset();
  // A short half-life calls for as much more haste.
  const Duration period =
      std::clamp<Duration>(context_.policy.usage_half_life / 16, std::chrono::seconds(1), kLeanPeriod);
  if (context_.now >= leant_at_ + period || context_.now < leant_at_) {
    leant_at_ = context_.now;
    context_.history.Forget(context_.now);
    Lean();
  }
  if (!context_.scheduling_queue.classes().empty() && context_.policy.rebalance_after &&
      context_.ledger.queues().AnyoneBorrowsAccelerators()) {
    next_due_ = leant_at_ + period;
  }
  if (!ApplyBudgets()) return false;
  context_.cache.gangs().TouchAll();
  return true;
}

void Fairness::FindUncontended() {
  Ledger& ledger = context_.ledger;
  QueueTree& tree = ledger.queues();
  const auto has_work = [](const Queue& queue) {
    return (queue.own.used[workload::kPods] + queue.own.wanted[workload::kPods]).positive();
  };
  const auto by_weight = [&](const Queue& queue) { return has_work(queue) && queue.stated.empty(); };
  const bool rebalances = context_.policy.rebalance_after && tree.AnyoneBorrowsAccelerators();
  bool narrow = context_.policy.reclaim == Policy::Reclaim::kOnDemand &&
                std::ranges::count_if(tree.queues(), has_work) > 1 &&
                (rebalances || std::ranges::any_of(tree.queues(), by_weight));
  // A job without accelerators does not contend for those of the nodes that it could use.
  Bitset for_gpus;
  Bitset for_any;
  for (const auto& [key, equals] : context_.scheduling_queue.classes()) {
    if (!narrow) break;
    if (equals.stands_aside()) continue;
    const std::optional<Limit>& limit = equals.sleep ? equals.sleep->verdict.limit : std::nullopt;
    // What is wanted of a ceiling is contended wherever it is used.
    if (limit && limit->queue->id == key.queue) continue;
    narrow = !limit;
    for_any |= context_.ReachOf(equals).nodes;
    if (equals.ask.gpus > 0) for_gpus |= context_.ReachOf(equals).nodes;
  }
  if (!narrow || for_any.Next(0) == Bitset::kEnd) return tree.SetUncontended({}, {});

  Totals idle;
  std::vector<Totals> use(tree.queues().size());
  Quantity idle_gpus;
  for (const Node* node : ledger.nodes()) {
    if (!node->open || for_gpus.Test(node->rank)) continue;
    const auto add = [&](Totals& sum, const Amounts& amounts) {
      for (const auto& [key, value] : amounts) {
        if (value.positive() && (!for_any.Test(node->rank) || IsOfAccelerators(ledger.names(), key)))
          sum.at(key) += value;
      }
    };
    const NodeState& state = ledger.index().StateOf(*node);
    add(idle, state.free.Entries());
    idle_gpus += Quantity::Millis(state.free_accelerators);
    for (const Pod* pod : node->pods) {
      if (pod->gang != nullptr && !pod->Has(State::kTerminating))
        add(use[pod->gang->queue->id.index()], pod->shape->key.nominal);
    }
  }
  // Devices are counted by class for the cluster as a whole only.
  const Quantity all_free = ledger.index().free_accelerators();
  for (const ResourceId key : all_free.positive() ? ledger.names().device_keys() : Keys()) {
    const Quantity free = tree.Capacity(key).value_or(Quantity()) - tree.root().usage.used[key];
    if (free.positive()) idle.at(key) = workload::Scale(free, std::min(idle_gpus, all_free).nanos(), all_free.nanos());
  }
  tree.SetUncontended(std::move(idle), std::move(use));
}

}  // namespace berth::core
