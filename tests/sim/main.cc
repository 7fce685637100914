// live_sim: the live loop under faults, a seed at a time.

#include <fmt/format.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <vector>

#include "base/text.h"
#include "sim/run.h"

namespace berth::sim {
namespace {

constexpr std::string_view kUsage = R"(usage: live_sim [FIRST COUNT]          run those seeds
       live_sim trace SEED [SABOTAGE]  run one, and print all that happens
       live_sim check                  show that runs repeat, and that every sabotage is found
)";

constexpr int kCpuSecondsPerSeed = 20;
constexpr uint64_t kUsualSeeds = 500;
constexpr uint64_t kSeedsPerSabotage = 500;
constexpr uint64_t kSeedsToRepeat = 20;

// What is printed if the process dies within a run.
std::string trace_so_far;
std::string last_words;

void SayLastWords(int signal) {
  for (const std::string* text : {&trace_so_far, &last_words}) {
    if (write(STDOUT_FILENO, text->data(), text->size()) < 0) break;
  }
  (void)std::raise(signal);
}

void CatchDeaths() {
  struct sigaction action{};
  action.sa_handler = SayLastWords;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGABRT, SIGSEGV, SIGVTALRM}) sigaction(signal, &action, nullptr);
}

Verdict RunGuarded(uint64_t seed, const RunOptions& options, Tally& tally) {
  last_words = fmt::format("seed {}: the process crashed, or never stopped\n", seed);
  const itimerval limit{.it_value = {.tv_sec = kCpuSecondsPerSeed}};
  setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  return RunSeed(seed, options, tally);
}

void Report(uint64_t seed, const Violation& violation) {
  fmt::print("seed {}: not true that {}: {}\n", seed, violation.invariant, violation.detail);
}

bool RunRange(uint64_t first, uint64_t count) {
  Tally tally;
  int failures = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    if (const Verdict verdict = RunGuarded(seed, {}, tally)) {
      Report(seed, *verdict);
      ++failures;
    }
  }
  for (const auto& [what, times] : tally) fmt::print("{:>10}  {}\n", times, what);
  fmt::print("{} seeds from {}: {} failed{}\n", count, first, failures,
             failures > 0 ? "; replay one with ./dev test sim trace SEED" : "");
  return failures == 0;
}

bool Trace(uint64_t seed, const Sabotage* sabotage) {
  Tally tally;
  const Verdict verdict = RunGuarded(seed, {.sabotage = sabotage, .trace = &trace_so_far}, tally);
  fmt::print("{}", trace_so_far);
  if (verdict) Report(seed, *verdict);
  return !verdict;
}

bool RunsRepeat() {
  Tally tally;
  for (uint64_t seed = 0; seed < kSeedsToRepeat; ++seed) {
    std::string first;
    std::string second;
    for (std::string* trace : {&first, &second}) RunGuarded(seed, {.trace = trace}, tally);
    if (first == second) continue;
    fmt::print("seed {} ran in two ways\n", seed);
    return false;
  }
  return true;
}

bool IsFound(const Sabotage& sabotage) {
  Tally tally;
  for (uint64_t seed = 0; seed < kSeedsPerSabotage; ++seed) {
    const Verdict verdict = RunGuarded(seed, {.sabotage = &sabotage}, tally);
    if (!verdict || verdict->invariant != sabotage.breaks || RunGuarded(seed, {}, tally)) continue;
    fmt::print("{}: ", sabotage.name);
    Report(seed, *verdict);
    return true;
  }
  fmt::print("{}: NOT FOUND in {} seeds\n", sabotage.name, kSeedsPerSabotage);
  return false;
}

// Nothing if the arguments make no sense.
std::optional<bool> Obey(const std::vector<std::string_view>& words) {
  if (words.empty()) return RunRange(0, kUsualSeeds);
  if (words.size() == 1 && words[0] == "check") {
    return std::ranges::count_if(Sabotages(), std::not_fn(IsFound)) == 0 && RunsRepeat();
  }
  const std::optional<int64_t> second = words.size() > 1 ? ParseWholeNumber(words[1]) : std::nullopt;
  if (!second) return std::nullopt;
  if (const auto first = ParseWholeNumber(words[0]); first && words.size() == 2) return RunRange(*first, *second);
  if (words[0] != "trace") return std::nullopt;
  if (words.size() == 2) return Trace(*second, nullptr);
  const auto sabotage = std::ranges::find(Sabotages(), words[2], &Sabotage::name);
  if (words.size() > 3 || sabotage == Sabotages().end()) return std::nullopt;
  return Trace(*second, &*sabotage);
}

}  // namespace
}  // namespace berth::sim

int main(int argc, char** argv) {
  (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);
  berth::sim::DivertLog();
  berth::sim::CatchDeaths();
  const std::optional<bool> passed = berth::sim::Obey({argv + 1, argv + argc});
  if (!passed) fmt::print("{}", berth::sim::kUsage);
  return passed ? static_cast<int>(!*passed) : 2;
}
