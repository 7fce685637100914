#include "base/cpu_set.h"

#include <algorithm>
#include <functional>

#include "base/check.h"
#include "fuzz/targets.h"

namespace berth::fuzz {

void FuzzCpuSet(std::string_view input) {
  for (const Result<CpuSet>& set : {CpuSet::ParseList(input), CpuSet::ParseMask(input)}) {
    if (!set) continue;
    Check(std::ranges::adjacent_find(*set, std::greater_equal()) == set->end(), "CPUs are in order, each once");
    for (const Result<CpuSet>& again : {CpuSet::ParseList(set->ToList()), CpuSet::ParseMask(set->ToMask())}) {
      Check(again && *again == *set, "a set of CPUs reads back equal");
    }
  }
}

}  // namespace berth::fuzz
