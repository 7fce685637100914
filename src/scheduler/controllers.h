#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "k8s/runtime/controller.h"
#include "scheduler/inputs/config.h"

namespace berth::scheduler {

// The controllers that `config` does not switch off. They keep the references. `unrivalled` says that
// `policy` is settled, and that Volcano's controllers are known not to be running.
std::vector<std::unique_ptr<live::Controller>> MakeControllers(const live::Services& services, const Config& config,
                                                               const core::Policy& policy, const bool& unrivalled);

}  // namespace berth::scheduler
