#include "tools/sandbox/system.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>

namespace berth::sandbox {
namespace {

constexpr mode_t kOwnerOnly = S_IRUSR | S_IWUSR;

std::string LastLineOf(const std::filesystem::path& log) {
  std::ifstream file(log);
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

Descriptor OpenLog(const std::filesystem::path& log) {
  return Descriptor(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, kOwnerOnly));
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
  const Descriptor output = OpenLog(log);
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
  const Descriptor log = OpenLog(command.log);
  if (!log) return SystemFailure("cannot write " + command.log.string());
  const auto prepare = [&command, parent = getpid()]() -> const char* {
    // The parent may have died before the request was made.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) return "cannot tie it to its parent";
    return chdir(command.working_folder.c_str()) == 0 ? nullptr : "cannot enter its folder";
  };
  Result<Process> process =
      Process::Start({.words = command.words, .output = log.get(), .errors = log.get(), .prepare = prepare});
  if (!process) return Fail(fmt::format("cannot start {}: {}", command.words.front(), process.error().message));
  return Child(*std::move(process), command.log);
}

std::optional<std::string> Child::Ending() {
  if (!process_.HasEnded()) return std::nullopt;
  const std::string last = LastLineOf(log_);
  return fmt::format("{} {}{}{}", log_.stem().string(), process_.Ending(), last.empty() ? "" : " after saying: ", last);
}

}  // namespace berth::sandbox
