#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/why/what_if.h"

namespace berth::inspect {

// One constraint less.
struct Loosening {
  // Reads on from "fits ".
  std::string text;
  std::function<void(Ask&)> apply;
};

// One for each constraint that the ask has, and for each taint in the cluster that it does not tolerate.
std::vector<Loosening> LooseningsOf(Ask ask, const std::vector<api::Object>& objects);

void ForEachDeviceAsk(Ask& ask, const std::function<void(api::DeviceAsk&)>& visit);

}  // namespace berth::inspect
