#include "agent/plugin/mps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "agent/runtime/files.h"
#include "base/text.h"
#include "k8s/api/json.h"
#include "k8s/api/settings.h"

namespace berth::agent::plugin {
namespace {

constexpr std::string_view kClientPipes = "/tmp/nvidia-mps";
constexpr int kBitsOfAMebibyte = 20;

std::optional<MpsLimits> ReadSharing(api::Json config) {
  if (config["apiVersion"].View() != "resource.nvidia.com/v1beta1") {
    config["apiVersion"].Reject("must be resource.nvidia.com/v1beta1");
  }
  if (config["kind"].View() != "GpuConfig" && config["kind"].View() != "MigDeviceConfig") {
    config["kind"].Reject("must be GpuConfig or MigDeviceConfig");
  }
  api::RejectUnknownKeys(config, {"apiVersion", "kind", "sharing"});
  const api::Json sharing = config["sharing"];
  api::RejectUnknownKeys(sharing, {"strategy", "timeSlicingConfig", "mpsConfig"});
  api::RejectUnknownKeys(sharing["timeSlicingConfig"], {"interval"});
  const std::string_view strategy = sharing["strategy"].View("TimeSlicing");
  const api::Json mps = sharing["mpsConfig"];
  if (strategy == "TimeSlicing" && mps) mps.Reject("needs the strategy MPS");
  if (strategy == "TimeSlicing") return std::nullopt;
  if (strategy != "MPS") sharing["strategy"].Reject("must be TimeSlicing or MPS");

  api::RejectUnknownKeys(mps, {"defaultActiveThreadPercentage", "defaultPinnedDeviceMemoryLimit", "multiUser"});
  MpsLimits limits{.multi_user = mps["multiUser"].Bool()};
  if (const api::Json threads = mps["defaultActiveThreadPercentage"]) {
    if (threads.Int() < 1 || threads.Int() > 100) threads.Reject("must be from 1 to 100");
    limits.thread_percentage = threads.Int();
  }
  if (const api::Json memory = mps["defaultPinnedDeviceMemoryLimit"]) {
    limits.memory_bytes = memory.AsQuantity().Value();
    if (*limits.memory_bytes >> kBitsOfAMebibyte < 1) memory.Reject("must be at least 1Mi");
  }
  return limits;
}

int64_t ThreadPercentageOf(const std::vector<Mps::Device>& devices) {
  int64_t threads = 100;
  for (const Mps::Device& device : devices)
    threads = std::min(threads, device.limits.thread_percentage.value_or(threads));
  return threads;
}

// For the server with that process ID, or if it is empty, for those to come.
std::string CommandsFor(const std::vector<Mps::Device>& devices, std::string_view server) {
  const auto command = [&](std::string_view setting) {
    return server.empty() ? fmt::format("set_default_{}", setting) : fmt::format("set_{} {}", setting, server);
  };
  std::string commands;
  for (const Mps::Device& device : devices) {
    if (!device.limits.memory_bytes) continue;
    commands += fmt::format("{} {} {}M\n", command("device_pinned_mem_limit"), device.uuid,
                            *device.limits.memory_bytes >> kBitsOfAMebibyte);
  }
  return commands + fmt::format("{} {}\n", command("active_thread_percentage"), ThreadPercentageOf(devices));
}

// The daemon answers "512M", or from one gibibyte on "3G", rounded down.
bool ShowsLimit(std::string_view answer, int64_t bytes) {
  const size_t unit = answer.find_first_not_of("0123456789");
  const std::optional<int64_t> amount = ParseWholeNumber(answer.substr(0, unit));
  if (!amount || *amount == 0 || unit == std::string_view::npos) return false;
  return *amount == bytes >> (answer[unit] == 'G' ? kBitsOfAMebibyte + 10 : kBitsOfAMebibyte);
}

}  // namespace

Result<std::optional<MpsLimits>> LimitsOf(const dra::Grant& grant, int64_t device_memory_bytes) try {
  std::optional<MpsLimits> limits;
  api::JsonParser parser;
  for (const std::string& text : grant.parameters) {
    const Result<api::Json> config = parser.Parse(text);
    if (!config) return std::unexpected(config.error());
    limits = ReadSharing(*config);
  }
  if (grant.admin_access) return std::nullopt;
  if (grant.memory_bytes > 0 && grant.memory_bytes >> kBitsOfAMebibyte < device_memory_bytes >> kBitsOfAMebibyte) {
    if (!limits) limits.emplace();
    limits->memory_bytes = std::min(grant.memory_bytes, limits->memory_bytes.value_or(grant.memory_bytes));
  }
  return limits;
} catch (const api::FieldError& error) {
  return Fail(fmt::format("the parameters of request {}: {}", grant.request, error.what()));
}

Mps::Mps(const Context& context, const std::string& claim_uid)
    : context_(context),
      pipes_(std::filesystem::path(kRunFolder) / "mps" / claim_uid / "pipes"),
      // Not under /run, which is small, since the containers get this as their /dev/shm.
      shared_memory_(std::filesystem::path("/dev/shm/berth-mps") / claim_uid),
      limited_(pipes_.parent_path() / "limited"),
      daemon_(context.host, pipes_.parent_path()) {}

live::Task<Result<std::string>> Mps::Ensure(std::vector<Device> devices) {
  const Host& host = context_.host;
  const bool running = daemon_.running();
  if (running && host.Has(limited_)) co_return std::string();
  Result<Program> control = DriverProgram(host, context_.state.driver, kMpsControl);
  if (!control) co_return std::unexpected(control.error());
  control->env.push_back("CUDA_MPS_PIPE_DIRECTORY=" + pipes_.string());
  control->env.push_back("CUDA_MPS_LOG_DIRECTORY=" + pipes_.parent_path().string());
  control->shared_memory = shared_memory_;
  const std::string waiting = "waiting for the MPS daemon" + daemon_.LastWords();
  if (!running) {
    if (const Result<> started = Start(*control, devices); !started) co_return std::unexpected(started.error());
    co_return waiting;
  }
  const Result<> told = co_await SetLimits(*control, devices);
  if (!told) co_return fmt::format("{}: {}", waiting, told.error().message);
  if (const Result<> noted = host.Replace(limited_, CommandsFor(devices, "")); !noted)
    co_return std::unexpected(noted.error());
  co_return std::string();
}

live::Attempt Mps::SetLimits(const Program& control, const std::vector<Device>& devices) const {
  const auto tell = [&](std::string commands) {
    return RunProgram(context_.loop, context_.host, control, std::move(commands));
  };
  const Result<std::string> told = co_await tell(CommandsFor(devices, ""));
  if (!told) co_return std::unexpected(told.error());
  // It exits with 0 even if it has refused a command.
  for (const Device& device : devices) {
    if (!device.limits.memory_bytes) continue;
    const Result<std::string> shown = co_await tell("get_default_device_pinned_mem_limit " + device.uuid + "\n");
    if (!shown) co_return std::unexpected(shown.error());
    if (!ShowsLimit(*shown, *device.limits.memory_bytes))
      co_return Fail(fmt::format("it has not taken the memory limit of {}, and shows \"{}\"", device.uuid, *shown));
  }
  // After a restart of the daemon, a running container may have had it start a server.
  const Result<std::string> servers = co_await tell("get_server_list\n");
  if (!servers) co_return std::unexpected(servers.error());
  const std::vector<std::string_view> pids = WordsIn(*servers);
  for (const std::string_view pid : pids) {
    if (!ParseWholeNumber(pid)) continue;
    const Result<std::string> bound = co_await tell(CommandsFor(devices, pid));
    if (!bound) co_return std::unexpected(bound.error());
  }
  co_return Result<>();
}

Result<> Mps::Start(Program control, const std::vector<Device>& devices) const {
  const Host& host = context_.host;
  // A container may run as any user.
  constexpr auto kForAll = std::filesystem::perms::all | std::filesystem::perms::sticky_bit;
  for (const std::filesystem::path& folder : {pipes_, shared_memory_}) {
    if (Result<> made = EnsureFolder(host, folder, kForAll); !made) return made;
    if (Result<> labelled = LabelForContainers(host, folder); !labelled) return labelled;
  }
  if (Result<> removed = RemoveFiles(host, limited_); !removed) return removed;
  std::vector<std::string> uuids(devices.size());
  std::ranges::transform(devices, uuids.begin(), &Device::uuid);
  control.env.push_back(fmt::format("CUDA_VISIBLE_DEVICES={}", fmt::join(uuids, ",")));
  control.words.emplace_back("-f");
  if (std::ranges::any_of(devices, [](const Device& each) { return each.limits.multi_user; }))
    control.words.emplace_back("-M");
  return daemon_.Start(control);
}

live::Attempt Mps::Remove() {
  co_await daemon_.Stop(context_.loop);
  const Result<> removed = RemoveFiles(context_.host, shared_memory_);
  co_return removed ? RemoveFiles(context_.host, pipes_.parent_path()) : removed;
}

void Mps::AddClientEdits(const std::vector<Device>& devices, ContainerEdits& edits) const {
  // These bind a process that reaches a new daemon before its limits do.
  std::vector<std::string> limits;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::optional<int64_t>& bytes = devices[i].limits.memory_bytes;
    if (bytes) limits.push_back(fmt::format("{}={}M", i, *bytes >> kBitsOfAMebibyte));
  }
  if (!limits.empty()) edits.env.push_back(fmt::format("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT={}", fmt::join(limits, ",")));
  if (const int64_t threads = ThreadPercentageOf(devices); threads < 100)
    edits.env.push_back(fmt::format("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE={}", threads));
  edits.env.push_back(fmt::format("CUDA_MPS_PIPE_DIRECTORY={}", kClientPipes));
  edits.mounts.push_back({.path = std::string(kClientPipes), .host_path = pipes_, .socket = true});
  edits.mounts.push_back({.path = "/dev/shm", .host_path = shared_memory_, .socket = true});
}

}  // namespace berth::agent::plugin
