#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// How commands end, and tell people what went wrong.
namespace berth::cmdline {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
// The command line itself is wrong.
inline constexpr int kExitUsage = 2;

// `text` with its control characters escaped, so that nothing in a manifest can steer a terminal.
std::string Printable(std::string_view text);

// One line each on standard error. ReportFailure returns kExitFailure.
void ReportWarning(std::string_view text);
int ReportFailure(const Error& error);

}  // namespace berth::cmdline
