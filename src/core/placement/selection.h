#pragma once

#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "core/ledger/ledger.h"

// Which of a gang's waiting pods go together, and which make up its minimum.
namespace berth::core {

// Its accelerators, CPU and memory.
std::tuple<int64_t, Quantity, Quantity> SizeOf(const Pod& pod);

// How many free accelerators, in thousandths, a node must surely have for a pod whose feasible nodes is surveyed.
int64_t LeastAccelerators(const Pod& pod, const ResourceNames& names);

enum class UnitOrder : uint8_t { kByName, kLargestFirst, kSmallestFirst };

// The waiting pods that are not assigned, as single pods and as the pods that make a subgroup whole. Higher task
// priority comes first. Of each batch it takes at most `most_of_a_batch` single pods.
std::vector<Unit> WaitingUnits(const Gang& gang, UnitOrder order, int64_t most_of_a_batch);

// Offers `take` the units that the minimum needs, first those that a task or subgroup minimum calls for, until `tally`
// meets it. `take` adds a unit to the tally and returns true, or passes it over. With `repeat`, units that were passed
// over are offered again for as long as others were taken since.
void OfferUnits(const std::vector<Unit>& units, const Tally& tally, const api::PodGroupSpec& spec,
                const std::function<bool(const Unit&)>& take, const bool& repeat = false);

struct Selection {
  Unit pods;
  // The gang's, with `pods` added.
  Tally tally;
};

// The pods that would make up the minimum if all fitted.
Selection SelectMinimum(const Gang& gang, const std::vector<Unit>& units);

// Whether it has a firstAvailable request with a choice.
bool HasAlternatives(const devices::Demand& demand);

// What these pods are likely to be charged, with a shared claim counted once and an allocated one not at all. With
// `certain`, claims that have alternatives are left out.
Amounts AskOf(Ledger& ledger, const Unit& pods, bool certain);

}  // namespace berth::core
