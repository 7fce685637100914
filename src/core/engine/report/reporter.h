#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/report/idle_quotas.h"

namespace berth::core {

// Says why each pod waits, and what state each group and queue is in.
class Reporter {
 public:
  explicit Reporter(Context& context) : context_(context) {}

  Report Take();
  // Estimates when the gangs in line will start, if the estimates are outdated.
  void Forecast();
  void OutdateForecast() { forecast_outdated_ = true; }
  // Whether there are, or could be, any estimates.
  [[nodiscard]] bool MayForecast() const;
  [[nodiscard]] int64_t forecast_steps() const { return forecast_steps_; }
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
  bool forecast_outdated_ = false;
  int64_t forecast_steps_ = 0;
  IdleQuotas idle_quotas_{context_.ledger};
  // As last reported, and the epoch in which they were last checked.
  std::map<QueueId, std::string> warnings_;
  uint64_t warned_in_ = 0;
};

}  // namespace berth::core
