#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "core/ledger/gang.h"

namespace berth::core {

// Equal for a gang and the one that replaces it. A pod without a group comes back under another name, so its
// controller stands for it. `member` may be null.
inline std::string WorkOf(const workload::GangKey& key, const Pod* member) {
  if (key.source == workload::GangKey::Source::kLonePod && member != nullptr) {
    if (const std::optional<api::Owner>& owner = member->object.meta.controller) {
      return fmt::format("{}/{}/{}", key.ns, owner->kind, owner->name);
    }
  }
  return fmt::format("{}/{}/{}", key.ns, std::to_underlying(key.source), key.name);
}

inline std::string WorkOf(const Gang& gang) {
  return WorkOf(gang.key, gang.members.empty() ? nullptr : *gang.members.begin());
}

}  // namespace berth::core
