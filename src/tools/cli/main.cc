#include "tools/cli/commands.h"

namespace berth::cli {
namespace {

void AddCommands(cmdline::Command berth) {
  AddScheduler(berth);
  AddJobs(berth);
  AddSubmit(berth);
  AddSteering(berth);
  AddWhy(berth);
  AddQueues(berth);
  AddUsage(berth);
  AddHistory(berth);
  AddTop(berth);
  AddDevice(berth);
  AddPlan(berth);
  AddDump(berth);
  AddSimulate(berth);
  AddSandbox(berth);
  AddDoctor(berth);
  AddTune(berth);
  AddImport(berth);
  AddExport(berth);
}

}  // namespace
}  // namespace berth::cli

int main(int argc, char** argv) {
  return berth::cmdline::Main(
      {.name = "berth",
       .summary = "berth gives GPUs and other devices to the teams that share a Kubernetes cluster.",
       .declare = berth::cli::AddCommands},
      argc, argv);
}
