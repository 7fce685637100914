#include "agent/selftest/selftest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "agent/cuda/child.h"
#include "agent/cuda/scratch.h"
#include "agent/inspect/driver.h"
#include "agent/inspect/memory.h"
#include "base/descriptor.h"
#include "base/process.h"

namespace berth::agent::selftest {
namespace {

using cuda::Verdict;
using Outcome = Verdict::Outcome;

constexpr Duration kMpsPatience = std::chrono::seconds(5);
constexpr Duration kMpsPoll = std::chrono::milliseconds(20);

// Until the daemon listens, the command fails, and is repeated.
bool TellMps(const std::string& control, const std::vector<std::string>& env, const std::string& command) {
  const auto deadline = std::chrono::steady_clock::now() + kMpsPatience;
  const auto wait = [&] {
    std::this_thread::sleep_for(kMpsPoll);
    return std::chrono::steady_clock::now() < deadline;
  };
  while (wait()) {
    const Descriptor input(memfd_create("command", MFD_CLOEXEC));
    if (!input || !input.Write(command + "\n") || lseek(input.get(), 0, SEEK_SET) < 0) return false;
    Result<Process> client = Process::Start({.words = {control}, .environment = env, .input = input.get()});
    if (!client) return false;
    while (!client->HasEnded()) {
      if (!wait()) return false;
    }
    if (client->succeeded()) return true;
  }
  return false;
}

// With a daemon of its own, which no other process knows of.
Verdict CheckSlice(const Host& host, const DriverFiles& driver, const std::string& uuid) {
  const std::optional<std::string> program = driver.Program("nvidia-cuda-mps-control");
  if (!program) return {Outcome::kSkipped, "nvidia-cuda-mps-control is not installed, so no memory slice is offered"};
  const cuda::Scratch folder;
  if (const Result<> linked = folder.LinkLibraries(host, driver); !linked)
    return {Outcome::kSkipped, linked.error().message};
  const std::filesystem::path control = host.At(*program);
  const std::string pipes = "CUDA_MPS_PIPE_DIRECTORY=" + folder.path().string();
  const std::vector<std::string> env = {pipes, "CUDA_MPS_LOG_DIRECTORY=" + folder.path().string(),
                                        "CUDA_VISIBLE_DEVICES=" + uuid, "LD_LIBRARY_PATH=" + folder.path().string(),
                                        "PATH=" + control.parent_path().string() + ":/usr/bin:/bin"};
  const Result<Process> daemon = Process::Start({.words = {control, "-f"}, .environment = env, .own_session = true});
  if (!daemon) return {Outcome::kFailed, "cannot start the MPS daemon: " + daemon.error().message};
  const std::string limit =
      fmt::format("set_default_device_pinned_mem_limit {} {}M", uuid, cuda::kProbeLimitBytes >> 20);
  if (!TellMps(control, env, limit)) return {Outcome::kFailed, "the MPS daemon does not answer"};
  Verdict verdict = cuda::RunProbe(host, driver, {.test = "limit", .env = {pipes}});
  TellMps(control, env, "quit");
  return verdict;
}

Verdict CheckHealth(const Host& host, const DriverFiles& driver, const nvml::Library& library, const nvml::Gpu& gpu) {
  if (const Result<DeviceNode> node = GpuDeviceNode(host, driver, gpu.minor); !node)
    return {Outcome::kFailed, node.error().message};
  if (!gpu.fabric_problem.empty()) return {Outcome::kFailed, gpu.fabric_problem};
  if (const auto kind = FaultKindOf(library.ConditionOf(gpu.uuid)))
    return {Outcome::kFailed, Fault{.kind = *kind}.Describe()};
  return {.detail = fmt::format("{}, {}", gpu.product, gpu.uuid)};
}

Verdict FindInMetrics(nvml::Library& library, const nvml::Gpu& gpu, pid_t pid) {
  const std::vector<nvml::Process> processes =
      library.SampleGpu(gpu.uuid).processes.value_or(std::vector<nvml::Process>());
  const auto own = std::ranges::find(processes, static_cast<uint32_t>(pid), &nvml::Process::pid);
  if (own == processes.end()) {
    // The kernel gives the first PID namespace this number.
    std::error_code ignored;
    if (std::filesystem::read_symlink("/proc/self/ns/pid", ignored) != "pid:[4026531836]") {
      return {Outcome::kSkipped, "the driver lists the host's process IDs, and this container has its own"};
    }
    return {Outcome::kFailed, fmt::format("the driver does not list the test's process {}", pid)};
  }
  return {.detail = fmt::format("the test's process is listed, with {} MiB", own->memory_bytes.value_or(0) >> 20)};
}

void TestGpu(const Host& host, const DriverFiles& driver, nvml::Library& library, const nvml::Gpu& gpu, bool quick,
             const std::function<void(const Step&)>& done) {
  const auto passes = [&](const char* name, const Verdict& verdict) {
    done({name, gpu.name(), verdict});
    return verdict.outcome == Outcome::kPassed;
  };
  if (!passes("health", CheckHealth(host, driver, library, gpu))) return;
  if (const auto users = library.SampleGpu(gpu.uuid).processes; users && !users->empty()) {
    passes("kernel", {Outcome::kSkipped, "the GPU is in use, and a test would take memory from its users"});
    return;
  }
  std::string uuid = gpu.mig_enabled ? "" : gpu.uuid;
  if (gpu.mig_enabled) {
    for (const nvml::MigInstance& each : library.MigInstances(gpu.uuid).value_or(std::vector<nvml::MigInstance>())) {
      if (uuid.empty()) uuid = each.uuid;
    }
  }
  if (uuid.empty()) {
    passes("kernel", {Outcome::kSkipped, "the GPU is in MIG mode, and has no instance"});
    return;
  }
  Verdict seen;
  const auto look = [&](pid_t pid) { seen = FindInMetrics(library, gpu, pid); };
  Verdict kernel = cuda::RunProbe(host, driver, {.test = "kernel", .uuid = uuid, .meanwhile = look});
  // A container could not run it either.
  if (kernel.outcome == Outcome::kSkipped) kernel.outcome = Outcome::kFailed;
  if (!passes("kernel", kernel) || quick) return;
  passes("metrics", seen);
  passes("bandwidth", cuda::RunProbe(host, driver, {.test = "bandwidth", .uuid = uuid}));
  passes("memory-limit", CheckSlice(host, driver, uuid));
}

}  // namespace

void Run(const Host& host, const machine::Machine& machine, bool quick, const std::function<void(const Step&)>& done) {
  const auto fail = [&](const char* name, const std::string& why) { done({name, "", {Outcome::kFailed, why}}); };
  const Result<LoadedDriver> driver = LoadDriver(host, machine);
  Result<nvml::Survey> survey = driver ? driver->nvml->SurveyGpus() : std::unexpected(driver.error());
  if (!survey) return fail("survey", survey.error().message);
  if (survey->gpus.empty()) return fail("survey", WhyNoGpu(*survey));
  RecallNode(host).Name(survey->gpus);
  const nvml::Versions& versions = driver->nvml->versions();
  std::vector<std::string> found = survey->failures;
  found.insert(found.begin(),
               fmt::format("{} GPU{}, driver {}, CUDA {}.{}", survey->gpus.size(), survey->gpus.size() == 1 ? "" : "s",
                           versions.driver, versions.cuda_major, versions.cuda_minor));
  done({"survey",
        "",
        {survey->failures.empty() ? Outcome::kPassed : Outcome::kFailed, fmt::to_string(fmt::join(found, "; "))}});

  if (const Result<> loaded = LoadUnifiedMemoryModule(host); !loaded) return fail("files", loaded.error().message);
  const Result<DriverFiles> files = FindDriverFiles(host, driver->root, versions.driver);
  if (!files) return fail("files", files.error().message);
  done({"files",
        "",
        {.detail =
             fmt::format("a container gets {} mounts from under {}", files->mounts.size(), driver->root.string())}});
  for (const nvml::Gpu& gpu : survey->gpus) TestGpu(host, *files, *driver->nvml, gpu, quick, done);
}

}  // namespace berth::agent::selftest
