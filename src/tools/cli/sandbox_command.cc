#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "scheduler/inputs/config.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/report.h"
#include "tools/sandbox/sandbox.h"

namespace berth::cli {
namespace {

struct SandboxOptions {
  // Empty for this user's default.
  std::string folder;
  // The rest are for `up` alone.
  int nodes = 2;
  int gpus_per_node = 8;
  int racks = 0;
  std::string models = "H100,A100";
  std::vector<std::string> tenants;
  std::string config;
  bool no_scheduler = false;
};

Result<std::filesystem::path> SandboxFolder(const SandboxOptions& options) {
  if (options.folder.empty()) return sandbox::DefaultFolder();
  return options.folder;
}

std::string ShellWord(const std::string& text) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::string_view("/._-").contains(c); };
  if (std::ranges::all_of(text, plain)) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + "'";
}

void PrintHowToGoOn(const SandboxOptions& options, const sandbox::Running& running) {
  if (running.already) {
    fmt::print("# A sandbox is up already, and is left as it is. To use it:\n");
  } else {
    fmt::print("# The sandbox is up, with {} simulated nodes of {} GPUs each and {}. To use it:\n", options.nodes,
               options.gpus_per_node, options.no_scheduler ? "no scheduler" : "berth's scheduler");
  }
  fmt::print("export KUBECONFIG={}\n", ShellWord(running.kubeconfig));
  const std::string kubectl = running.kubectl.empty() ? "kubectl" : ShellWord(running.kubectl);
  const std::string folder = options.folder.empty() ? "" : " --dir " + ShellWord(running.kubeconfig.parent_path());
  fmt::print("# Look around:  {} get nodes,resourceslices,queues\n", cmdline::Printable(kubectl));
  if (const std::string dashboard = sandbox::DashboardOf(running.kubeconfig.parent_path()); !dashboard.empty()) {
    fmt::print("# Dashboard:    {}\n", cmdline::Printable(dashboard));
  }
  for (const std::filesystem::path& file : sandbox::TenantsOf(running.kubeconfig.parent_path())) {
    fmt::print("# {:13} export KUBECONFIG={}\n", "As " + cmdline::Printable(file.filename().string()) + ":",
               cmdline::Printable(ShellWord(file)));
  }
  fmt::print("# Remove it:    berth sandbox down{}\n", cmdline::Printable(folder));
}

Result<sandbox::Settings> SandboxSettings(const SandboxOptions& options) {
  const Result<std::vector<sandbox::GpuModel>> models = sandbox::ParseModels(options.models);
  if (!models) return Fail("--models: " + models.error().message);
  const Result<std::vector<sandbox::Tenant>> tenants = sandbox::ParseTenants(options.tenants);
  if (!tenants) return Fail("--tenant: " + tenants.error().message);
  if (options.racks > options.nodes) {
    return Fail(fmt::format("--racks: {} racks need at least as many --nodes, not {}", options.racks, options.nodes));
  }
  if (options.no_scheduler && !options.config.empty())
    return Fail("--config is for the scheduler, so it cannot go with --no-scheduler");
  return sandbox::Settings{.nodes = options.nodes,
                           .gpus_per_node = options.gpus_per_node,
                           .racks = options.racks,
                           .models = *models,
                           .tenants = *tenants,
                           .scheduler = !options.no_scheduler};
}

int RunSandboxUp(const SandboxOptions& options) {
  Result<sandbox::Settings> settings = SandboxSettings(options);
  if (!settings) {
    cmdline::ReportFailure(settings.error());
    return cmdline::kExitUsage;
  }
  if (!options.config.empty()) {
    const Result<std::string> text = scheduler::ReadConfigText(options.config);
    const Result<scheduler::Config> config =
        text ? scheduler::ParseConfig(*text, options.config) : std::unexpected(text.error());
    if (!config) return cmdline::ReportFailure(config.error());
    settings->config = config->source;
  }
  const Result<std::filesystem::path> folder = SandboxFolder(options);
  if (!folder) return cmdline::ReportFailure(folder.error());
  settings->folder = *folder;
  const Result<sandbox::Running> running = sandbox::Up(*settings);
  if (!running) return cmdline::ReportFailure(running.error());
  PrintHowToGoOn(options, *running);
  return cmdline::kExitSuccess;
}

int RunSandboxDown(const SandboxOptions& options) {
  const Result<std::filesystem::path> folder = SandboxFolder(options);
  if (!folder) return cmdline::ReportFailure(folder.error());
  const Result<sandbox::Found> found = sandbox::Down(*folder);
  if (!found) return cmdline::ReportFailure(found.error());
  switch (*found) {
    case sandbox::Found::kNothing:
      fmt::print("No sandbox is up in {}.\n", cmdline::Printable(folder->string()));
      break;
    case sandbox::Found::kLeftovers:
      fmt::print("The sandbox had stopped already; its files are removed.\n");
      break;
    case sandbox::Found::kRunning:
      fmt::print("The sandbox is stopped and removed.\n");
      break;
  }
  return cmdline::kExitSuccess;
}

}  // namespace

void AddSandbox(cmdline::Command berth) {
  cmdline::Command sandbox = berth.AddGroup("sandbox", "Run a real control plane here, with simulated GPU nodes");
  const std::string folder_help = "Its folder; by default ~/.local/state/berth/sandbox";

  cmdline::Command up = sandbox.Add("up", "Start a sandbox in the background, and print how to reach it");
  SandboxOptions& options = up.Runs(RunSandboxUp);
  up.Option("--dir", options.folder, folder_help).Takes("DIR");
  up.Option("--nodes", options.nodes, "How many nodes").Within(0, 5000).ShowDefault();
  up.Option("--gpus", options.gpus_per_node, "How many GPUs each has").Within(0, 128).ShowDefault();
  up.Option("--racks", options.racks, "Split the nodes into this many racks").Within(0, 5000);
  up.Option("--models", options.models, "The GPU models that the nodes, or the racks, have in turn")
      .Takes("LIST")
      .ShowDefault();
  up.Option("--tenant", options.tenants, "Make a namespace, and a kubeconfig that may edit it alone; may be repeated")
      .Takes("[USER@]NAMESPACE")
      .OneAtATime();
  up.Option("--config", options.config, "The scheduler's configuration file").Takes("FILE");
  up.Switch("--no-scheduler", options.no_scheduler, "Leave scheduling to a scheduler that you start yourself");

  cmdline::Command down = sandbox.Add("down", "Stop the sandbox and remove its files");
  down.Option("--dir", down.Runs(RunSandboxDown).folder, folder_help).Takes("DIR");
}

}  // namespace berth::cli
