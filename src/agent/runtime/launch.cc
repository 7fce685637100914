#include "agent/runtime/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "agent/runtime/files.h"
#include "base/descriptor.h"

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

// In the child.
const char* EnterHost(const std::vector<Descriptor>& namespaces, const std::vector<std::string>& cgroups,
                      const Program& program) {
  for (const Descriptor& space : namespaces) {
    if (setns(space.get(), 0) != 0) return "cannot enter the host";
  }
  // Where this fails, a daemon ends with the agent's pod, and the next agent starts it again.
  for (const std::string& file : cgroups) {
    const Descriptor members(open(file.c_str(), O_WRONLY | O_CLOEXEC));
    [[maybe_unused]] const ssize_t joined = write(members.get(), "0", 1);
  }
  if (program.shared_memory.empty() && program.hosts.empty()) return nullptr;
  const auto bind = [](const std::filesystem::path& source, const char* target) {
    return source.empty() || mount(source.c_str(), target, nullptr, MS_BIND, nullptr) == 0;
  };
  const bool mounted = unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
                       bind(program.shared_memory, "/dev/shm") && bind(program.hosts, "/etc/hosts");
  return mounted ? nullptr : "cannot give it its own /dev/shm or /etc/hosts";
}

}  // namespace

Result<Process> StartProgram(const Host& host, const Program& program, Launch launch) {
  std::vector<Descriptor> namespaces;
  std::vector<std::string> cgroups;
  if (host.root != "/") {
    for (const char* name : {"cgroup", "ipc", "net", "mnt"}) {
      // Not through Host::At, since these links lead to no path.
      const std::filesystem::path link = host.root / "proc/1/ns" / name;
      Descriptor space(open(link.c_str(), O_RDONLY | O_CLOEXEC));
      if (!space) return SystemFailure("cannot enter the host through " + link.string());
      namespaces.push_back(std::move(space));
    }
    cgroups = CgroupsOutsidePods(host);
  }
  launch.words = program.words;
  launch.environment = program.env;
  launch.prepare = [&] { return EnterHost(namespaces, cgroups, program); };
  Result<Process> process = Process::Start(std::move(launch));
  if (!process) return Fail("cannot start " + program.words.front() + ": " + process.error().message);
  return process;
}

}  // namespace berth::agent
