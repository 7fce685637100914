#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent/tuning/item.h"
#include "agent/tuning/system.h"
#include "base/result.h"
#include "model/tuning/profile.h"

// The kernel and its arguments.
namespace berth::agent {

inline constexpr std::string_view kGrubDropIn = "/etc/default/grub.d/99-berth-tuning.cfg";

// What a boot decides, in pieces that can be compared: an argument, a size of hugepages with its count, or "the
// realtime kernel".
std::vector<std::string> BootFeatures(const std::vector<std::string>& args, tuning::KernelType kernel);
std::set<std::string> RunningFeatures(const System& system);

// Whether a kernel of that type is running or installed.
bool HasKernel(const System& system, tuning::KernelType kernel);
// Fails if the host has NVIDIA's module loaded, and would boot a kernel of that type without it.
Result<> CheckGpuModule(const System& system, tuning::KernelType kernel);

// What has the next boot use that kernel and those arguments, through grubby or else a drop-in for GRUB. A host with
// neither must be running with them already.
Result<std::vector<Item>> BootItems(const System& system, const std::vector<std::string>& args,
                                    tuning::KernelType kernel);

}  // namespace berth::agent
