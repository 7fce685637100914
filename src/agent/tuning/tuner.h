#pragma once

#include <string>
#include <vector>

#include "agent/tuning/options.h"
#include "agent/tuning/system.h"
#include "agent/tuning/transaction.h"
#include "base/result.h"
#include "model/tuning/hardware.h"
#include "model/tuning/node_marks.h"
#include "model/tuning/node_tuning.h"

// Applying and reverting a profile. Each call blocks, excludes others on the same host, and may be repeated: it then
// changes only what has drifted. After an error the host is as it was, unless the error says otherwise.
namespace berth::agent {

struct Tuned {
  // The profile that the host has, or is giving up. Empty if it has none and nothing is left to do.
  std::string profile;
  Changes changes;
  // The changes that mended what had been right before.
  std::vector<std::string> drift;
  std::vector<std::string> warnings;
  tuning::Restart restart = tuning::Restart::kNone;
  std::string restart_reason;
  // What the host lacks although it has been restarted for it. Empty if nothing.
  std::string failure;
};

Result<Tuned> ApplyProfile(const System& system, const TuningOptions& options, const tuning::NodeTuning& target,
                           const tuning::Hardware& hardware);
Result<Tuned> RevertProfile(const System& system, const TuningOptions& options);

// Asks for a reboot, or restarts the kubelet and waits until it has taken its settings.
Result<> RestartHost(const System& system, const TuningOptions& options, tuning::Restart restart);

}  // namespace berth::agent
