#include "tools/sandbox/sandbox.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <functional>
#include <thread>

#include "base/text.h"
#include "tools/sandbox/control_plane.h"
#include "tools/sandbox/folder.h"
#include "tools/sandbox/supervisor.h"
#include "tools/sandbox/system.h"

namespace berth::sandbox {
namespace {

using std::chrono::seconds;

// What the supervisor writes to `Up` through a pipe. Anything else is an error message.
constexpr std::string_view kStarted = "started";
constexpr std::string_view kTaken = "taken";

bool SleepUntil(seconds limit, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

// Returns once the sandbox has ended. `report` is closed if it was ever ready.
Result<> Supervise(const Settings& settings, const Programs& programs, const Folder& folder, Descriptor& report) {
  if (auto prepared = folder.Prepare(); !prepared) return prepared;
  if (auto redirected = RedirectOutput(folder.log("supervisor")); !redirected) return redirected;
  Supervisor supervisor(settings, programs, folder);
  if (auto started = supervisor.Start(); !started) return started;
  // Nobody reads this if `up` was interrupted, and then nobody wants the sandbox.
  if (auto told = report.Write(kStarted); !told) return told;
  report.Close();
  supervisor.Run();
  return {};
}

[[noreturn]] void BecomeSupervisor(const Settings& settings, const Programs& programs, const Folder& folder,
                                   Descriptor report) {
  setsid();
  umask(S_IRWXG | S_IRWXO);
  (void)std::signal(SIGPIPE, SIG_IGN);
  CloseInheritedFilesExcept(report.get());

  const Result<std::optional<Descriptor>> lock = folder.TryLock();
  if (!lock || !*lock) {
    (void)report.Write(lock ? kTaken : lock.error().message);
    std::_Exit(EXIT_FAILURE);
  }
  Result<> outcome;
  try {
    outcome = Supervise(settings, programs, folder, report);
  } catch (const std::exception& error) {
    outcome = Fail(error.what());
  }
  if (!outcome) {
    (void)folder.Remove();
    (void)report.Write(outcome.error().message);
  }
  std::_Exit(outcome ? EXIT_SUCCESS : EXIT_FAILURE);
}

// Another `up` may still be starting it.
Result<> AwaitOtherStart(const Folder& folder) {
  const auto ready = [&] { return std::filesystem::exists(folder.kubeconfig()); };
  SleepUntil(Supervisor::kStartLimit, [&] { return ready() || !folder.LockHolder(); });
  if (!ready()) return Fail(fmt::format("another command was at work in {}; try again", folder.path().string()));
  return {};
}

// The kernel says who holds the folder's lock, so no process is ever signalled on the word of a stale file.
Result<> StopSupervisor(const Folder& folder) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    const std::optional<pid_t> holder = folder.LockHolder();
    if (!holder) return {};
    if (*holder <= 0) return Fail("the sandbox was started in another container; take it down from there");
    if (kill(*holder, signal) != 0 && errno != ESRCH) return SystemFailure("cannot stop the sandbox's supervisor");
    if (SleepUntil(seconds(10), [&] { return !folder.LockHolder(); })) return {};
  }
  return Fail("the sandbox's supervisor does not stop");
}

}  // namespace

Result<Running> Up(const Settings& settings) {
  const Folder folder(settings.folder);
  const Result<Programs> programs = FindPrograms();
  Running running{.already = true, .kubeconfig = folder.kubeconfig(), .kubectl = FindProgram("kubectl")};
  if (!programs && !folder.LockHolder()) return std::unexpected(programs.error());
  if (auto claimed = folder.Claim(); !claimed) return std::unexpected(claimed.error());
  if (!programs) return running;

  Result<Pipe> pipe = MakePipe();
  if (!pipe) return std::unexpected(pipe.error());
  const pid_t supervisor = fork();
  if (supervisor < 0) return SystemFailure("cannot start the supervisor");
  if (supervisor == 0) {
    pipe->reader.Close();
    BecomeSupervisor(settings, *programs, folder, std::move(pipe->writer));
  }
  pipe->writer.Close();

  const std::string report = pipe->reader.ReadAll();
  running.already = report != kStarted;
  if (!running.already) return running;
  waitpid(supervisor, nullptr, 0);
  if (report != kTaken) return Fail(report.empty() ? "the supervisor was killed while it started" : report);
  if (auto ready = AwaitOtherStart(folder); !ready) return std::unexpected(ready.error());
  return running;
}

std::string DashboardOf(const std::filesystem::path& path) {
  return ReadWholeFile(Folder(path).dashboard().string()).value_or("");
}

std::vector<std::filesystem::path> TenantsOf(const std::filesystem::path& path) {
  std::error_code none;
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(Folder(path).tenants(), none), {});
  std::ranges::sort(files);
  return files;
}

Result<Found> Down(const std::filesystem::path& path) {
  const Folder folder(path);
  if (!folder.IsClaimed()) return Found::kNothing;
  if (auto safe = folder.RequirePrivate(); !safe) return std::unexpected(safe.error());
  const Found found = folder.LockHolder() ? Found::kRunning : Found::kLeftovers;
  if (auto stopped = StopSupervisor(folder); !stopped) return std::unexpected(stopped.error());
  // One whose start failed has cleared up by itself.
  if (!folder.IsClaimed()) return found;

  const Result<std::optional<Descriptor>> lock = folder.TryLock();
  if (!lock) return std::unexpected(lock.error());
  if (!*lock) return Fail("another command is starting the sandbox again");
  if (auto removed = folder.Remove(); !removed) return std::unexpected(removed.error());
  return found;
}

Result<std::filesystem::path> DefaultFolder() {
  const std::filesystem::path state = UserFolder("XDG_STATE_HOME", ".local/state");
  if (state.empty()) return Fail("HOME is not set; name a folder for the sandbox with --dir");
  return state / "berth/sandbox";
}

}  // namespace berth::sandbox
