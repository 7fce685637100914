#pragma once

#include <string_view>

namespace berth::workload {

// Whether the resource counts a device plugin's GPUs, TPUs or the like.
bool NamesAnAccelerator(std::string_view name);

}  // namespace berth::workload
