#include "cli/simulate_options.h"
#include "cmdline/report.h"

namespace berth::cli {

int RunFill(const SimulateOptions& /*options*/) { return cmdline::ReportFailure({"--fill is not available yet"}); }

}  // namespace berth::cli
