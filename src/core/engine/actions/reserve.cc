#include "core/engine/actions/reserve.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/cache/dry_run.h"
#include "core/engine/gang/readiness.h"
#include "core/eviction/eviction_rules.h"
#include "core/eviction/outlook.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

using workload::AmountOf;

// For so long, gangs of a better rank may go first while the holder could start and has kept nobody out.
constexpr Duration kMostPassedOver = std::chrono::days(1);

const Ask& AskOfHead(const GangInfo& gang) { return gang.filing.equals->ask; }

// The key of which the holder lacks an amount of the whole cluster. Invalid if there is none.
ResourceId ClusterKeyOf(const Holder& holder) {
  const std::optional<EquivalenceClass::Sleep>& sleep = holder.equals().sleep;
  if (!holder.of_nodes || !sleep || !sleep->verdict.limit) return {};
  return sleep->verdict.limit->kind == Limit::Kind::kClusterWithheld ? sleep->verdict.limit->key : ResourceId();
}

// Whether the gang would leave less than `needed` under the queue's capability.
bool EatsInto(const GangInfo& gang, const Queue& queue, ResourceId key, Quantity needed) {
  const Quantity more = AmountOf(AskOfHead(gang).amounts, key) - AmountOf(gang.promised, key);
  return more.positive() && needed.positive() && gang.queue->IsUnder(queue) &&
         AmountOf(queue.capability, key) - queue.committed[key] - more < needed;
}

Refusal UnderCeiling(const Queue& queue, const std::string& resource, const std::string& holder) {
  return {.kind = Refusal::Kind::kBehind,
          .message =
              fmt::format("what queue \"{}\" has left of its {} is reserved for job {}", queue.name, resource, holder),
          .reserved = true};
}

}  // namespace

void Reservations::Changed(const Changes& changes) {
  for (Holder& holder : holders_.all()) {
    // A pod that came and went since the place was found leaves things as they were then.
    holder.outdated = holder.outdated || changes.oldest_freed <= holder.found_in || changes.cluster;
    if (changes.cluster && holder.of_nodes) holder.found_in = 0;
  }
  if (changes.cluster) holders_.Contest();
}

void Reservations::Started(const Unit& pods) {
  for (Holder& holder : holders_.all()) {
    // Other nodes may now be free sooner.
    const auto in_the_way = [&](const Pod* pod) { return holder.room->nodes.contains(pod->assignment->node->id); };
    if (holder.room && (!holder.ceilings.empty() || std::ranges::any_of(pods, in_the_way))) holder.outdated = true;
  }
}

bool Reservations::Review() {
  any_enforced_ = std::ranges::any_of(holders_.all(), &Holder::enforced);
  if (!any_enforced_ && !evictor_.grounds().AnyForHolders()) return false;
  holders_.Contest();
  const bool any_new = holders_.Settle();
  for (const Holder& holder : holders_.all()) {
    const Asker asker{.queue = holder.gang->queue, .pinned = holder.gang->summary.pinned > 0};
    const auto past = [&](const Amount& each) {
      const std::optional<Limit> limit = context_.ledger.queues().Room(asker, each.key);
      return limit && limit->room < each.value;
    };
    const EquivalenceClass& equals = holder.equals();
    if (holder.enforced && holder.of_nodes && std::ranges::any_of(equals.ask.amounts, past)) {
      context_.scheduling_queue.Wake(holder.equals());
    }
  }
  return any_new;
}

// It gives way to a gang that could have evicted its pods.
bool Reservations::Binds(const Keeps::Keep& keep, const GangInfo& gang) const {
  if (keep.user == gang.key) return false;
  if (keep.queue == gang.queue) return !context_.policy.preemption || gang.priority <= keep.priority;
  QueueTree& tree = context_.ledger.queues();
  // A gang that is moved has been promised its place, whatever its queue deserves.
  return keep.pods > 0 || context_.policy.reclaim == Policy::Reclaim::kOff || !keep.queue->spec().reclaimable ||
         !tree.WouldBorrow(*keep.queue, keep.amounts) || tree.WouldBorrow(*gang.queue, AskOfHead(gang).amounts);
}

