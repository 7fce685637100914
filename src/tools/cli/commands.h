#pragma once

#include "tools/cmdline/command.h"

// Each command, with its flags, is in the file of its name.
namespace berth::cli {

void AddScheduler(cmdline::Command berth);
void AddJobs(cmdline::Command berth);
void AddSubmit(cmdline::Command berth);
// hold, release, cancel and move, in steer_commands.cc.
void AddSteering(cmdline::Command berth);
void AddWhy(cmdline::Command berth);
void AddQueues(cmdline::Command berth);
void AddUsage(cmdline::Command berth);
void AddHistory(cmdline::Command berth);
void AddTop(cmdline::Command berth);
void AddDevice(cmdline::Command berth);
void AddPlan(cmdline::Command berth);
void AddDump(cmdline::Command berth);
void AddSimulate(cmdline::Command berth);
void AddSandbox(cmdline::Command berth);
void AddDoctor(cmdline::Command berth);
void AddTune(cmdline::Command berth);
void AddImport(cmdline::Command berth);
void AddExport(cmdline::Command berth);

}  // namespace berth::cli
