#pragma once

#include <cstddef>
#include <map>

#include "core/engine/engine.h"
#include "tools/simulate/replay.h"

namespace berth::simulate {

// Notes the first estimate that the engine shows for each job before that starts.
class EstimateWatch {
 public:
  explicit EstimateWatch(const Trace& trace) : trace_(trace) {}

  void Arrived(size_t job) { unestimated_.emplace(trace_.jobs[job].name, job); }
  void Started(size_t job) { unestimated_.erase(trace_.jobs[job].name); }
  // For after a decision. A look costs more the more jobs wait, so it then looks less often.
  void Look(core::Engine& engine, Duration now, std::map<size_t, Estimate>& estimates);

 private:
  const Trace& trace_;
  // The jobs that have yet to start, by name.
  StringMap<size_t> unestimated_;
  Duration next_look_{};
};

}  // namespace berth::simulate
