#include "core/numa/topology_manager.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace berth::core {
namespace {

using workload::Amount;
using workload::Amounts;
using workload::ResourceId;

// A kubelet refuses to start with more than 8 zones unless it is told to, which makes 70 sets of one size at most.
constexpr int kMostSetsTried = 20'000;

bool Among(const std::vector<ResourceId>& keys, ResourceId key) { return std::ranges::find(keys, key) != keys.end(); }

Quantity SumOver(const ByZone& amounts, ZoneMask zones, ResourceId key) {
  Quantity sum;
  for (; zones != 0; zones &= zones - 1) sum += amounts[std::countr_zero(zones)][key];
  return sum;
}

// The lowest mask of `size` zones that `suits`, or 0.
ZoneMask FirstSet(size_t zones, size_t size, const std::function<bool(ZoneMask)>& suits) {
  ZoneMask set = (ZoneMask{1} << size) - 1;
  for (int tried = 0; set >> zones == 0 && tried < kMostSetsTried; ++tried) {
    if (suits(set)) return set;
    // The next greater number with as many bits.
    const ZoneMask carried = set + (set & (~set + 1));
    set = carried | (((set ^ carried) >> 2) >> std::countr_zero(set));
  }
  return 0;
}

// More than there are zones, if all of them together have too little.
size_t WidthOf(const NumaLayout& layout, const Amounts& together) {
  const size_t zones = layout.totals.size();
  const auto covers = [&](ZoneMask set) {
    return std::ranges::all_of(together,
                               [&](const Amount& ask) { return ask.value <= SumOver(layout.totals, set, ask.key); });
  };
  if (!covers((ZoneMask{1} << zones) - 1)) return zones + 1;
  size_t width = 1;
  while (FirstSet(zones, width, covers) == 0) ++width;
  return width;
}

// Gives one pod's containers their zones, one after another.
class ZoneAssigner {
 public:
  ZoneAssigner(const NumaLayout& layout, NumaRoom room)
      : layout_(layout), room_(std::move(room)), reusable_(layout.totals.size()) {}

  [[nodiscard]] Result<ZoneMask, NumaRejection> Choose(const Amounts& asked) const {
    using enum NumaRejection::Cause;
    const auto reject = [&](NumaRejection::Cause cause, size_t width) {
      return std::unexpected(NumaRejection{.cause = cause, .asked = asked, .width = width});
    };
    const auto [least, most] = Widths(asked);
    if (most > (layout_.single_zone ? 1 : zones())) return reject(kTooWide, most);
    if (least != most) return reject(kUnequalWidths, most);
    const ZoneMask tied = TiedZones(asked);
    const ZoneMask set =
        FirstSet(zones(), most, [&](ZoneMask each) { return (each & tied) == tied && HasFree(each, asked); });
    if (set != 0) return set;
    const bool fits_elsewhere =
        tied != 0 && FirstSet(zones(), most, [&](ZoneMask each) { return HasFree(each, asked); }) != 0;
    return reject(fits_elsewhere ? kTiedByInit : kFragmented, most);
  }

  [[nodiscard]] bool HasFree(ZoneMask set, const Amounts& asked) const {
    return std::ranges::all_of(asked, [&](const Amount& ask) {
      if (Among(layout_.memory, ask.key) && room_.BarsMemoryFrom(set)) return false;
      return ask.value <= SumOver(room_.free, set, ask.key) + SumOver(reusable_, set, ask.key);
    });
  }

  // What an init container had is taken first.
  void Assign(ZoneMask set, const NumaAsk::Container& container) {
    for (auto [key, wanted] : container.amounts) {
      for (ZoneMask rest = set; rest != 0; rest &= rest - 1) {
        Quantity& left = reusable_[std::countr_zero(rest)].at(key);
        const Quantity reused = std::min(wanted, left);
        wanted -= reused;
        if (!container.init) left -= reused;
      }
      for (ZoneMask rest = set; rest != 0 && wanted.positive(); rest &= rest - 1) {
        const auto zone = static_cast<size_t>(std::countr_zero(rest));
        const Quantity taken = std::min(wanted, room_.free[zone][key]);
        wanted -= taken;
        if (taken.positive()) Take({.zone = zone, .key = key, .amount = taken});
        if (container.init) reusable_[zone].at(key) += taken;
      }
      if (Among(layout_.memory, key) && std::ranges::count(use_.memory_sets, set) == 0) {
        use_.memory_sets.push_back(set);
        room_.memory_sets.push_back(set);
      }
    }
  }

  ZoneUse Finish() { return std::move(use_); }

 private:
  [[nodiscard]] size_t zones() const { return layout_.totals.size(); }

  // The least and the greatest. Memory and huge pages of every size count as one resource.
  [[nodiscard]] std::pair<size_t, size_t> Widths(const Amounts& asked) const {
    std::vector<size_t> widths;
    Amounts memory;
    for (const Amount& ask : asked) {
      Among(layout_.memory, ask.key) ? memory.push_back(ask) : widths.push_back(WidthOf(layout_, {ask}));
    }
    if (!memory.empty()) widths.push_back(WidthOf(layout_, memory));
    return {std::ranges::min(widths), std::ranges::max(widths)};
  }