Reservations::Room Reservations::Merge(std::vector<Room> parts) {
  constexpr size_t kMostMerged = 64;
  std::erase(parts, nullptr);
  if (parts.size() <= 1) return parts.empty() ? nullptr : parts.front();
  std::vector<uint64_t> serials(parts.size());
  std::ranges::transform(parts, serials.begin(), [](const Room& part) { return part->serial; });
  if (const Room* known = Find(merged_, serials)) return *known;
  auto merged = std::make_shared<ReservedRoom>(ReservedRoom{.serial = context_.ledger.NextSerial()});
  for (const Room& part : parts) {
    context_.ledger.Spend(4 * std::ssize(part->nodes));
    for (const auto& [node, reserved] : part->nodes) {
      const auto [entry, added] = merged->nodes.try_emplace(node, reserved);
      if (added) continue;
      entry->second.requests.Add(reserved.requests.Entries());
      entry->second.allocations.insert(entry->second.allocations.end(), reserved.allocations.begin(),
                                       reserved.allocations.end());
    }
  }
  if (merged_.size() == kMostMerged) merged_.clear();
  return merged_[std::move(serials)] = std::move(merged);
}

Reservations::Bar Reservations::Kept(const GangInfo& gang) {
  Bar bar;
  std::vector<Room> parts;
  for (const auto& [key, keep] : context_.cache.keeps().all()) {
    context_.ledger.Spend(1);
    if (!Binds(keep, gang)) continue;
    parts.push_back(keep.room);
    // What is promised to an admitted gang, or nominated, is counted under the ceilings already.
    const GangInfo* user = context_.cache.gangs().Find(keep.user);
    if (gang.loss.restarting || (user != nullptr && (!user->promised.empty() || !user->nominated.empty()))) continue;
    // A lone pod may never be made again.
    if (keep.seats.empty() && (user == nullptr || (!user->is_group() && user->waiting.empty()))) continue;
    for (const Queue* queue = keep.queue; queue != nullptr && !bar.withheld; queue = queue->parent) {
      for (const auto& [resource, most] : queue->capability) {
        if (!EatsInto(gang, *queue, resource, AmountOf(keep.amounts, resource))) continue;
        bar.withheld = UnderCeiling(*queue, context_.ledger.names().Name(resource), keep.title);
      }
    }
  }
  bar.room = Merge(std::move(parts));
  return bar;
}

Reservations::Room Reservations::KeptFromAll(const Gang& gang) {
  std::vector<Room> parts;
  for (const auto& [key, keep] : context_.cache.keeps().all()) {
    if (keep.user != gang.key) parts.push_back(keep.room);
  }
  return Merge(std::move(parts));
}

std::vector<Holder*> Reservations::Concerning(const GangInfo& gang) {
  holders_.Settle();
  std::vector<Holder*> concerning;
  EquivalenceClass& equals = *gang.filing.equals;
  for (Holder& holder : holders_.all()) {
    const GangInfo& held = *holder.gang;
    // The first of a holder's own equivalence class is as good as the holder.
    if (&holder.equals() == &equals || Precedence(gang) > Precedence(held)) break;
    if (Precedence(gang) == Precedence(held)) {
      if (context_.MaturityOf(held) > context_.now) continue;
      // In such a queue the holder could not start before it anyway.
      if (gang.queue == held.queue && gang.queue->spec().fifo && GangsByRank()(&gang, &held)) continue;
    }
    const auto above_it = [&](const Holder::Ceiling& ceiling) { return gang.queue->IsUnder(*ceiling.queue); };
    if (ClusterKeyOf(holder).valid() || std::ranges::any_of(holder.ceilings, above_it) ||
        (holder.of_nodes &&
         context_.ReachOf(equals).nodes.NextShared(context_.ReachOf(holder.equals()).nodes, 0) != Bitset::kEnd)) {
      concerning.push_back(&holder);
    }
  }
  return concerning;
}

// The search costs by the cluster's size, and so does the rate of the changes that call for it.
bool Reservations::ShouldLookAgain(Holder& holder) {
  constexpr size_t kNodesPerPause = 250;
  constexpr Duration kPause = std::chrono::milliseconds(50);
  if (holder.found_in == 0 || !holder.outdated) return holder.found_in == 0;
  // Those that reserve no nodes can be many, and only their start is at stake.
  const size_t sharers = holder.of_nodes ? 1 : holders_.all().size();
  const Duration pause = kPause * static_cast<int64_t>(context_.ledger.nodes().size() / kNodesPerPause * sharers);
  const Instant due = holder.found_at + std::max(pause, BackoffFor(holder.search_steps));
  if (context_.now >= due || context_.now < holder.found_at) return true;
  context_.RemindAt(*holder.gang, due);
  return false;
}

