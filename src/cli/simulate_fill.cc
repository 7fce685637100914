#include <string>
#include <vector>

#include "cli/simulate_options.h"
#include "cmdline/report.h"
#include "scheduler/config.h"
#include "simulate/files.h"
#include "simulate/fill.h"

namespace berth::cli {

int RunFill(const SimulateOptions& options) {
  const Result<core::Policy> policy =
      options.config.empty() ? core::Policy() : scheduler::LoadPolicy(options.config, {});
  if (!policy) return cmdline::ReportFailure(policy.error());
  const auto nodes = simulate::ReadOpenbNodes(options.nodes);
  if (!nodes) return cmdline::ReportFailure(nodes.error());
  const auto pods = simulate::ReadOpenbPods(options.pods);
  if (!pods) return cmdline::ReportFailure(pods.error());

  const std::vector<simulate::FillPlacement> placements = simulate::Fill(*nodes, *pods, *policy);
  if (options.placements.empty()) return 0;
  const Result<> written = simulate::WriteFile(options.placements, simulate::PlacementsCsv(*pods, placements));
  return written ? 0 : cmdline::ReportFailure(written.error());
}

}  // namespace berth::cli
