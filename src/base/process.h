#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/result.h"

namespace berth {

// How to start a program. It gets no shell, and no open file but these three.
struct Launch {
  // The first is the program: a path, or a name to look for on this process's PATH.
  std::vector<std::string> words;
  // All of it, as NAME=VALUE. If absent, this process's.
  std::optional<std::vector<std::string>> environment;
  // Descriptors. A negative one stands for /dev/null.
  int input = -1;
  int output = -1;
  int errors = -1;
  // It leads a session and a process group of its own, and that whole group is killed with it.
  bool own_session = false;
  // It is nobody's child here, and goes on when the Process and this process have ended.
  bool detached = false;
  // Runs here, once it has an id and before it does anything. If this fails or the caller dies, it never runs.
  std::function<Result<>(pid_t)> record;
  // Runs in the child, so it may make nothing but system calls. Returns null, or what has failed with errno.
  std::function<const char*()> prepare;
};

// A running program, which is killed when this object is destroyed.
class Process {
 public:
  // Returns once the program has been executed. The error is the cause alone.
  static Result<Process> Start(Launch launch);
  Process(Process&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), own_session_(other.own_session_), status_(other.status_) {}
  Process& operator=(Process&&) = delete;
  ~Process();

  // Does not wait.
  bool HasEnded();
  // These two are for when it has. The second is such as "exited with status 3".
  [[nodiscard]] bool succeeded() const { return status_ == 0; }
  [[nodiscard]] std::string Ending() const;

 private:
  Process(pid_t pid, bool own_session) : pid_(pid), own_session_(own_session) {}

  // Zero once it has been waited for.
  pid_t pid_;
  bool own_session_;
  int status_ = 0;
};

}  // namespace berth
