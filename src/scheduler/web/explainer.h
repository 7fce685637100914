#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "base/process.h"
#include "base/string_map.h"
#include "base/time.h"

namespace berth::web {

// Runs `berth why` for the page. That command lists the cluster and tries changes on an engine, so it gets a process of
// its own at the lowest priority, and only one runs at a time. Any thread may use this, and no call waits for a run.
class Explainer {
 public:
  struct Answer {
    // When the run began.
    Instant at;
    // Its output, or else why it failed.
    std::string text;
    bool failed = false;
  };

  // `command` lacks only the namespace and the target.
  explicit Explainer(std::vector<std::string> command) : command_(std::move(command)) {}

  // `target` is "job/NAME" or "pod/NAME". Nothing means that the caller is to ask again soon.
  std::optional<Answer> Ask(const std::string& ns, const std::string& target, Instant now);

 private:
  struct Run {
    std::string key;
    Instant began;
    Descriptor output;
    Descriptor errors;
    Process process;
  };
  struct Kept {
    Answer answer;
    Instant expires;
  };

  Result<> Begin(const std::string& ns, const std::string& target, Instant now);
  void Collect(Instant now);

  std::vector<std::string> command_;
  std::mutex mutex_;
  std::optional<Run> run_;
  StringMap<Kept> answers_;
};

}  // namespace berth::web
