#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/simulate/fill.h"
#include "tools/simulate/report/table.h"

// Fills side by side. In each list, the first is the one that was asked for, and the rest are compared with it.
namespace berth::simulate {

struct Filled {
  // How things stood after one more pod was offered. Demand is in fractions of the cluster's GPUs.
  struct Step {
    double arrived = 0;
    double allocated = 0;
    size_t dropped = 0;
  };

  std::string name;
  int64_t gpus = 0;
  std::vector<Step> steps;
  size_t dropped_multi_gpu = 0;
  size_t dropped_cpu_only = 0;

  [[nodiscard]] Step last() const { return steps.empty() ? Step() : steps.back(); }
  // The mean over the steps at which the demand that had arrived rounds to 100%, if there are any.
  [[nodiscard]] std::optional<double> AllocatedAtFullDemand() const;
};

Filled MeasureFill(std::string name, const std::vector<OpenbNode>& nodes, const std::vector<OpenbPod>& pods,
                   const std::vector<FillPlacement>& placements);

Table FillTable(const std::vector<Filled>& fills);
std::string FillsAsJson(const std::vector<Filled>& fills);
// A page that fetches nothing. `source` says what was offered.
std::string FillsAsHtml(const std::vector<Filled>& fills, const std::string& source);

}  // namespace berth::simulate
