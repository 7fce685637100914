#pragma once

#include <string>
#include <string_view>

#include "tools/cmdline/command.h"

namespace berth::cmdline {

// The hidden command that the shells' scripts call with the words typed so far. It prints one candidate a line.
inline constexpr std::string_view kCompleteCommand = "__complete";

// Adds `completion SHELL`.
void AddCompletion(Command top, const std::string& program);

}  // namespace berth::cmdline
