#include "core/engine/cache/keeps.h"

#include <algorithm>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/gang/earliest.h"

namespace berth::core {

bool HasFailed(Ledger& ledger, const Seat& seat) {
  const Node* node = ledger.FindNode(seat.node);
  if (node == nullptr || node->silent || (node->degraded && seat.shape->key.accelerators > 0)) return true;
  return std::ranges::any_of(seat.devices, [&](const Seat::Devices& each) {
    return each.demand && !ledger.inventory().ChargesBeyondTotals(*each.demand, *each.allocation).empty();
  });
}

Keeps::Keep& Keeps::Begin(const GangInfo& gang, Instant until) {
  next_due_ = Earliest(next_due_, until);
  return keeps_[gang.key] = {
             .title = gang.title(), .queue = gang.queue, .priority = gang.priority, .until = until, .user = gang.key};
}

void Keeps::Open(GangInfo& gang, std::vector<Seat> seats, Instant until) {
  gang.loss.heir_of.reset();
  Keep& keep = Begin(gang, until);
  keep.pods = static_cast<int32_t>(seats.size());
  Add(keep, std::move(seats));
  Lay(keep, true);
}

void Keeps::Add(Keep& keep, std::vector<Seat> seats) {
  for (Seat& seat : seats) {
    workload::AddTo(keep.amounts, seat.shape->key.nominal);
    const Node* node = ledger_.FindNode(seat.node);
    if (!HasFailed(ledger_, seat)) {
      keep.seats.push_back(std::move(seat));
    } else if (node != nullptr) {
      cache_.failing_nodes().Strike(*node, seat.started, "");
    }
  }
}

void Keeps::Lay(Keep& keep, bool in_force) {
  if (!in_force && keep.room) {
    for (const auto& [id, kept] : keep.room->nodes) {
      if (const Node* node = ledger_.FindNode(id)) changes_.NoteFreed(node, 0);
    }
  }
  keep.room.reset();
  if (!in_force || keep.seats.empty()) return;
  auto room = std::make_shared<ReservedRoom>(ReservedRoom{.serial = ledger_.NextSerial()});
  for (const Seat& seat : keep.seats) {
    ReservedRoom::OnNode& kept = room->nodes[seat.node];
    kept.gang = keep.title;
    kept.requests.Add(seat.shape->key.requests);
    for (const Seat::Devices& each : seat.devices) kept.allocations.push_back(each.allocation);
  }
  keep.room = std::move(room);
}

bool Keeps::HasLostANode(GangInfo& gang) {
  std::vector<Seat>& vacated = gang.loss.vacated;
  const auto failed = [&](const Seat& seat) { return HasFailed(ledger_, seat); };
  for (Seat& seat : vacated) seat.left = seat.left.value_or(cache_.now());
  std::erase_if(vacated, [&](const Seat& seat) {
    return *seat.left + policy_.broken_gang_timeout <= cache_.now() || (gang.whole() && !failed(seat));
  });
  if (vacated.empty() || gang.whole()) return false;
  const auto stranded = [&](const Pod* pod) { return pod->Has(State::kBound) && failed(Seat::Of(*pod)); };
  if (std::ranges::any_of(vacated, failed) || std::ranges::any_of(gang.members, stranded)) return true;
  if (gang.object || !gang.members.empty()) bereft_.insert(gang.key);
  return false;
}

void Keeps::Review(GangInfo& gang) {
  Loss& loss = gang.loss;
  if (keeps_.empty() && loss.vacated.empty() && !loss.restarting) return;
  bereft_.erase(gang.key);
  auto entry = keeps_.find(loss.heir_of ? *loss.heir_of : gang.key);
  if (entry == keeps_.end() && HasLostANode(gang)) {
    loss.heir_of.reset();
    Begin(gang, cache_.now() + policy_.broken_gang_timeout);
    entry = keeps_.find(gang.key);
  }
  gang.kept.clear();
  loss.restarting = false;
  if (entry == keeps_.end()) return;

  Keep& keep = entry->second;
  const bool grown = !loss.vacated.empty();
  Add(keep, std::exchange(loss.vacated, {}));
  const bool restarted = gang.whole() && gang.nominated.empty() && gang.live >= keep.pods;
  const bool given_up = (gang.is_group() && !gang.object) || (gang.summary.ran_its_course && gang.persisted.finishing);
  if (restarted || given_up) {
    Lay(keep, false);
    changes_.NoteQuotaFreed();
    keeps_.erase(entry);
    return loss.heir_of.reset();
  }
  if (loss.heir_of) keep.user = gang.key;
  if (keep.user != gang.key) return;
  if (grown || gang.nominated.empty() != (keep.room != nullptr)) Lay(keep, gang.nominated.empty());
  loss.restarting = true;
  for (const Seat& seat : keep.seats) gang.kept.push_back(seat.node);
}

void Keeps::Settle(bool new_epoch) {
  const auto touch = [&](const workload::GangKey& key) {
    if (GangInfo* gang = cache_.gangs().Find(key)) cache_.gangs().Touch(*gang);
  };
  if (new_epoch) std::ranges::for_each(std::exchange(bereft_, {}), touch);
  if (!new_epoch && next_due_.value_or(Instant::max()) > cache_.now()) return;
  next_due_.reset();
  for (auto entry = keeps_.begin(); entry != keeps_.end();) {
    Keep& keep = entry->second;
    const bool over = keep.until <= cache_.now();
    if (over || std::erase_if(keep.seats, [&](const Seat& seat) { return HasFailed(ledger_, seat); }) > 0) {
      Lay(keep, !over && keep.room);
      changes_.NoteQuotaFreed();
      touch(keep.user);
    }
    if (!over) next_due_ = Earliest(next_due_, keep.until);
    entry = over ? keeps_.erase(entry) : std::next(entry);
  }
}

}  // namespace berth::core
