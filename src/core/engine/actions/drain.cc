#include "core/engine/actions/drain.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <utility>

#include "core/engine/gang/earliest.h"

namespace berth::core {
namespace {

constexpr Duration kRetryDrain = std::chrono::seconds(10);
constexpr Duration kRestAfterDrain = std::chrono::seconds(30);

bool MustLeave(const Pod* pod) {
  return pod->gang != nullptr && pod->Has(State::kBound) && !pod->traits.essential && !pod->traits.daemon;
}

}  // namespace

void Drain::Clear(const Bookings::Booking& booking, GangInfo& gang, Unit pods) {
  const std::string cause = fmt::format("node {} is {}", pods.front()->assignment->node->name(), booking.Describe());
  if (!WholeWithout(gang, pods)) {
    pods.clear();
    std::ranges::copy_if(gang.members, std::back_inserter(pods), MustLeave);
  }
  const Instant now = context_.now;
  const Instant start = booking.object.start;
  for (Pod* pod : pods) {
    if (now < start && (!pod->warning || pod->warning->due > start)) evictor_.warnings().Warn(*pod, cause, start - now);
    if (!pod->warning || pod->warning->for_gang) continue;
    pod->warning->for_booking = true;
    warned_.insert(pod->object.meta.ref());
  }
  const auto has_saved = [&](const Pod* pod) {
    return pod->traits.notice > Duration() && pod->warning && pod->warning->due <= now;
  };
  if (now < start && !std::ranges::all_of(pods, has_saved)) return;
  // Only a refusal of its own is waited out. An eviction for another cause may be refused again and again.
  const bool rested = std::ranges::all_of(
      pods, [&](const Pod* pod) { return pod->rest_until <= now || !tried_.contains(pod->object.meta.ref()); });
  const Eviction how{.reason = "Booked", .message = cause, .grace = context_.policy.max_reclaim_delay, .forced = true};
  if (rested && evictor_.Expel(gang, pods, how)) {
    for (const Pod* pod : pods) tried_[pod->object.meta.ref()] = now;
  } else {
    next_due_ = Earliest(next_due_, now + kRetryDrain);
  }
}

void Drain::Enforce() {
  next_due_.reset();
  std::erase_if(tried_, [&](const auto& entry) { return entry.second + kRestAfterDrain <= context_.now; });
  const std::set<api::Ref> before = std::exchange(warned_, {});
  // Nobody is told of an eviction that will not come.
  const bool evicts = evictor_.mode() == Policy::Eviction::kOn;
  for (const auto& [name, booking] : context_.cache.bookings().all()) {
    if (booking.stage != Bookings::Stage::kActive && (booking.stage != Bookings::Stage::kWarning || !evicts)) continue;
    std::map<GangInfo*, Unit, GangsByKey> remaining;
    for (size_t rank = booking.nodes.Next(0); rank != Bitset::kEnd; rank = booking.nodes.Next(rank + 1)) {
      for (Pod* pod : context_.ledger.nodes()[rank]->pods) {
        if (pod->Has(State::kBound) && booking.Displaces(*pod)) remaining[&GangInfo::Of(*pod->gang)].push_back(pod);
      }
    }
    for (auto& [gang, pods] : remaining) {
      std::ranges::sort(pods, PodsByName());
      Clear(booking, *gang, std::move(pods));
    }
  }
  for (const api::Ref& ref : before) {
    Pod* pod = warned_.contains(ref) ? nullptr : context_.cache.pods().Find(ref);
    if (pod == nullptr || !pod->warning || !std::exchange(pod->warning->for_booking, false)) continue;
    if (!pod->warning->for_gang) evictor_.warnings().unclaimed().insert(ref);
  }
}

}  // namespace berth::core
