#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/cache/cache.h"
#include "core/engine/use.h"

// See Engine's methods of the same names.
namespace berth::core {

std::optional<PodUse> UseOf(Cache& cache, const api::Ref& ref);
std::vector<OpenJob> OpenJobs(Cache& cache, const std::string& ns, const std::string& group);
StringMap<int64_t> FairGpus(Ledger& ledger, const Policy& policy);

}  // namespace berth::core
