#include "agent/node/commands.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/text.h"

namespace berth::agent {
namespace {

constexpr std::string_view kHostProgramFolders = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// Starts the program in a process group of its own, printing to `output`. Returns its id, or -1.
pid_t StartOnHost(const Host& host, Words words, int output) {
  Words environment = {fmt::format("PATH={}", kHostProgramFolders), "LC_ALL=C", "SYSTEMD_IGNORE_CHROOT=1"};
  const std::vector<char*> argv = PointersTo(words);
  const std::vector<char*> envp = PointersTo(environment);
  const bool own_root = host.root == "/";
  const pid_t pid = fork();
  if (pid != 0) return pid;
  // The parent has threads, so only system calls are safe from here on.
  const bool ready = setpgid(0, 0) == 0 && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0) == 0 &&
                     dup2(output, 1) == 1 && dup2(output, 2) == 2 && (own_root || chroot(host.root.c_str()) == 0) &&
                     chdir("/") == 0;
  (void)std::signal(SIGPIPE, SIG_DFL);
  if (ready) execve(argv[0], argv.data(), envp.data());
  const std::string_view why =
      ready ? "cannot be executed" : "cannot enter the host's root, which takes CAP_SYS_CHROOT";
  _exit(write(output, why.data(), why.size()) < 0 ? 126 : 127);
}

// Appends what the child prints until it ends, and returns its status. Nothing if it was killed at `limit`.
std::optional<int> AwaitChild(pid_t pid, int input, Duration limit, std::string& printed) {
  constexpr size_t kMostKept = size_t{16} << 20U;
  constexpr int kPollMilliseconds = 10;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::array<char, 4096> buffer{};
  int status = 0;
  // A daemon that the child starts may keep the pipe open, so its end is not waited for.
  for (bool ended = false, open = true; std::chrono::steady_clock::now() < deadline;) {
    pollfd wanted{.fd = open ? input : -1, .events = POLLIN};
    if (poll(&wanted, 1, ended ? 0 : kPollMilliseconds) > 0) {
      const ssize_t count = read(input, buffer.data(), buffer.size());
      open = count != 0;
      if (count > 0 && printed.size() < kMostKept) printed.append(buffer.data(), count);
    } else if (ended) {
      return status;
    } else {
      ended = waitpid(pid, &status, WNOHANG) == pid;
    }
  }
  kill(-pid, SIGKILL);
  waitpid(pid, &status, 0);
  return std::nullopt;
}

}  // namespace

std::vector<char*> PointersTo(Words& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::optional<std::string> FindHostProgram(const Host& host, const std::string& name) {
  if (name.contains('/')) return host.Has(name) ? std::optional(name) : std::nullopt;
  for (const std::string_view folder : SplitAt(kHostProgramFolders, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); host.Has(path)) return path;
  }
  return std::nullopt;
}

Result<std::string> RunOnHost(const Host& host, Words words, Duration limit) {
  const std::optional<std::string> program = FindHostProgram(host, words.front());
  if (!program) return Fail(fmt::format("{} is not installed", words.front()));
  words.front() = *program;
  const auto failed = [&](std::string_view why) { return Fail(fmt::format("`{}` {}", fmt::join(words, " "), why)); };
  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) return failed("could not be started");
  const pid_t pid = StartOnHost(host, words, pipe[1]);
  close(pipe[1]);
  std::string printed;
  const std::optional<int> status = pid < 0 ? std::nullopt : AwaitChild(pid, pipe[0], limit, printed);
  close(pipe[0]);
  if (pid < 0) return failed("could not be started");
  if (!status) return failed("did not end within " + FormatDuration(limit));
  if (*status == 0) return printed;
  const std::string_view text = Trimmed(printed);
  return failed(fmt::format("ended with {} {}: {}", WIFEXITED(*status) ? "status" : "signal",
                            WIFEXITED(*status) ? WEXITSTATUS(*status) : WTERMSIG(*status),
                            text.substr(text.rfind('\n') + 1).substr(0, 300)));
}

}  // namespace berth::agent
