#include "scheduler/web/explainer.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"

namespace berth::web {
namespace {

constexpr Duration kKeptFor = std::chrono::seconds(5);
constexpr Duration kLongestRun = std::chrono::minutes(2);
constexpr int kLowestPriority = 19;

const char* StepBack() {
  setpriority(PRIO_PROCESS, 0, kLowestPriority);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return nullptr;
}

std::string TextIn(const Descriptor& file) {
  lseek(file.get(), 0, SEEK_SET);
  return file.ReadAll();
}

}  // namespace

std::optional<Explainer::Answer> Explainer::Ask(const std::string& ns, const std::string& target, Instant now) {
  const std::lock_guard lock(mutex_);
  std::erase_if(answers_, [&](const auto& entry) { return entry.second.expires < now; });
  if (run_) Collect(now);
  if (const Kept* kept = Find(answers_, ns + "/" + target)) return kept->answer;
  if (run_) return std::nullopt;
  const Result<> begun = Begin(ns, target, now);
  if (begun) return std::nullopt;
  return Answer{.at = now, .text = "cannot run berth why: " + begun.error().message, .failed = true};
}

Result<> Explainer::Begin(const std::string& ns, const std::string& target, Instant now) {
  Descriptor output(memfd_create("output", MFD_CLOEXEC));
  Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  if (!output || !errors) return SystemFailure("memfd_create");
  std::vector<std::string> words = command_;
  words.insert(words.end(), {"--namespace=" + ns, target});
  Result<Process> process =
      Process::Start({.words = std::move(words), .output = output.get(), .errors = errors.get(), .prepare = StepBack});
  if (!process) return std::unexpected(process.error());
  run_.emplace(ns + "/" + target, now, std::move(output), std::move(errors), *std::move(process));
  return {};
}

void Explainer::Collect(Instant now) {
  const bool ended = run_->process.HasEnded();
  const bool late = now - run_->began > kLongestRun;
  if (!ended && !late) return;
  Answer answer{.at = run_->began, .failed = !ended || !run_->process.succeeded()};
  answer.text = Trimmed(TextIn(answer.failed ? run_->errors : run_->output));
  if (!ended) answer.text = "berth why did not finish in two minutes";
  if (answer.text.empty()) answer.text = "berth why " + run_->process.Ending();
  // One that ended long ago, with nobody waiting, is out of date.
  if (!ended || !late) answers_[run_->key] = {.answer = std::move(answer), .expires = now + kKeptFor};
  run_.reset();
}

}  // namespace berth::web
