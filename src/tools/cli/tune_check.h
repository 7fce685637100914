#pragma once

#include "tools/cmdline/command.h"

namespace berth::cli {

void AddTuneCheck(cmdline::Command tune);

}  // namespace berth::cli
