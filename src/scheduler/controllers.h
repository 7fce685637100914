#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "live/controller.h"
#include "scheduler/config.h"

namespace berth::scheduler {

// The keys of `controllers` in the configuration.
std::vector<std::string_view> ControllerNames();

// The controllers that `config` does not switch off. They keep the references. `unrivalled` says that
// `policy` is settled, and that Volcano's controllers are known not to be running.
std::vector<std::unique_ptr<live::Controller>> MakeControllers(const live::Services& services, const Config& config,
                                                               const core::Policy& policy, const bool& unrivalled);

}  // namespace berth::scheduler
