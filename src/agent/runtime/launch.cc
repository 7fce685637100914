#include "agent/runtime/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <system_error>
#include <utility>

#include "agent/node/commands.h"
#include "agent/runtime/files.h"

namespace berth::agent {
namespace {

// The files through which a process leaves the agent's pod, which is emptied when the pod ends.
std::vector<std::string> CgroupsOutsidePods(const Host& host) {
  const std::filesystem::path mount = "/sys/fs/cgroup";
  if (host.Has(mount / "cgroup.controllers")) {
    if (!EnsureFolder(host, mount / "berth-daemons")) return {};
    return {mount / "berth-daemons/cgroup.procs"};
  }
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& hierarchy : std::filesystem::directory_iterator(host.At(mount), error)) {
    files.push_back(mount / hierarchy.path().filename() / "cgroup.procs");
  }
  return files;
}

void Require(bool done, std::string_view failure) {
  if (done) return;
  const char* cause = strerrordesc_np(errno);
  for (const std::string_view part :
       {failure, std::string_view(": "), std::string_view(cause != nullptr ? cause : "")}) {
    if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
  }
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

Result<Launch> Launch::Plan(const Host& host, const Program& program) {
  Launch launch;
  launch.program_ = program;
  launch.argv_ = PointersTo(launch.program_.words);
  launch.envp_ = PointersTo(launch.program_.env);
  if (host.root == "/") return launch;
  for (const char* name : {"cgroup", "ipc", "net", "mnt"}) {
    // Not through Host::At, since these links lead to no path.
    const std::filesystem::path link = host.root / "proc/1/ns" / name;
    Descriptor space(open(link.c_str(), O_RDONLY | O_CLOEXEC));
    if (!space) return SystemFailure("cannot enter the host through " + link.string());
    launch.host_namespaces_.push_back(std::move(space));
  }
  launch.host_cgroups_ = CgroupsOutsidePods(host);
  return launch;
}

void Launch::Execute(int input, int output) const {
  Require(dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0,
          "cannot redirect its output");
  for (const Descriptor& space : host_namespaces_) Require(setns(space.get(), 0) == 0, "cannot enter the host");
  close_range(STDERR_FILENO + 1, ~0U, 0);
  // Where this fails, a daemon ends with the agent's pod, and the next agent starts it again.
  for (const std::string& file : host_cgroups_) {
    const Descriptor members(open(file.c_str(), O_WRONLY | O_CLOEXEC));
    [[maybe_unused]] const ssize_t joined = write(members.get(), "0", 1);
  }
  if (!program_.shared_memory.empty()) {
    Require(unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
                mount(program_.shared_memory.c_str(), "/dev/shm", nullptr, MS_BIND, nullptr) == 0,
            "cannot give it its own /dev/shm");
  }
  (void)std::signal(SIGPIPE, SIG_DFL);
  execve(argv_.front(), argv_.data(), envp_.data());
  Require(false, argv_.front());
  std::unreachable();
}

}  // namespace berth::agent