// False if there is no place where it could ever start.
bool Reservations::Look(Holder& holder) {
  if (holder.equals().key->podless || !ShouldLookAgain(holder)) return true;
  GangInfo& gang = *holder.gang;
  const int64_t steps = context_.ledger.steps();
  const Terms terms = context_.StartTerms(gang, AskOfHead(gang));
  std::optional<DryRun> dry_run;
  if (holder.equals().has_pod_sets()) dry_run.emplace(context_.cache, gang);
  // Unlike a refusal for quota, this counts the devices that serve its extended resources.
  const auto too_much = [&](const Amount& each) { return CeilingBelow(*gang.queue, each) != nullptr; };
  if (!holder.of_nodes && std::ranges::any_of(AskOf(context_.ledger, NextPods(gang), false), too_much)) return false;
  std::optional<Prospect> prospect = FindProspect(context_.ledger, gang, terms, context_.now,
                                                  context_.cache.pods().knows_ends(), !holder.ceilings.empty());
  if (!prospect) return false;
  prospect->room.serial = context_.ledger.NextSerial();
  holder.room = std::make_shared<const ReservedRoom>(std::move(prospect->room));
  holder.start = prospect->start;
  holder.ready = prospect->ready;
  holder.found_in = context_.moment;
  holder.found_at = context_.now;
  holder.search_steps = context_.ledger.steps() - steps;
  holder.outdated = false;
  return true;
}

// Between gangs that can both start now, the order decides, unless others have been kept waiting for the holder.
std::vector<Holder*> Reservations::Binding(GangInfo& gang) {
  std::vector<Holder*> holders = Concerning(gang);
  for (Holder* holder : holders) {
    if (Look(*holder)) continue;
    holders_.GiveUp(*holder);
    return Binding(gang);
  }
  std::erase_if(holders, [&](const Holder* holder) {
    return holder->ready && !holder->outdated && !holder->gang->has_first_call && holder->equals().awake &&
           Precedence(gang) == Precedence(*holder->gang) && context_.now < holder->since + kMostPassedOver;
  });
  return holders;
}

std::optional<Refusal> Reservations::Withholds(const Holder& holder, const GangInfo& gang) const {
  const ResourceNames& names = context_.ledger.names();
  const GangInfo& held = *holder.gang;
  for (const auto& [queue, key] : holder.ceilings) {
    if (EatsInto(gang, *queue, key, AmountOf(AskOfHead(held).amounts, key) - AmountOf(held.promised, key))) {
      return UnderCeiling(*queue, names.Name(key), held.title());
    }
  }
  const ResourceId key = ClusterKeyOf(holder);
  if (!key.valid() || AmountOf(AskOfHead(gang).amounts, key) <= AmountOf(gang.promised, key)) return std::nullopt;
  return Refusal{.message = fmt::format("the {} that is free is reserved for job {}", names.Name(key), held.title()),
                 .reserved = true};
}

Reservations::Bar Reservations::BarOf(const GangInfo& gang, const std::vector<Holder*>& holders) {
  Bar bar = Kept(gang);
  std::vector<Room> parts = {bar.room};
  for (const Holder* holder : holders) {
    if (holder->of_nodes) parts.push_back(holder->room);
    if (!bar.withheld) bar.withheld = Withholds(*holder, gang);
  }
  bar.room = Merge(std::move(parts));
  return bar;
}

// Many nodes would stand idle for long while the last one drains. So a gang that its queue's share would hold lends
// them for a time, and counts on reclaiming them once that queue's other jobs have ended. Its equals all wait too.
bool Reservations::CanAwaitItsShare(const Holder& holder) const {
  constexpr size_t kManyNodes = 4;
  constexpr Duration kPatience = std::chrono::hours(48);
  const GangInfo& gang = *holder.gang;
  if (!holder.room || holder.room->nodes.size() < kManyNodes ||
      context_.now >= holder.since + (kPatience / std::ssize(holder.equals().gangs)) || holders_.IsOverdue(gang))
    return false;
  const int64_t gpus = AskOfHead(gang).gpus;
  return gpus > 0 && gpus <= AcceleratorsIn(context_.ledger.names(), gang.queue->stated).MilliValue();
}

bool Reservations::CouldEvict(const Holder& reservation, const GangInfo& gang) const {
  const GangInfo& holder = *reservation.gang;
  const Policy& policy = context_.policy;
  const auto shielded = [&](const Pod* pod) {
    return pod->shape->key.pinned || pod->shape->key.has_cooldown || !context_.budgets.Covering(pod->object).empty();
  };
  // Under a cap, the evictions that it would take may never be allowed.
  if (evictor_.mode() != Policy::Eviction::kOn || policy.max_evicted_devices_per_minute || gang.obstacle ||
      holder.queue->suspect || std::ranges::any_of(NextPods(gang), shielded) || !holder.MayEvict()) {
    return false;
  }
  if (gang.queue == holder.queue) return policy.preemption && gang.priority < holder.priority;
  const Amounts& wanted = AskOfHead(holder).amounts;
  const bool patient = CanAwaitItsShare(reservation);
  if (policy.reclaim == Policy::Reclaim::kOff ||
      (!patient && context_.ledger.queues().WouldBorrow(*holder.queue, wanted)))
    return false;
  const Queue& ancestor = CommonAncestor(*gang.queue, *holder.queue);
  return std::ranges::any_of(AskOfHead(gang).amounts, [&](const Amount& each) {
    bool borrows = AmountOf(wanted, each.key).positive() &&
                   (patient || WithinDeserved(*holder.queue, each.key, AmountOf(wanted, each.key)));
    for (const Queue* queue = gang.queue; queue != &ancestor; queue = queue->parent) {
      borrows = borrows && queue->spec().reclaimable && !queue->suspect &&
                !WithinDeserved(*queue, each.key, each.value) &&
                queue->usage.used[each.key] >= queue->guarantee[each.key];
    }
    return borrows;
  });
}

