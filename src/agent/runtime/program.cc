#include "agent/runtime/program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "agent/node/commands.h"
#include "agent/runtime/files.h"
#include "agent/runtime/launch.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "k8s/runtime/waiting.h"

namespace berth::agent {
namespace {

constexpr Duration kProgramPatience = std::chrono::seconds(10);
constexpr Duration kDaemonGrace = std::chrono::seconds(5);
constexpr Duration kProcessPoll = std::chrono::milliseconds(20);
constexpr off_t kLongestLastWords = 300;

// The driver's own folder may also hold another system's C library, so its libraries get a folder of links.
Result<std::filesystem::path> LinkDriverLibraries(const Host& host, const DriverFiles& driver) {
  std::filesystem::path folder = std::filesystem::path(kRunFolder) / "driver-libraries";
  if (Result<> made = EnsureFolder(host, folder); !made) return std::unexpected(made.error());
  const std::filesystem::path here = host.At(folder);
  for (const Mount& mount : driver.mounts) {
    const std::filesystem::path link = here / std::filesystem::path(mount.path).filename();
    std::error_code error;
    if (!link.filename().native().contains(".so") || std::filesystem::read_symlink(link, error) == mount.host_path) {
      continue;
    }
    std::filesystem::remove(link, error);
    std::filesystem::create_symlink(mount.host_path, link, error);
    if (error) return Fail(fmt::format("cannot make {}: {}", link.native(), error.message()));
  }
  return folder;
}

// Tells a running process from every other that had or will have its number. Empty if there is none.
std::string IdentityOf(const Host& host, int64_t pid) {
  const Result<std::string> status = ReadWholeFile(fmt::format("/proc/{}/stat", pid));
  if (!status) return "";
  // Counted from the end of its name, which may hold spaces.
  constexpr size_t kStartTime = 19;
  const std::vector<std::string_view> fields = WordsIn(std::string_view(*status).substr(status->rfind(')') + 1));
  if (fields.size() <= kStartTime || fields.front() == "Z") return "";
  return fmt::format("{} {} {}", pid, fields[kStartTime], host.BootId());
}

}  // namespace

Result<Program> DriverProgram(const Host& host, const DriverFiles& driver, std::string_view name) {
  const std::optional<std::string> path = driver.Program(name);
  if (!path) return Fail(fmt::format("{} is not installed on this node", name));
  const std::filesystem::path folder = std::filesystem::path(*path).parent_path();
  Program program{.words = {*path}, .env = {fmt::format("PATH={}:/usr/sbin:/usr/bin:/sbin:/bin", folder.native())}};
  if (driver.root == "/") return program;
  const Result<std::filesystem::path> libraries = LinkDriverLibraries(host, driver);
  if (!libraries) return std::unexpected(libraries.error());
  program.env.push_back("LD_LIBRARY_PATH=" + libraries->string());
  return program;
}

Result<> RunSmi(const Host& host, const DriverFiles& driver, const std::vector<std::string>& arguments,
                Duration limit) {
  Result<Program> smi = DriverProgram(host, driver, "nvidia-smi");
  if (!smi) return std::unexpected(smi.error());
  smi->words.insert(smi->words.end(), arguments.begin(), arguments.end());
  const Result<std::string> run = RunOnHost(host, smi->words, limit, smi->env);
  if (!run) return std::unexpected(run.error());
  return {};
}

live::Task<Result<std::string>> RunProgram(kube::Loop& loop, const Host& host, const Program& program,
                                           std::string input) {
  const std::string& name = program.words.front();
  const Descriptor in(memfd_create("input", MFD_CLOEXEC));
  const Descriptor out(memfd_create("output", MFD_CLOEXEC));
  if (!in || !out || !in.Write(input) || lseek(in.get(), 0, SEEK_SET) < 0) co_return SystemFailure(name);
  Result<Process> child = StartProgram(host, program, {.input = in.get(), .output = out.get(), .errors = out.get()});
  if (!child) co_return std::unexpected(child.error());

  const Duration deadline = loop.Elapsed() + kProgramPatience;
  while (!child->HasEnded()) {
    if (loop.Elapsed() > deadline) co_return Fail(name + " did not answer in time");
    co_await live::Sleep(&loop, kProcessPoll);
  }
  lseek(out.get(), 0, SEEK_SET);
  const std::string output(Trimmed(out.ReadAll()));
  if (!child->succeeded()) co_return Fail(fmt::format("{} failed{}{}", name, output.empty() ? "" : ": ", output));
  co_return output;
}

std::string Daemon::LastWords() const {
  const Descriptor file(open(host_.At(output_).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return "";
  // This fails on a short file, which is then read whole.
  lseek(file.get(), -kLongestLastWords, SEEK_END);
  const std::string tail = file.ReadAll();
  const std::vector<std::string_view> lines = SplitAt(tail, '\n');
  return lines.empty() ? "" : fmt::format(" (it last said: {})", lines.back());
}

Result<> Daemon::Start(const Program& program) const {
  const Descriptor output(open(host_.At(output_).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!output) return SystemFailure("cannot start " + program.words.front());
  // It goes on only once it is on record, so that no crash leaves one that nobody knows of.
  const auto record = [this](pid_t pid) { return host_.Replace(identity_, IdentityOf(host_, pid)); };
  const Result<Process> daemon = StartProgram(
      host_, program,
      {.output = output.get(), .errors = output.get(), .own_session = true, .detached = true, .record = record});
  if (!daemon) return std::unexpected(daemon.error());
  return {};
}

void Daemon::Signal(int signal) const {
  if (const std::optional<pid_t> pid = Pid()) kill(*pid, signal);
}

live::Task<> Daemon::Stop(kube::Loop& loop) const {
  const std::optional<pid_t> pid = Pid();
  if (!pid) co_return;
  // It leads a group, with the processes that it has started.
  static constexpr std::array kSignals = {SIGTERM, SIGKILL};
  for (const int signal : kSignals) {
    kill(-*pid, signal);
    const Duration deadline = loop.Elapsed() + kDaemonGrace;
    while (running() && loop.Elapsed() < deadline) co_await live::Sleep(&loop, kProcessPoll);
  }
}

std::optional<pid_t> Daemon::Pid() const {
  const std::string recorded = host_.Read(identity_).value_or("");
  const std::optional<int64_t> pid = ParseWholeNumber(std::string_view(recorded).substr(0, recorded.find(' ')));
  if (!pid || *pid <= 1 || IdentityOf(host_, *pid) != recorded) return std::nullopt;
  return static_cast<pid_t>(*pid);
}

}  // namespace berth::agent
