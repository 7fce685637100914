#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/usage/record.h"
#include "tools/cmdline/kube_flags.h"

namespace berth::cli {

// What `berth usage` and `berth history` share: whose records, for which period, and in which format.
struct UsageInput {
  struct Period {
    // Both are included.
    Instant since;
    Instant until;
    Instant now;
  };

  cmdline::KubeFlags kube;
  bool all_namespaces = false;
  std::string since;
  std::string until;
  std::string output = "text";
  // Of a period without --since. Nothing for all that is kept.
  std::optional<Duration> default_length;

  void AddTo(cmdline::Command command);
  [[nodiscard]] Result<Period> ReadPeriod() const;
  // Prints the warnings.
  [[nodiscard]] Result<usage::Records> Load() const;
};

// The first row is the heading. In CSV, a cell that a spreadsheet would take for a formula begins with an apostrophe.
using Rows = std::vector<std::vector<std::string>>;
std::string AsCsv(const Rows& rows);
std::string AsTable(const Rows& rows);

}  // namespace berth::cli
