#include <CLI/CLI.hpp>
#include <exception>
#include <functional>
#include <iostream>
#include <memory>
#include <tuple>

#include "cli/commands.h"
#include "cli/plan_command.h"
#include "cli/sandbox_command.h"
#include "cli/scheduler_command.h"

namespace berth::cli {
namespace {

// Runs the command that the arguments chose, and returns its exit status.
using Action = std::function<int()>;

// Returns the options for `command`'s flags to fill. If the command is chosen, `action` passes them to `run`.
template <typename Options>
Options& Bind(CLI::App& command, Action& action, int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  command.callback([&action, options, run] { action = [options, run] { return run(*options); }; });
  return *options;
}

void AddScheduler(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("scheduler", "Schedule the pods of a cluster, until stopped");
  SchedulerOptions& options = Bind(command, action, RunScheduler);
  options.kube.AddTo(command);
  command.add_option("--config", options.config, "The configuration file; edits apply live")->type_name("FILE");
  command.add_flag("--leader-elect", options.leader_elect,
                   "Schedule only while holding a Lease; on unless --leader-elect=false");
  command.add_option("--leader-elect-namespace", options.lease_namespace, "The namespace of the Lease")
      ->type_name("NAME")
      ->capture_default_str();
  command.add_option("--listen", options.listen, "Where to serve /healthz and /readyz; port 0 is any free port")
      ->type_name("HOST:PORT")
      ->capture_default_str();
}

void AddPlan(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("plan", "Show what would start, wait and be evicted; needs no cluster");
  PlanOptions& options = Bind(command, action, RunPlan);
  command.add_option("-f,--filename", options.files, "Manifests: YAML or JSON files, folders, or - for standard input")
      ->type_name("FILE")
      ->required();
  command.add_option("-n,--namespace", options.ns, "The namespace of objects that name none")->type_name("NAME");
  command.add_option("-o,--output", options.output, "The output format")->check(CLI::IsMember({"text", "json"}));
  command.add_option("--config", options.config, "The scheduler's configuration file")->type_name("FILE");
  command.footer(
      "Examples:\n"
      "  berth plan -f cluster.yaml -f job.yaml\n"
      "  kubectl get nodes,pods,queues,podgroups -A -o yaml | berth plan -f - -f job.yaml -o json");
}

void AddSandbox(CLI::App& app, Action& action) {
  CLI::App& sandbox = *app.add_subcommand("sandbox", "Run a real control plane here, with simulated GPU nodes");
  sandbox.require_subcommand(1);
  const auto add = [&](const char* name, const char* summary, int (*run)(const SandboxOptions&)) {
    CLI::App& command = *sandbox.add_subcommand(name, summary);
    SandboxOptions& options = Bind(command, action, run);
    command.add_option("--dir", options.folder, "Its folder; by default ~/.local/state/berth/sandbox")
        ->type_name("DIR");
    return std::tie(command, options);
  };
  auto [up, options] = add("up", "Start a sandbox in the background, and print how to reach it", RunSandboxUp);
  up.add_option("--nodes", options.nodes, "How many nodes")->check(CLI::Range(0, 5000))->capture_default_str();
  up.add_option("--gpus", options.gpus_per_node, "How many GPUs each has")
      ->check(CLI::Range(0, 128))
      ->capture_default_str();
  up.add_flag("--no-scheduler", options.no_scheduler, "Leave scheduling to a scheduler that you start yourself");
  add("down", "Stop the sandbox and remove its files", RunSandboxDown);
}

int Main(int argc, char** argv) {
  CLI::App app("berth gives GPUs and other devices to the teams that share a Kubernetes cluster.", "berth");
  app.set_version_flag("--version", "berth " BERTH_VERSION);
  app.require_subcommand(0, 1);

  Action action;
  AddScheduler(app, action);
  AddPlan(app, action);
  AddSandbox(app, action);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitSuccess : kExitUsage;
  }
  if (action) return action();
  std::cerr << app.help();
  return kExitUsage;
}

}  // namespace
}  // namespace berth::cli

int main(int argc, char** argv) {
  try {
    return berth::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return berth::cli::ReportFailure({error.what()});
  }
}
