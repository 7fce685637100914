#include "tools/cli/simulate_output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/simulate/files.h"

namespace berth::cli {

ProgressBar::ProgressBar(const std::string& label)
    : label_(cmdline::Printable(label)), visible_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (visible_) (void)std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::Show(double done) {
  constexpr size_t kWidth = 40;
  const auto percent = static_cast<size_t>(100 * done);
  if (!visible_ || percent == percent_shown_) return;
  percent_shown_ = percent;
  const std::string bar(percent * kWidth / 100, '#');
  (void)std::fputs(fmt::format("\r[{:.<{}}] {:3}% {:.30}", bar, kWidth, percent, label_).c_str(), stderr);
}

std::string TableAsText(const simulate::Table& table) {
  cmdline::Table text(table.heading);
  for (const simulate::Table::Row& row : table.rows)
    text.Add(std::vector<cmdline::Table::Cell>(row.begin(), row.end()));
  return text.Text();
}

std::vector<std::string> TraceFiles(const SimulateOptions& options) {
  std::vector<std::string> paths = options.files;
  paths.insert(paths.end(), {options.jobs, options.quotas, options.pods, options.nodes, options.faults});
  std::erase(paths, "");
  return paths;
}

std::string DescribeSource(const SimulateOptions& options) {
  std::vector<std::string> parts;
  for (const std::filesystem::path path : TraceFiles(options))
    parts.push_back(path.has_filename() ? path.filename() : path);
  if (options.speedup != 1) parts.push_back(fmt::format("arriving {:g} times as fast", options.speedup));
  return fmt::to_string(fmt::join(parts, ", "));
}

int WriteOutputs(const std::vector<OutputFile>& files, const std::string& figures) {
  int status = cmdline::kExitSuccess;
  const auto write = [&](const std::string& path, const std::string& text) {
    if (const Result<> written = simulate::WriteFile(path, text); !written)
      status = cmdline::ReportFailure(written.error());
  };
  for (const auto& [path, text] : files) {
    if (!path.empty()) write(path, text);
  }
  if (std::ranges::count(files, "-", &OutputFile::path) == 0) write("-", figures);
  return status;
}

}  // namespace berth::cli
