#include "agent/node/commands.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/descriptor.h"
#include "base/process.h"
#include "base/text.h"

namespace berth::agent {
namespace {

constexpr std::string_view kHostProgramFolders = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Result<Process> StartOnHost(const Host& host, Words words, Words environment, int output) {
  if (std::ranges::none_of(environment, [](const std::string& each) { return each.starts_with("PATH="); }))
    environment.push_back(fmt::format("PATH={}", kHostProgramFolders));
  environment.insert(environment.end(), {"LC_ALL=C", "SYSTEMD_IGNORE_CHROOT=1"});
  const bool own_root = host.root == "/";
  const auto enter = [&]() -> const char* {
    const bool entered = (own_root || chroot(host.root.c_str()) == 0) && chdir("/") == 0;
    return entered ? nullptr : "cannot enter the host's root, which takes CAP_SYS_CHROOT";
  };
  return Process::Start({.words = std::move(words),
                         .environment = std::move(environment),
                         .output = output,
                         .errors = output,
                         .own_session = true,
                         .prepare = enter});
}

// What it prints until it ends. Nothing if it has not ended within `limit`.
std::optional<std::string> AwaitOutput(Process& process, int input, Duration limit) {
  constexpr size_t kMostKept = size_t{16} << 20U;
  constexpr int kPollMilliseconds = 10;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::array<char, 4096> buffer{};
  std::string printed;
  // A daemon that the child starts may keep the pipe open, so its end is not waited for.
  for (bool ended = false, open = true; std::chrono::steady_clock::now() < deadline;) {
    pollfd wanted{.fd = open ? input : -1, .events = POLLIN};
    if (poll(&wanted, 1, ended ? 0 : kPollMilliseconds) > 0) {
      const ssize_t count = read(input, buffer.data(), buffer.size());
      open = count != 0;
      if (count > 0 && printed.size() < kMostKept) printed.append(buffer.data(), count);
    } else if (ended) {
      return printed;
    } else {
      ended = process.HasEnded();
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> FindHostProgram(const Host& host, const std::string& name) {
  if (name.contains('/')) return host.Has(name) ? std::optional(name) : std::nullopt;
  for (const std::string_view folder : SplitAt(kHostProgramFolders, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); host.Has(path)) return path;
  }
  return std::nullopt;
}

Result<std::string> RunOnHost(const Host& host, Words words, Duration limit, const Words& environment) {
  const std::optional<std::string> program = FindHostProgram(host, words.front());
  if (!program) return Fail(fmt::format("{} is not installed", words.front()));
  words.front() = *program;
  const auto failed = [&](std::string_view why) { return Fail(fmt::format("`{}` {}", fmt::join(words, " "), why)); };
  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) return failed("could not be started");
  const Descriptor reader(pipe[0]);
  Descriptor writer(pipe[1]);
  Result<Process> process = StartOnHost(host, words, environment, writer.get());
  writer.Close();
  if (!process) return failed("could not be started: " + process.error().message);
  const std::optional<std::string> printed = AwaitOutput(*process, reader.get(), limit);
  if (!printed) return failed("did not end within " + FormatDuration(limit));
  if (process->succeeded()) return *printed;
  const std::string_view text = Trimmed(*printed);
  return failed(fmt::format("{}: {}", process->Ending(), text.substr(text.rfind('\n') + 1).substr(0, 300)));
}

Result<> RebootHost(const Host& host) {
  const Result<std::string> asked = RunOnHost(
      host, host.Has("/run/systemd/system") ? Words{"systemctl", "reboot"} : Words{"reboot"}, std::chrono::minutes(5));
  if (!asked) return std::unexpected(asked.error());
  return {};
}

Result<> JoinHostNamespaces(const Host& host) {
  for (const char* name : {"net", "ipc"}) {
    // Not through Host::At, since this link leads to no path.
    const std::filesystem::path link = host.root / "proc/1/ns" / name;
    if (std::error_code ignored; host.root == "/" || !std::filesystem::is_symlink(link, ignored)) continue;
    const int space = open(link.c_str(), O_RDONLY | O_CLOEXEC);
    const bool joined = space >= 0 && setns(space, 0) == 0;
    if (space >= 0) close(space);
    if (!joined) return Fail("cannot enter the host's network and IPC, which takes a privileged container");
  }
  return {};
}

}  // namespace berth::agent
