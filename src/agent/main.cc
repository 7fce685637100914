#include "agent/commands.h"

namespace berth::agent {
namespace {

void AddCommands(cmdline::Command agent) {
  AddRun(agent);
  AddDiscover(agent);
  AddSelftest(agent);
  AddProbe(agent);
  AddTune(agent);
}

}  // namespace
}  // namespace berth::agent

int main(int argc, char** argv) {
  return berth::cmdline::Main({.name = "berth-agent",
                               .summary = "berth-agent makes a node's GPUs usable by pods, and watches over them.",
                               .declare = berth::agent::AddCommands},
                              argc, argv);
}