// A gang within its queue's share is owed its start, though not at the cost of a ceiling that another is owed as much.
bool Reservations::Spares(const Holder& holder, const GangInfo& gang) const {
  QueueTree& tree = context_.ledger.queues();
  const GangInfo& held = *holder.gang;
  const bool owed = gang.queue != held.queue && !tree.WouldBorrow(*gang.queue, AskOfHead(gang).amounts);
  if (owed && (holder.of_nodes || tree.WouldBorrow(*held.queue, AskOfHead(held).amounts))) return true;
  return CouldEvict(holder, gang);
}

void Reservations::Enforce(const GangInfo& gang, const std::vector<Holder*>& holders) {
  for (Holder* holder : holders) {
    holder->enforced = true;
    if (AskOfHead(gang).gpus > 0 || holder->equals().ask.gpus == 0) holder->gang->has_first_call = true;
    any_enforced_ = true;
  }
}

// The tightest fit is often a node that is being drained, so even a gang that may use it tries to do without first.
Reservations::Passage Reservations::Pass(GangInfo& gang, const std::function<bool(const ReservedRoom*)>& start) {
  std::vector<Holder*> holders = Binding(gang);
  Passage passage;
  const auto attempt = [&] {
    const Bar bar = BarOf(gang, holders);
    passage.withheld = bar.withheld;
    return !bar.withheld && start(bar.room.get());
  };
  const std::optional<Duration> limit = AskOfHead(gang).limit;
  const auto spares = [&](const Holder* holder) { return Spares(*holder, gang); };
  const auto in_time = [&](const Holder* holder) {
    return limit && holder->start && context_.now + *limit <= *holder->start;
  };
  // Neither test may be made once the gang has started.
  std::vector<Holder*> unspared = holders;
  std::erase_if(unspared, spares);
  Enforce(gang, unspared);
  if (attempt()) return passage;
  if (std::exchange(holders, unspared).size() > unspared.size() && attempt()) return passage;
  passage.on_estimate = std::erase_if(holders, in_time) > 0 && attempt();
  return passage;
}

Reservations::Bar Reservations::Against(GangInfo& gang) {
  std::vector<Holder*> holders = Binding(gang);
  std::erase_if(holders, [&](const Holder* holder) { return Spares(*holder, gang); });
  for (Holder* holder : holders) holder->enforced = any_enforced_ = true;
  return BarOf(gang, holders);
}

std::string Reservations::OwedTheShareOf(const GangInfo& gang) {
  const Queue& queue = *gang.queue;
  const auto excludes = [&](const Amounts& owed) {
    bool found = false;
    for (const auto& [key, deserved] : queue.stated) {
      const Quantity needed = AmountOf(owed, key);
      if (needed > deserved) return false;
      const Quantity more = AmountOf(AskOfHead(gang).amounts, key);
      found = found || (needed.positive() && more.positive() && queue.usage.used[key] + needed + more > deserved);
    }
    return found;
  };
  for (const auto& [key, keep] : context_.cache.keeps().all()) {
    if (keep.queue == &queue && keep.room && !gang.loss.restarting && excludes(keep.amounts)) return keep.title;
  }
  for (Holder* holder : Concerning(gang)) {
    const GangInfo& held = *holder->gang;
    if (held.queue != &queue || !holder->of_nodes || !held.MayEvict() || CanAwaitItsShare(*holder)) continue;
    Place place = context_.order.PlaceOf(held, AskOfHead(held));
    const Place own = context_.order.PlaceOf(gang, AskOfHead(gang));
    place.lacks_first_call = own.lacks_first_call;
    if (own < place && !holders_.IsOverdue(held)) continue;
    if (!excludes(holder->equals().ask.amounts)) continue;
    holder->enforced = any_enforced_ = true;
    return held.name();
  }
  return {};
}

}  // namespace berth::core
