#pragma once

#include <cstdint>
#include <optional>

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"
#include "core/engine/actions/fairness.h"
#include "core/engine/actions/reserve.h"

namespace berth::core {

// Gives a gang its turn: starts it, admits it, makes room for it, or says why it must wait. It touches every gang that
// it changes.
class Allocator {
 public:
  Allocator(Context& context, Evictor& evictor, Reservations& reservations, Fairness& fairness)
      : context_(context), evictor_(evictor), reservations_(reservations), fairness_(fairness) {}

  // Serves the equivalence class's first gang. Afterwards the equivalence class sleeps, or that gang has been touched.
  void Serve(EquivalenceClass& equals);
  // Starts the gang's held units whose room is free by now. If `thorough`, also tries them elsewhere, and gives the
  // hold up if nothing that it waits for is leaving any more.
  void RetryNomination(GangInfo& gang, bool thorough);
  // For a staged gang that holds placeholders: starts its waiting pods in their places, once all that are due have
  // come.
  void StartArrivals(GangInfo& gang);

 private:
  // With neither, the gang has changed and is to be tried again.
  struct Attempt {
    // It has started, or has a nomination. With placeholders for members, it only ever has a nomination.
    bool placed = false;
    std::optional<EquivalenceClass::Sleep> sleep;
  };

  [[nodiscard]] bool Competes(const EquivalenceClass& ahead, const EquivalenceClass& equals);
  [[nodiscard]] std::optional<Refusal> BehindTheHead(const GangInfo& gang);
  Result<Unit, Refusal> Place(GangInfo& gang, const Terms& terms);
  Result<Unit, Refusal> PlaceElastic(GangInfo& gang, const Terms& terms);
  std::optional<Refusal> Admit(GangInfo& gang);
  void AdmitWithoutPods(EquivalenceClass& equals);
  bool SurveyInTime(const GangInfo& gang);
  Attempt TryToStart(EquivalenceClass& equals);
  void TryToEvict(EquivalenceClass& equals, Terms terms, Attempt& attempt);
  // In allocate_pod_sets.cc.
  void AdmitPodSets(EquivalenceClass& equals);
  Attempt TryDryRun(EquivalenceClass& equals);
  void Commit(GangInfo& gang, const Unit& pods);
  void MarkBackfilled(const Unit& pods);
  void Refuse(EquivalenceClass& equals, EquivalenceClass::Sleep sleep);
  Result<void, Refusal> StartNominated(const Unit& unit);

  Context& context_;
  Evictor& evictor_;
  Reservations& reservations_;
  Fairness& fairness_;
  // Of the present turn.
  int64_t turn_began_ = 0;
  bool warned_ = false;
};

}  // namespace berth::core
