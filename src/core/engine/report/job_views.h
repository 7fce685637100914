#pragma once

#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/job_view.h"

namespace berth::core {

// By namespace and name.
std::vector<JobView> JobViewsOf(Context& context);

}  // namespace berth::core
