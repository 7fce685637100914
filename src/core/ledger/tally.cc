#include "core/ledger/tally.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::core {
namespace {

template <typename Map, typename Key>
int32_t CountOf(const Map& counts, const Key& key) {
  const int32_t* count = Find(counts, key);
  return count != nullptr ? *count : 0;
}

template <typename Map, typename Key>
void AddCount(Map& counts, const Key& key, int32_t change) {
  counts[key] += change;
  if (counts[key] == 0) counts.erase(key);
}

}  // namespace

void Tally::Add(const workload::Position& position, const api::PodGroupSpec& spec, int32_t count) {
  total_ += count;
  if (!position.role.empty()) AddCount(roles_, position.role, count);
  if (position.policy < 0) return;
  const int32_t was_whole = Missing(position, spec) == 0 ? 1 : 0;
  AddCount(subgroups_, position.subgroup, count);
  AddCount(whole_, static_cast<size_t>(position.policy), (Missing(position, spec) == 0 ? 1 : 0) - was_whole);
}

int32_t Tally::WholeSubgroups(size_t policy) const { return CountOf(whole_, policy); }

bool Tally::Met(const api::PodGroupSpec& spec) const {
  if (total_ < spec.min_member) return false;
  for (const auto& [role, least] : spec.min_task_member) {
    if (CountOf(roles_, role) < least) return false;
  }
  for (size_t i = 0; i < spec.sub_groups.size(); ++i) {
    if (WholeSubgroups(i) < spec.sub_groups[i].min_sub_groups) return false;
  }
  return true;
}

int64_t Tally::MostNeeded(const api::PodGroupSpec& spec) const {
  int64_t by_role = 0;
  for (const auto& [role, least] : spec.min_task_member) by_role += std::max(0, least - CountOf(roles_, role));
  return std::max<int64_t>(by_role, spec.min_member - total_);
}

bool Tally::Wants(const workload::Position& position, const api::PodGroupSpec& spec) const {
  if (!position.role.empty() && CountOf(roles_, position.role) < CountOf(spec.min_task_member, position.role)) {
    return true;
  }
  return Missing(position, spec) > 0 &&
         WholeSubgroups(position.policy) < spec.sub_groups[position.policy].min_sub_groups;
}

int32_t Tally::Missing(const workload::Position& position, const api::PodGroupSpec& spec) const {
  if (position.policy < 0) return 0;
  return std::max(0, std::max(1, spec.sub_groups[position.policy].size) - CountOf(subgroups_, position.subgroup));
}

bool Tally::HasPartialSubgroup() const {
  size_t whole = 0;
  for (const auto& [policy, count] : whole_) whole += count;
  return whole < subgroups_.size();
}

std::string Tally::DescribeShortfall(const api::PodGroupSpec& spec) const {
  for (const auto& [role, least] : spec.min_task_member) {
    if (const int32_t count = CountOf(roles_, role); count < least) {
      return fmt::format("{} of {} pods of task \"{}\"", count, least, role);
    }
  }
  for (size_t i = 0; i < spec.sub_groups.size(); ++i) {
    const api::SubGroupPolicy& policy = spec.sub_groups[i];
    if (WholeSubgroups(i) < policy.min_sub_groups) {
      return fmt::format("{} of {} subgroups \"{}\"", WholeSubgroups(i), policy.min_sub_groups, policy.name);
    }
  }
  return fmt::format("{} of {} pods", total_, spec.min_member);
}

}  // namespace berth::core
