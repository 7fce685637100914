#include "agent/tuning/latency.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "base/text.h"

namespace berth::agent {
namespace {

constexpr int64_t kHistogramWidthUs = 1000;

std::vector<int64_t> NumbersIn(std::string_view text) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : WordsIn(text)) {
    if (const std::optional<int64_t> number = ParseWholeNumber(word)) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

Result<Latencies> MeasureLatency(const System& system, const std::string& tool, const CpuSet& cpus, int spare_cpu,
                                 Duration span) {
  const std::optional<std::string> program = system.FindProgram(tool);
  if (!program) return Fail(tool + " is not installed; it is in the package rt-tests or realtime-tests");
  const std::string seconds = std::to_string(std::chrono::ceil<std::chrono::seconds>(span).count());
  // Both use only the CPUs that they start with, and a tuned node starts nothing on the isolated ones.
  Words words = {"taskset", "-c", (cpus | CpuSet{spare_cpu}).ToList(), *program, "--quiet", "--duration=" + seconds};
  const Words own = tool == "oslat"
                        ? Words{"--cpu-list=" + cpus.ToList(), fmt::format("--cpu-main-thread={}", spare_cpu),
                                "--rtprio=1", fmt::format("--bucket-size={}", kHistogramWidthUs)}
                        : Words{"--affinity=" + cpus.ToList(),
                                fmt::format("--threads={}", cpus.size()),
                                fmt::format("--mainaffinity={}", spare_cpu),
                                "--priority=95",
                                "--mlockall",
                                "--interval=1000",
                                fmt::format("--histogram={}", kHistogramWidthUs)};
  words.insert(words.end(), own.begin(), own.end());
  const Result<std::string> printed = system.Run(words, span + std::chrono::minutes(2));
  if (!printed) return std::unexpected(printed.error());
  return ParseLatencies(*printed);
}

Result<Latencies> ParseLatencies(std::string_view printed) {
  Latencies latencies;
  const auto count = [&](int64_t latency, auto first, auto last) {
    if (const int64_t sum = std::accumulate(first, last, int64_t{0}); sum > 0) latencies.samples[latency] += sum;
  };
  bool has_maximum = false;
  for (std::string_view line : SplitAt(printed, '\n')) {
    line = Trimmed(line);
    const std::vector<int64_t> numbers = NumbersIn(line);
    if (numbers.empty()) continue;
    if (line.starts_with("# Max Latencies:") || line.starts_with("Maximum:")) {
      latencies.most = std::ranges::max(numbers);
      has_maximum = true;
    } else if (line.starts_with("# Histogram Overflows:")) {
      count(kHistogramWidthUs, numbers.begin(), numbers.end());
    } else if (ParseWholeNumber(WordsIn(line).front())) {
      count(numbers.front(), numbers.begin() + 1, numbers.end());
    }
  }
  if (!has_maximum || latencies.samples.empty()) return Fail("the latency test printed no histogram");
  return latencies;
}

std::string DrawHistogram(const Latencies& latencies, int64_t limit) {
  // Rows double in width, and one ends at the limit.
  std::map<int64_t, int64_t> rows = {{limit, 0}};
  for (const auto& [latency, count] : latencies.samples) {
    auto top = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(latency)));
    if (latency <= limit) top = std::min(top, limit);
    rows[latency >= kHistogramWidthUs ? std::max(latencies.most, latency) : top] += count;
  }
  std::string text;
  for (const auto& [top, count] : rows) {
    const std::string bar(std::bit_width(static_cast<uint64_t>(count)), '#');
    text += fmt::format("  up to {:>6} us {:>12}{}{}\n", top, count, bar.empty() ? "" : "  ", bar);
    if (top == limit) text += fmt::format("  {:-^40}\n", fmt::format(" limit {} us ", limit));
  }
  return text;
}

}  // namespace berth::agent
