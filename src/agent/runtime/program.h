#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node/driver_files.h"
#include "agent/node/host.h"
#include "base/result.h"
#include "k8s/client/loop.h"
#include "k8s/runtime/task.h"

// Runs the host's programs. From a container, that takes privileges and the host's PID namespace.
namespace berth::agent {

// For what a reboot may take away.
inline constexpr std::string_view kRunFolder = "/run/berth";

// Its paths are the host's.
struct Program {
  // The first is the program's path.
  std::vector<std::string> words;
  // All of its environment, as NAME=VALUE.
  std::vector<std::string> env;
  // If set, the folder that it sees as /dev/shm.
  std::filesystem::path shared_memory;
  // If set, the file that it sees as /etc/hosts.
  std::filesystem::path hosts;
};

// One of the driver's programs, with an environment in which it finds the others and the driver's libraries.
Result<Program> DriverProgram(const Host& host, const DriverFiles& driver, std::string_view name);

// Runs nvidia-smi, for what NVML has no call for. Blocks, so it belongs in a DriverLane.
Result<> RunSmi(const Host& host, const DriverFiles& driver, const std::vector<std::string>& arguments, Duration limit);

// Its output. Fails unless it exits with 0 within a few seconds.
live::Task<Result<std::string>> RunProgram(kube::Loop& loop, const Host& host, const Program& program,
                                           std::string input);

// A program that outlives the agent and its pod, so that an update of the agent disturbs no workload. Its state is in
// files, where any instance of the agent finds it.
class Daemon {
 public:
  // The files are in `folder`, which must exist for Start.
  Daemon(const Host& host, const std::filesystem::path& folder)
      : host_(host), identity_(folder / "daemon.pid"), output_(folder / "daemon.out") {}

  [[nodiscard]] bool running() const { return Pid().has_value(); }
  // " (it last said: ...)", or empty.
  [[nodiscard]] std::string LastWords() const;

  [[nodiscard]] Result<> Start(const Program& program) const;
  void Signal(int signal) const;
  // Asks it to end, and kills it after a few seconds.
  live::Task<> Stop(kube::Loop& loop) const;

 private:
  [[nodiscard]] std::optional<pid_t> Pid() const;

  const Host& host_;
  std::filesystem::path identity_;
  std::filesystem::path output_;
};

}  // namespace berth::agent
