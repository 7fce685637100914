#pragma once

#include "tools/cmdline/command.h"

namespace berth::agent {

void AddRun(cmdline::Command agent);
void AddDiscover(cmdline::Command agent);
void AddSelftest(cmdline::Command agent);
void AddProbe(cmdline::Command agent);
void AddTune(cmdline::Command agent);

}  // namespace berth::agent
