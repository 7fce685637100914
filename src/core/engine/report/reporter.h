#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/engine/actions/context.h"

namespace berth::core {

// Says why each pod waits, and what state each group and queue is in.
class Reporter {
 public:
  explicit Reporter(Context& context) : context_(context) {}

  Report Take();
  // Estimates when the first gangs in line will start, from the run times that are known.
  void Forecast();
  [[nodiscard]] bool has_forecast() const { return !forecast_.empty(); }
  // The gang is about to be dismissed.
  void Forget(GangInfo& gang);

 private:
  void WalkLine(const Queue& queue);
  void SetTurn(GangInfo& gang, Turn turn);
  void ReportWaits(const GangInfo& gang, Report& report) const;
  void ReportGroup(GangInfo& gang, Report& report);
  void CountGroup(GangInfo& gang, Queue* queue, const std::string& phase);
  QueueReport ReportQueue(const Queue& queue);

  Context& context_;
  // For each queue, how many groups are in each phase, and the gangs that were last given a place in its line.
  std::map<QueueId, StringMap<int32_t>> phases_;
  std::map<QueueId, std::set<GangInfo*, GangsByKey>> with_turns_;
  // Whether each queue had a bound when its line was last walked.
  std::map<QueueId, bool> bounded_;
  std::set<GangInfo*, GangsByKey> forecast_;
};

}  // namespace berth::core
