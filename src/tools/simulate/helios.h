#pragma once

#include <string>

#include "base/result.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {

// Reads a trace in the form of SenseTime's Helios. Each tenant is a queue that deserves its quota, and brings its nodes
// of eight GPUs. Each job is one gang, of whole nodes and one pod for any remainder. Where the quotas name models, a
// tenant has a row for each, and a job keeps to those that it names.
Result<Trace> ReadHelios(const std::string& jobs_path, const std::string& quotas_path);

}  // namespace berth::simulate
