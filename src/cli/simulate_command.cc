#include "cli/commands.h"
#include "cli/simulate_options.h"

namespace berth::cli {

void AddSimulate(cmdline::Command berth) {
  cmdline::Command command = berth.Add("simulate", "Replay a trace on a virtual clock; needs no cluster");
  SimulateOptions& options = command.Runs(RunFill);
  command.Option("--nodes", options.nodes, "The nodes of an openb trace").Takes("CSV").Required();
  command.Option("--pods", options.pods, "The pods of an openb trace").Takes("CSV").Required();
  command.Switch("--fill", options.fill, "Offer the pods one at a time; none leaves");
  command.Option("--placements", options.placements, "Write each pod's node and GPUs").Takes("OUT.csv");
  command.Option("--config", options.config, "The scheduler's configuration file").Takes("FILE");
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
}

}  // namespace berth::cli
