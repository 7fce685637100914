#pragma once

#include <string>
#include <vector>

#include "agent/tuning/item.h"
#include "agent/tuning/kubelet.h"
#include "agent/tuning/system.h"
#include "base/result.h"
#include "model/tuning/hardware.h"
#include "model/tuning/node_tuning.h"

namespace berth::agent {

// What a profile means on one host, apart from its boot loader.
struct Wanted {
  // In the order in which to set them.
  std::vector<Item> items;
  // A fingerprint of what the kubelet and the runtime read only as they start.
  std::string kubelet_settings;
  std::vector<std::string> warnings;
};

// Reads the host, and changes nothing. It fails if the profile does not fit the machine, or leads where it may not.
Result<Wanted> WantedOn(const System& system, const KubeletSetup& kubelet, const tuning::NodeTuning& target,
                        const tuning::Hardware& hardware);

bool UsesCrio(const System& system);
// The handler that a RuntimeClass must name to work on this host, once it has a profile.
std::string RuntimeHandlerOn(const System& system);

}  // namespace berth::agent
