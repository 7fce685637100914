#include "core/placement/selection.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace berth::core {
namespace {

void SortUnits(std::vector<Unit>& units, UnitOrder order) {
  std::ranges::sort(units, [&](const Unit& left, const Unit& right) {
    const Pod& a = *left.front();
    const Pod& b = *right.front();
    if (order != UnitOrder::kByName && a.shape != b.shape) {
      const auto by_size = SizeOf(a) <=> SizeOf(b);
      if (std::is_neq(by_size)) return std::is_gt(by_size) == (order == UnitOrder::kLargestFirst);
    }
    if (a.traits.task_priority != b.traits.task_priority) return a.traits.task_priority > b.traits.task_priority;
    return PodsByName()(&a, &b);
  });
}

}  // namespace

std::tuple<int64_t, Quantity, Quantity> SizeOf(const Pod& pod) {
  const Amounts& requests = pod.shape->key.requests;
  return {pod.accelerators(), workload::AmountOf(requests, workload::kCpu),
          workload::AmountOf(requests, workload::kMemory)};
}

int64_t LeastAccelerators(const Pod& pod, const ResourceNames& names) {
  const Shape::Key& shape = pod.shape->key;
  Quantity plugin;
  for (const auto& [key, value] : shape.requests) {
    if (shape.served.empty() && names.IsAccelerator(key)) plugin += value;
  }
  // It only rules nodes out, so a lower bound serves, and keeps sums in range.
  plugin = std::min(plugin, Quantity::Units(1'000'000));
  // A shared claim may have been allocated since its pods were sited.
  return plugin.MilliValue() + (pod.solo ? 0 : shape.feasible->least_stock);
}

std::vector<Unit> WaitingUnits(const Gang& gang, UnitOrder order, int64_t most_of_a_batch) {
  std::vector<Unit> units;
  std::map<std::string_view, Unit> subgroups;
  for (const auto& [key, batch] : gang.waiting) {
    const bool in_open_subgroup = gang.tally.Missing(key.position, gang.spec) > 0;
    int64_t taken = 0;
    for (Pod* pod : batch.pods) {
      if (pod->assignment) continue;
      if (in_open_subgroup) {
        subgroups[key.position.subgroup].push_back(pod);
      } else if (taken++ < most_of_a_batch) {
        units.push_back({pod});
      } else {
        break;
      }
    }
  }
  for (auto& [name, pods] : subgroups) {
    const auto missing = static_cast<size_t>(gang.tally.Missing(pods.front()->position, gang.spec));
    if (pods.size() < missing) continue;
    std::ranges::sort(pods, PodsByName());
    for (size_t i = missing; i < pods.size(); ++i) units.push_back({pods[i]});
    pods.resize(missing);
    units.push_back(std::move(pods));
  }
  if (gang.waiting.size() > 1 || !subgroups.empty()) SortUnits(units, order);
  return units;
}

void OfferUnits(const std::vector<Unit>& units, const Tally& tally, const api::PodGroupSpec& spec,
                const std::function<bool(const Unit&)>& take, const bool& repeat) {
  std::vector<bool> taken(units.size());
  const auto offer_all = [&](bool only_called_for) {
    bool progress = false;
    for (size_t i = 0; i < units.size() && !tally.Met(spec); ++i) {
      const Unit& unit = units[i];
      // A pod beyond its subgroup's size goes only once the subgroup is whole.
      if (taken[i] || std::cmp_less(unit.size(), tally.Missing(unit.front()->position, spec))) continue;
      const auto called_for = [&](const Pod* pod) { return tally.Wants(pod->position, spec); };
      if (only_called_for ? std::ranges::none_of(unit, called_for) : tally.total() >= spec.min_member) continue;
      taken[i] = take(unit);
      progress = progress || taken[i];
    }
    return progress;
  };
  const bool has_parts = !spec.min_task_member.empty() || !spec.sub_groups.empty();
  for (bool progress = true; progress;) {
    progress = has_parts && offer_all(true);
    progress = (offer_all(false) || progress) && repeat && !tally.Met(spec);
  }
}

Selection SelectMinimum(const Gang& gang, const std::vector<Unit>& units) {
  Selection selection{.tally = gang.tally};
  OfferUnits(units, selection.tally, gang.spec, [&](const Unit& unit) {
    for (Pod* pod : unit) {
      selection.tally.Add(pod->position, gang.spec, 1);
      selection.pods.push_back(pod);
    }
    return true;
  });
  return selection;
}

bool HasAlternatives(const devices::Demand& demand) {
  return std::ranges::any_of(devices::SpecOf(demand).requests,
                             [](const api::DeviceRequest& request) { return request.alternatives.size() > 1; });
}

Amounts AskOf(Ledger& ledger, const Unit& pods, bool certain) {
  Amounts ask;
  std::set<const Claim*> counted;
  for (const Pod* pod : pods) {
    const Shape::Key& shape = pod->shape->key;
    const auto varies = [](const devices::DemandPtr& demand) { return HasAlternatives(*demand); };
    if (!pod->solo &&
        !(certain && (!shape.served.empty() || std::ranges::any_of(shape.feasible->key.demands, varies)))) {
      workload::AddTo(ask, shape.nominal);
      continue;
    }
    workload::AddTo(ask, shape.requests);
    for (const Amount& each : shape.nominal) {
      if (!pod->solo && ledger.names().IsGpu(each.key)) workload::AddTo(ask, {each});
    }
    for (const Claim* claim : pod->claims) {
      if (!claim->demand || (claim->allocation && claim->allocation->payer != nullptr) ||
          (certain && varies(claim->demand)) || !counted.insert(claim).second) {
        continue;
      }
      workload::AddTo(ask, ledger.names().Intern(ledger.inventory().NominalCharges(*claim->demand)));
    }
  }
  return ask;
}

}  // namespace berth::core
