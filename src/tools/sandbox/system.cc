#include "tools/sandbox/system.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace berth::sandbox {
namespace {

constexpr mode_t kOwnerOnly = S_IRUSR | S_IWUSR;
// As a shell reports a program that it could not run.
constexpr int kCannotExecute = 127;

std::string LastLineOf(const std::filesystem::path& log) {
  std::ifstream file(log);
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

[[noreturn]] void Execute(const Command& command, pid_t parent) {
  // The parent may have died before the request was made.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) std::_Exit(kCannotExecute);
  std::vector<std::string> words = command.words;
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  if (RedirectOutput(command.log) && chdir(command.working_folder.c_str()) == 0) execv(argv[0], argv.data());
  std::perror(argv[0]);
  std::_Exit(kCannotExecute);
}

}  // namespace

Result<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemFailure("cannot make a pipe");
  return Pipe{.reader = Descriptor(ends[0]), .writer = Descriptor(ends[1])};
}

Result<> WritePrivateFile(const std::filesystem::path& path, std::string_view text) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, kOwnerOnly));
  if (!file || !file.Write(text)) return SystemFailure("cannot write " + path.string());
  return {};
}

std::filesystem::path UserFolder(const char* variable, std::string_view in_home) {
  if (const char* given = std::getenv(variable); given != nullptr && *given != '\0') return given;
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
    return std::filesystem::path(home) / in_home;
  }
  return {};
}

Result<> RedirectOutput(const std::filesystem::path& log) {
  const Descriptor input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, kOwnerOnly));
  if (!input || !output || dup2(input.get(), STDIN_FILENO) < 0 || dup2(output.get(), STDOUT_FILENO) < 0 ||
      dup2(output.get(), STDERR_FILENO) < 0) {
    return SystemFailure("cannot write " + log.string());
  }
  return {};
}

void CloseInheritedFilesExcept(int kept) {
  close_range(STDERR_FILENO + 1, static_cast<unsigned>(kept) - 1, 0);
  close_range(static_cast<unsigned>(kept) + 1, ~0U, 0);
}

Result<Child> Child::Start(const Command& command) {
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return SystemFailure("cannot start " + command.words.front());
  if (pid == 0) Execute(command, parent);
  return Child(pid, command.log);
}

Child::Child(Child&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)), status_(other.status_), log_(std::move(other.log_)) {}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> Child::Ending() {
  if (pid_ != 0 && waitpid(pid_, &status_, WNOHANG) == 0) return std::nullopt;
  pid_ = 0;
  const std::string how = WIFSIGNALED(status_) ? fmt::format("was ended by signal {}", WTERMSIG(status_))
                                               : fmt::format("exited with status {}", WEXITSTATUS(status_));
  const std::string last = LastLineOf(log_);
  return fmt::format("{} {}{}{}", log_.stem().string(), how, last.empty() ? "" : " after saying: ", last);
}

}  // namespace berth::sandbox
