#include "core/engine/actions/holders.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "core/engine/gang/earliest.h"

namespace berth::core {
namespace {

// Each costs a search whenever nodes come free, and one queue must not have them all.
constexpr size_t kMostHolders = 64;
constexpr int64_t kMostHoldersOfAQueue = 8;
constexpr Duration kOverdueAfter = std::chrono::hours(300);
constexpr size_t kClassesPerPause = 512;
constexpr Duration kSettlePause = std::chrono::milliseconds(250);

// A gang that needs one GPU, or none, drains nothing that a larger one could wait for, and does not take its turn.
int SizeClass(const EquivalenceClass& equals) {
  if (equals.ask.gpus == 0) return 0;
  return equals.ask.gpus <= 1000 ? 1 : 2;
}

}  // namespace

std::tuple<bool, int32_t, int32_t> Precedence(const GangInfo& gang) {
  return {gang.filing.rank.call != Rank::Call::kOrdinary, gang.queue->spec().priority, gang.priority};
}

bool Holders::LacksOnlyNodes(const EquivalenceClass& equals) const {
  if (!equals.sleep || equals.key->needed == 0) return false;
  const Refusal& verdict = equals.sleep->verdict;
  if (verdict.kind != Refusal::Kind::kNoRoom && verdict.kind != Refusal::Kind::kSearchBudget) return false;
  if (!verdict.limit) return !equals.key->podless;
  return verdict.needed <=
         context_.ledger.queues().Reach(*equals.head().queue, verdict.limit->key).value_or(verdict.needed);
}

bool Holders::LacksOnlyCeiling(const EquivalenceClass& equals) const {
  if (!equals.sleep || equals.key->needed == 0 || equals.hopeless() || !equals.sleep->verdict.limit) return false;
  const Limit& limit = *equals.sleep->verdict.limit;
  if (limit.kind != Limit::Kind::kCapability && limit.kind != Limit::Kind::kWithheld) return false;
  // What is guaranteed to others under the ceiling never comes free.
  const Quantity guaranteed =
      equals.head().queue->guaranteed_elsewhere[limit.key] - limit.queue->guaranteed_elsewhere[limit.key];
  return workload::AmountOf(equals.ask.amounts, limit.key) <=
         workload::AmountOf(limit.queue->capability, limit.key) - guaranteed;
}

bool Holders::IsOverdue(const GangInfo& gang) const {
  return context_.MaturityOf(gang) + kOverdueAfter <= context_.now;
}

std::optional<Holders::Claim> Holders::ClaimOf(GangInfo& gang, const Holder* incumbent, size_t seniority) {
  const EquivalenceClass& equals = *gang.filing.equals;
  Claim claim{.gang = &gang, .lacks_nodes = LacksOnlyNodes(equals), .seniority = seniority};
  if (incumbent != nullptr && !equals.sleep) {
    claim.lacks_nodes = incumbent->of_nodes;
  } else if ((!claim.lacks_nodes && !LacksOnlyCeiling(equals)) || equals.prospectless_in == context_.ledger.epoch()) {
    return std::nullopt;
  }
  const Instant maturity = context_.MaturityOf(gang);
  claim.mature = maturity <= context_.now;
  claim.overdue = IsOverdue(gang);
  if (!claim.overdue) next_due_ = Earliest(next_due_, claim.mature ? maturity + kOverdueAfter : maturity);
  claim.owed =
      claim.mature && (claim.overdue || !context_.ledger.queues().WouldBorrow(*gang.queue, equals.ask.amounts));

  return claim;
}

// Quota and rank come last, so neither takes a reservation from its holder.
bool Holders::Beats(const Claim& a, const Claim& b) {
  const auto strength = [](const Claim& each) { return std::tuple(Precedence(*each.gang), each.mature); };
  if (strength(a) != strength(b)) return strength(a) > strength(b);
  if (a.mature && a.seniority != b.seniority) return a.seniority < b.seniority;
  if (a.overdue != b.overdue) return a.overdue;
  if (a.owed != b.owed) return a.owed;

  if (!a.mature || a.overdue) {
    return std::tie(a.gang->created, a.seniority, a.gang->key) < std::tie(b.gang->created, b.seniority, b.gang->key);
  }
  if (a.worth != b.worth) return a.worth < b.worth;
  return a.gang->key < b.gang->key;
}

Holder Holders::Remainder(const Claim& claim, const std::vector<const Holder*>& before) {
  const GangInfo& gang = *claim.gang;
  const EquivalenceClass& equals = *gang.filing.equals;
  const auto of_its_queue = [&](const Holder* other) { return other->gang->queue == gang.queue; };
  if (before.size() >= kMostHolders || std::ranges::count_if(before, of_its_queue) >= kMostHoldersOfAQueue) return {};
  Holder holder{.of_nodes = claim.lacks_nodes};
  for (const Queue* queue = gang.queue; queue != nullptr; queue = queue->parent) {
    for (const auto& [key, most] : queue->capability) {
      if (workload::AmountOf(equals.ask.amounts, key).positive())
        holder.ceilings.push_back({.queue = queue, .key = key});
    }
  }
  for (const Holder* other : before) {
    if (SizeClass(other->equals()) != SizeClass(equals)) continue;
    std::erase_if(holder.ceilings,
                  [&](const Holder::Ceiling& each) { return std::ranges::count(other->ceilings, each) > 0; });
    if (holder.of_nodes && other->of_nodes &&
        context_.ReachOf(equals).nodes.NextShared(context_.ReachOf(other->equals()).nodes, 0) != Bitset::kEnd) {
      holder.of_nodes = false;
    }
  }
  if (holder.of_nodes || !holder.ceilings.empty()) holder.gang = claim.gang;
  return holder;
}

void Holders::Challenge(EquivalenceClass& equals) {
  const std::optional<Claim> claim = ClaimOf(equals.head(), nullptr, SIZE_MAX);
  if (!claim || contested_) return;
  std::vector<const Holder*> before;
  size_t seniority = 0;
  for (const Holder& holder : holders_) {
    if (&holder.equals() == &equals) return;
    const std::optional<Claim> held = ClaimOf(*holder.gang, &holder, seniority++);
    if (held && !Beats(*claim, *held)) before.push_back(&holder);
  }
  contested_ = Remainder(*claim, before).gang != nullptr;
}

void Holders::Release(const Holder& holder) {
  holder.gang->reserves = holder.gang->has_first_call = false;
  contested_ = true;
  WakeKeptOut(holder);
}

void Holders::WakeKeptOut(const Holder& holder) {
  if (!holder.enforced) return;
  context_.scheduling_queue.Wake(WakeEvent::kReservation, [](const EquivalenceClass&) { return true; });
  // The gang whose turn it is, is not asleep yet.
  context_.cache.changes().any = true;
}

void Holders::GiveUp(const Holder& holder) {
  holder.equals().prospectless_in = context_.ledger.epoch();
  Release(holder);
  holders_.remove_if([&](const Holder& each) { return &each == &holder; });
}

void Holders::Refused(EquivalenceClass& equals) {
  const auto holder = std::ranges::find(holders_, &equals, [](const Holder& each) { return &each.equals(); });
  if (holder == holders_.end()) return Challenge(equals);
  const bool lacks_nodes = LacksOnlyNodes(equals);
  contested_ = contested_ || lacks_nodes != holder->of_nodes;
  if (lacks_nodes || LacksOnlyCeiling(equals)) return;
  Release(*holder);
  holders_.erase(holder);
}

void Holders::Refiled(const GangInfo& gang) {
  EquivalenceClass* equals = gang.filing.equals;
  if (!gang.reserves) {
    if (equals != nullptr && equals->sleep && &equals->head() == &gang && equals->gangs.size() > 1) Challenge(*equals);
    return;
  }
  const auto holder = std::ranges::find(holders_, &gang, &Holder::gang);
  if (equals == nullptr || gang.filing.rank.elastic) {
    Release(*holder);
    holders_.erase(holder);
    return;
  }

  if (equals->sleep) return;
  holder->found_in = 0;
  contested_ = true;
}

// Of the classes that would compete with one another anyway, only the best. The best first.
std::vector<Holders::Claim> Holders::BestClaims() {
  std::vector<Claim> claims;
  std::vector<const EquivalenceClass*> held;
  for (const Holder& holder : holders_) {
    if (const std::optional<Claim> claim = ClaimOf(*holder.gang, &holder, held.size())) claims.push_back(*claim);
    held.push_back(&holder.equals());
  }
  std::map<std::tuple<QueueId, int, bool, const FeasibleNodes*>, Claim> best;
  context_.ledger.Spend(2 * std::ssize(context_.scheduling_queue.classes()));
  for (const auto& [key, equals] : context_.scheduling_queue.classes()) {
    std::optional<Claim> claim = ClaimOf(equals.head(), nullptr, SIZE_MAX);
    if (!claim || std::ranges::count(held, &equals) > 0) continue;
    if (claim->mature) claim->worth = context_.order.PlaceAsHolder(equals.head(), equals.ask, equals.gangs.size());
    const std::vector<PodKind>& kinds = context_.ReachOf(equals).kinds;
    const auto [entry, added] = best.try_emplace(
        {key.queue, SizeClass(equals), claim->lacks_nodes, kinds.empty() ? nullptr : kinds.front().feasible.get()},
        *claim);
    if (!added && Beats(*claim, entry->second)) entry->second = *claim;
  }
  for (const auto& [key, claim] : best) claims.push_back(claim);
  std::ranges::sort(claims, [&](const Claim& a, const Claim& b) { return Beats(a, b); });
  return claims;
}

bool Holders::Settle() {
  if (!contested_) return false;
  // It reads every class, and the more of them there are, the more often a holder starts.
  const Instant due =
      settled_at_ + kSettlePause * static_cast<int64_t>(context_.scheduling_queue.classes().size() / kClassesPerPause);
  if (settled_at_ <= context_.now && context_.now < due) {
    next_due_ = Earliest(next_due_, due);
    return false;
  }
  settled_at_ = context_.now;
  next_due_.reset();
  std::list<Holder> chosen;
  std::vector<const Holder*> before;
  bool any_new = false;
  for (const Claim& claim : BestClaims()) {
    Holder won = Remainder(claim, before);
    if (won.gang == nullptr) continue;
    const auto old = std::ranges::find(holders_, won.gang, &Holder::gang);
    if (old == holders_.end()) {
      won.since = context_.now;
      chosen.push_back(std::move(won));
      any_new = true;
    } else {
      if (old->of_nodes != won.of_nodes || old->ceilings != won.ceilings || old != holders_.begin()) WakeKeptOut(*old);
      if (old->ceilings != won.ceilings || (won.of_nodes && !old->of_nodes)) old->found_in = 0;
      old->of_nodes = won.of_nodes;
      old->ceilings = std::move(won.ceilings);
      chosen.splice(chosen.end(), holders_, old);
    }
    before.push_back(&chosen.back());
  }
  for (const Holder& holder : holders_) Release(holder);
  holders_ = std::move(chosen);
  for (Holder& holder : holders_) holder.gang->reserves = true;
  contested_ = false;
  return any_new;
}

}  // namespace berth::core
