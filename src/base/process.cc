#include "base/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "base/descriptor.h"

namespace berth {
namespace {

// What the child tells its parent: first its id, and then nothing unless it fails.
struct ChildReport {
  pid_t pid = 0;
  int error = 0;
  // A constant, which is at the same address in both.
  const char* failure = nullptr;
};

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

bool Tell(int socket, const ChildReport& report) {
  return send(socket, &report, sizeof report, MSG_NOSIGNAL) == sizeof report;
}

bool Hear(int socket, ChildReport& report) {
  ssize_t count = 0;
  do {
    count = read(socket, &report, sizeof report);
  } while (count < 0 && errno == EINTR);
  return count == sizeof report;
}

void Reap(pid_t pid) {
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

bool Redirect(int from, int to) {
  return from == to || dup2(from < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : from, to) == to;
}

// The parent may have threads, so this makes nothing but system calls.
[[noreturn]] void BecomeProgram(const Launch& launch, char* const* argv, char* const* envp, int parent) {
  if (launch.detached && fork() != 0) std::_Exit(EXIT_SUCCESS);
  if (launch.own_session) setsid();
  ChildReport report{.pid = getpid()};
  if (!Tell(parent, report) || !Hear(parent, report)) std::_Exit(EXIT_FAILURE);
  if (!Redirect(launch.input, STDIN_FILENO) || !Redirect(launch.output, STDOUT_FILENO) ||
      !Redirect(launch.errors, STDERR_FILENO)) {
    report.failure = "cannot redirect its output";
  } else if (launch.prepare) {
    report.failure = launch.prepare();
  }
  if (report.failure == nullptr) {
    close_range(STDERR_FILENO + 1, static_cast<unsigned>(parent) - 1, 0);
    close_range(static_cast<unsigned>(parent) + 1, ~0U, 0);
    (void)std::signal(SIGPIPE, SIG_DFL);
    execvpe(argv[0], argv, envp);
  }
  report.error = errno;
  Tell(parent, report);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

Result<Process> Process::Start(Launch launch) {
  const std::vector<char*> argv = PointersTo(launch.words);
  const std::vector<char*> envp = launch.environment ? PointersTo(*launch.environment) : std::vector<char*>();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return SystemFailure("socketpair");
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return SystemFailure("fork");
  if (pid == 0) {
    ours.Close();
    BecomeProgram(launch, argv.data(), launch.environment ? envp.data() : environ, theirs.get());
  }
  theirs.Close();
  if (launch.detached) Reap(pid);
  Process process(launch.detached ? 0 : pid, launch.own_session);

  ChildReport report;
  if (!Hear(ours.get(), report)) return Fail("it ended before it could start");
  if (Result<> recorded = launch.record ? launch.record(report.pid) : Result<>(); !recorded) {
    return std::unexpected(recorded.error());
  }
  if (!Tell(ours.get(), report) || !Hear(ours.get(), report)) return process;
  const std::string cause = std::generic_category().message(report.error);
  return Fail(report.failure == nullptr ? cause : fmt::format("{}: {}", report.failure, cause));
}

Process::~Process() {
  if (pid_ == 0) return;
  kill(own_session_ ? -pid_ : pid_, SIGKILL);
  Reap(pid_);
}

bool Process::HasEnded() {
  if (pid_ != 0 && waitpid(pid_, &status_, WNOHANG) != 0) pid_ = 0;
  return pid_ == 0;
}

std::string Process::Ending() const {
  return WIFSIGNALED(status_) ? fmt::format("was ended by signal {}", WTERMSIG(status_))
                              : fmt::format("exited with status {}", WEXITSTATUS(status_));
}

}  // namespace berth
