#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/simulate_options.h"
#include "tools/simulate/report/table.h"

namespace berth::cli {

// Drawn on standard error if that is a terminal, and wiped at the end.
class ProgressBar {
 public:
  explicit ProgressBar(const std::string& label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // From 0 to 1.
  void Show(double done);

 private:
  std::string label_;
  bool visible_;
  size_t percent_shown_ = SIZE_MAX;
};

std::string TableAsText(const simulate::Table& table);

// The paths of the trace's files.
std::vector<std::string> TraceFiles(const SimulateOptions& options);
// What was simulated, on one line.
std::string DescribeSource(const SimulateOptions& options);

struct OutputFile {
  std::string path;
  std::string text;
};

// Writes each file that has a path, then prints `figures` unless a file went to standard output. One that fails does
// not stop the others. Returns the exit status.
int WriteOutputs(const std::vector<OutputFile>& files, const std::string& figures);

}  // namespace berth::cli