  // The zones of the CPUs and devices that an init container has left to be reused.
  [[nodiscard]] ZoneMask TiedZones(const Amounts& asked) const {
    ZoneMask tied = 0;
    for (size_t zone = 0; zone < zones(); ++zone) {
      for (const Amount& ask : asked) {
        if (reusable_[zone][ask.key].positive() && !Among(layout_.memory, ask.key)) tied |= ZoneMask{1} << zone;
      }
    }
    return tied;
  }

  void Take(const ZoneUse::Share& share) {
    room_.free[share.zone].at(share.key) -= share.amount;
    const auto same = std::ranges::find_if(
        use_.shares, [&](const ZoneUse::Share& each) { return each.zone == share.zone && each.key == share.key; });
    same == use_.shares.end() ? use_.shares.push_back(share) : void(same->amount += share.amount);
  }

  const NumaLayout& layout_;
  NumaRoom room_;
  ByZone reusable_;
  ZoneUse use_;
};

// An overbooked zone takes nothing from the others.
ByZone WithoutDebts(const ByZone& free) {
  ByZone positive(free.size());
  for (size_t zone = 0; zone < free.size(); ++zone) positive[zone].AddPositive(free[zone], +1);
  return positive;
}

}  // namespace

void ZoneUse::PostTo(ByZone& amounts, int sign) const {
  for (const auto& [zone, key, amount] : shares) amounts[zone].at(key) += sign > 0 ? amount : -amount;
}

bool ZoneUse::FitsIn(const ByZone& amounts) const {
  return std::ranges::all_of(shares, [&](const Share& each) { return each.amount <= amounts[each.zone][each.key]; });
}

bool NumaRoom::BarsMemoryFrom(ZoneMask set) const {
  return std::ranges::any_of(memory_sets, [&](ZoneMask other) { return other != set && (other & set) != 0; });
}

NumaAsk PinnedPart(const NumaAsk& ask, const std::vector<ResourceId>& pinned) {
  NumaAsk part = ask;
  for (NumaAsk::Container& container : part.containers) {
    std::erase_if(container.amounts, [&](const Amount& each) { return !Among(pinned, each.key); });
  }
  std::erase_if(part.containers, [](const NumaAsk::Container& each) { return each.amounts.empty(); });
  return part;
}

Result<ZoneUse, NumaRejection> Admit(const NumaLayout& layout, NumaRoom room, const NumaAsk& ask) {
  NumaAsk pinned = PinnedPart(ask, layout.pinned);
  if (layout.pod_scope && !pinned.empty()) pinned.containers = {{.amounts = pinned.Peak()}};
  room.free = WithoutDebts(room.free);
  ZoneAssigner assigner(layout, std::move(room));
  for (const NumaAsk::Container& container : pinned.containers) {
    Result<ZoneMask, NumaRejection> set = assigner.Choose(container.amounts);
    if (!set) return std::unexpected(std::move(set.error()));
    assigner.Assign(*set, container);
  }
  return assigner.Finish();
}

std::optional<ZoneUse> Spread(const NumaLayout& layout, ByZone free, const NumaAsk& ask) {
  const NumaAsk::Container peak{.amounts = PinnedPart(ask, layout.pinned).Peak()};
  const ZoneMask all = (ZoneMask{1} << layout.totals.size()) - 1;
  free = WithoutDebts(free);
  ZoneAssigner assigner(layout, {.free = std::move(free)});
  if (!assigner.HasFree(all, peak.amounts)) return std::nullopt;
  assigner.Assign(all, peak);
  return ZoneUse{.shares = assigner.Finish().shares};
}

std::string Describe(const NumaRejection& rejection, const NumaLayout& layout, const workload::ResourceNames& names) {
  std::vector<std::string> parts;
  parts.reserve(rejection.asked.size());
  for (const auto& [key, value] : rejection.asked) parts.push_back(value.ToString() + " " + names.Name(key));
  const std::string asked = fmt::to_string(fmt::join(parts, ", "));
  const std::string lead = fmt::format("the kubelet's policy {} would reject it, as",
                                       layout.single_zone ? "single-numa-node" : "restricted");
  switch (rejection.cause) {
    case NumaRejection::Cause::kFragmented:
      if (rejection.width == 1) return fmt::format("{} no NUMA node has {} free", lead, asked);
      return fmt::format("{} no {} NUMA nodes have {} free", lead, rejection.width, asked);
    case NumaRejection::Cause::kTiedByInit:
      return fmt::format("{} an init container would tie it to a NUMA node without {} free", lead, asked);
    case NumaRejection::Cause::kTooWide:
      if (layout.single_zone) return fmt::format("{} {} is more than one NUMA node has", lead, asked);
      return fmt::format("{} {} is more than its NUMA nodes have", lead, asked);
    case NumaRejection::Cause::kUnequalWidths:
      return fmt::format("{} of {} some need {} NUMA nodes and some fewer", lead, asked, rejection.width);
  }
  return {};
}

}  // namespace berth::core
