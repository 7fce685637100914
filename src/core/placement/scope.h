#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/ledger/ledger.h"

// Which pods must, or would like to, share a domain.
namespace berth::core {

struct Scope {
  enum class Kind : uint8_t { kGang, kSubgroup, kComputeDomain };

  Kind kind = Kind::kGang;
  const Fabric* fabric = nullptr;
  bool hard = true;
  int32_t highest_tier = kAnyTier;
  // The ranks of the nodes on which some of its pods already are.
  std::vector<size_t> anchors;

  // Those that are to be assigned now, and the largest of them, by which room is measured.
  Unit pods;
  const Pod* yardstick = nullptr;
  // For how many pods like that a domain must have room, as far as is certain, and for how many it had better.
  int64_t least = 0;
  int64_t wanted = 0;

  // The domains that the anchors and the tier allow.
  [[nodiscard]] std::vector<const Domain*> Choices() const;
  // Such as "the gang must stay within one network domain of tier 1 or lower".
  [[nodiscard]] std::string Rule() const;
};

// Whether any scope applies to one of its waiting pods.
bool IsConfined(const Gang& gang);
// The topology of the pod's subgroup. Null if it has none.
const std::optional<api::NetworkTopology>* SubgroupTopology(const Pod& pod);

// `pods` are of one gang, and not empty. Unless `certain`, others of its waiting pods could be assigned in their stead.
std::optional<Scope> GangScope(const Ledger& ledger, const Unit& pods, bool certain);
// For pods of one subgroup.
std::optional<Scope> SubgroupScope(const Ledger& ledger, const Unit& pods);
// One for each ComputeDomain among them, unless its pods can use no node that is in a clique.
std::vector<Scope> CliqueScopes(Ledger& ledger, const Unit& pods, bool certain, bool exclusive_accelerators);

// Whether these assigned pods break no hard scope.
bool StayTogether(Ledger& ledger, const Unit& pods, bool exclusive_accelerators);

}  // namespace berth::core
