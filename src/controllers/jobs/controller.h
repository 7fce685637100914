#pragma once

#include <memory>
#include <string>
#include <vector>

#include "k8s/runtime/controller.h"

namespace berth::jobs {

// Runs the Volcano Jobs, CronJobs and JobFlows that name one of `scheduler_names`, and obeys Commands. It does nothing
// unless `unrivalled`, which says that Volcano's own controller is known not to be running, for that one takes every
// Job, whatever its scheduler. It keeps the references.
std::unique_ptr<live::Controller> MakeController(const live::Services& services,
                                                 const std::vector<std::string>& scheduler_names,
                                                 const bool& unrivalled);

}  // namespace berth::jobs
