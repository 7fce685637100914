#include "model/devices/symmetry.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace berth::devices {
namespace {

// Everything about a slot that can matter to the search. Each list in it is preceded by its length.
using Signature = std::vector<Int128>;

Signature SignatureOf(const Puzzle& puzzle, const Slot& slot) {
  Signature signature{slot.shareable ? 1 : 0, slot.shared ? 1 : 0, slot.offer.device->model->accelerator ? 1 : 0,
                      slot.offer.device->model->binding_conditions.empty() ? 1 : 0, slot.capacities.size()};
  for (const Meter& meter : slot.capacities.of(puzzle.meters)) {
    signature.insert(signature.end(), {meter.family, meter.room.nanos(), meter.size.nanos()});
  }
  signature.push_back(slot.counter_draws.size());
  for (const Draw& draw : slot.counter_draws.of(puzzle.draws)) {
    signature.insert(signature.end(), {draw.meter, draw.amount.nanos()});
  }
  return signature;
}

void SignRules(const Puzzle& puzzle, std::vector<Signature>& signatures) {
  for (const Rule& rule : puzzle.rules) {
    std::vector<uint32_t> holders(puzzle.slots.size());
    for (uint32_t i = 0; i < puzzle.slots.size(); ++i) ++holders[puzzle.ValueOf(rule, i)];
    for (uint32_t i = 0; i < puzzle.slots.size(); ++i) {
      // One value that no other device has, such as a UUID, is as good as another.
      const uint32_t value = puzzle.ValueOf(rule, i);
      signatures[i].push_back(holders[value] == 1 ? kNone : value);
    }
  }
}

void SignOptions(const Puzzle& puzzle, std::vector<Signature>& signatures) {
  for (uint32_t i = 0; i < puzzle.options.size(); ++i) {
    for (const Candidate& candidate : puzzle.options[i].candidates.of(puzzle.candidates)) {
      Signature& signature = signatures[candidate.slot];
      signature.insert(signature.end(), {i, candidate.unreadable ? 1 : 0, candidate.draws.size()});
      for (const Draw& draw : candidate.draws.of(puzzle.draws)) {
        signature.insert(signature.end(), {puzzle.meters[draw.meter].family, draw.amount.nanos()});
      }
    }
  }
}

void SignLocations(const Puzzle& puzzle, std::vector<Signature>& signatures) {
  for (uint32_t i = 0; i < puzzle.slots.size(); ++i) {
    if (!puzzle.slots[i].candidate) continue;
    for (const auto part : {&Location::island, &Location::pcie_root, &Location::numa_node}) {
      const auto value_of = [&](const Slot& slot) { return slot.offer.device->location.*part; };
      const uint32_t value = value_of(puzzle.slots[i]);
      signatures[i].push_back(std::ranges::count(puzzle.slots, value, value_of) == 1 ? 0 : value);
    }
  }
}

}  // namespace

void FindTwins(Puzzle& puzzle, Likeness likeness) {
  std::vector<Signature> signatures;
  signatures.reserve(puzzle.slots.size());
  for (const Slot& slot : puzzle.slots) signatures.push_back(SignatureOf(puzzle, slot));
  SignRules(puzzle, signatures);
  if (likeness == Likeness::kAndLocation) SignLocations(puzzle, signatures);
  SignOptions(puzzle, signatures);

  std::map<Signature, uint32_t> latest;
  for (uint32_t i = 0; i < puzzle.slots.size(); ++i) {
    if (!puzzle.slots[i].candidate) continue;
    puzzle.slots[i].twin = std::exchange(latest.try_emplace(std::move(signatures[i]), kNone).first->second, i);
  }
}

}  // namespace berth::devices
