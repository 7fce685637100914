#pragma once

#include "cmdline/command.h"

namespace berth::cli {

void AddTuneCheck(cmdline::Command tune);

}  // namespace berth::cli
