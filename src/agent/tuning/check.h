#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/tuning/options.h"
#include "agent/tuning/system.h"
#include "base/result.h"
#include "model/tuning/hardware.h"
#include "model/tuning/node_tuning.h"

namespace berth::agent {

struct Finding {
  // In rising order of concern. kUnavailable is for a setting that this kernel or machine lacks or refuses, and may.
  enum class Verdict : uint8_t { kUnavailable, kOk, kDiffers };

  std::string setting;
  std::string wanted;
  std::string actual;
  Verdict verdict = Verdict::kOk;
};

struct Findings {
  // The files of one pattern make one finding.
  std::vector<Finding> all;
  std::vector<std::string> warnings;
};

// Compares a running host with a profile, and changes nothing.
Result<Findings> CheckHost(const System& system, const TuningOptions& options, const tuning::NodeTuning& target,
                           const tuning::Hardware& hardware);

}  // namespace berth::agent
