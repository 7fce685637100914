#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// What all commands share. A command is an options struct and `int RunX(const XOptions&)` in X_command.h, which returns
// the exit status. Its flags are declared in main.cc, the one file that includes CLI11.
namespace berth::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
// The command line itself is wrong.
inline constexpr int kExitUsage = 2;

// `text` with its control characters escaped, so that nothing in a manifest can steer a terminal.
std::string Printable(std::string_view text);

// One line each on standard error. ReportFailure returns kExitFailure.
void ReportWarning(std::string_view text);
int ReportFailure(const Error& error);

}  // namespace berth::cli
