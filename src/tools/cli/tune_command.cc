#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "agent/tuning/system.h"
#include "model/tuning/openshift.h"
#include "model/tuning/profile_files.h"
#include "model/tuning/render.h"
#include "model/tuning/suggest.h"
#include "model/tuning/yaml_output.h"
#include "tools/cli/commands.h"
#include "tools/cli/tune_check.h"
#include "tools/cmdline/report.h"

namespace berth::cli {
namespace {

// Which machine a command is about.
struct MachineFlags {
  std::string dump;
  std::string root;

  void AddTo(cmdline::Command command, const std::string& root_help) {
    command.Option("--machine", dump, "A machine's description, from `lstopo FILE.xml`").Takes("FILE");
    command.Option("--host-root", root, root_help).Takes("FOLDER");
  }
  [[nodiscard]] bool given() const { return !dump.empty() || !root.empty(); }

  // This machine, if neither flag is given.
  [[nodiscard]] Result<tuning::Hardware> Load() const {
    if (!dump.empty() && !root.empty()) return Fail("--machine and --host-root cannot be used together");
    const agent::System system{.host = {.root = root.empty() ? "/" : root}};
    Result<machine::Machine> machine = dump.empty() ? machine::Discover(system.host.root) : machine::ReadXml(dump);
    if (!machine) return std::unexpected(machine.error());
    return dump.empty() ? system.HardwareOf(*std::move(machine)) : tuning::Hardware{.machine = *std::move(machine)};
  }
};

struct TuneRenderOptions {
  std::vector<std::string> files;
  MachineFlags machine;
  std::string target = "node";
  std::string runtime = "crio";
  std::string output = "yaml";
};

struct TuneSuggestOptions {
  MachineFlags machine;
  tuning::Wishes wishes;
  std::string output = "yaml";
};

// As JSON, several documents make a List.
int PrintTuneDocuments(const std::vector<nlohmann::json>& documents, const std::string& format) {
  if (format == "yaml") {
    for (const nlohmann::json& each : documents)
      fmt::print("{}{}", &each == documents.data() ? "" : "---\n", tuning::ToYaml(each));
    return cmdline::kExitSuccess;
  }
  nlohmann::json list;
  list["apiVersion"] = "v1";
  list["kind"] = "List";
  list["items"] = documents;
  fmt::print(
      "{}\n",
      (documents.size() == 1 ? documents.front() : list).dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  return cmdline::kExitSuccess;
}

int RunTuneRender(const TuneRenderOptions& options) {
  const Result<tuning::ProfileFiles> read = tuning::ReadProfiles(options.files);
  if (!read) return cmdline::ReportFailure(read.error());
  for (const std::string& warning : read->warnings) cmdline::ReportWarning(warning);
  const Result<tuning::Hardware> loaded = options.machine.given() ? options.machine.Load() : tuning::Hardware();
  if (!loaded) return cmdline::ReportFailure(loaded.error());
  const tuning::Hardware* hardware = options.machine.given() ? &*loaded : nullptr;

  std::vector<nlohmann::json> documents;
  const auto render = [&](const tuning::Profile* profile) -> Result<> {
    const Result<tuning::NodeTuning> wanted = read->TuningWith(profile);
    if (!wanted) return std::unexpected(wanted.error());
    if (wanted->custom) std::ranges::for_each(wanted->custom->warnings, cmdline::ReportWarning);
    documents.push_back(Render(*wanted, hardware, options.runtime));
    return {};
  };
  if (read->profiles.empty()) {
    const Result<> rendered =
        options.target == "node" ? render(nullptr) : Fail("OpenShift takes a Tuned object as it is");
    if (!rendered) return cmdline::ReportFailure(rendered.error());
  }
  for (const tuning::Profile& profile : read->profiles) {
    if (hardware != nullptr) {
      const Result<std::vector<std::string>> warnings = CheckFit(profile, *hardware);
      if (!warnings) return cmdline::ReportFailure(warnings.error());
      for (const std::string& warning : *warnings) cmdline::ReportWarning(warning);
    }
    if (options.target == "node") {
      if (const Result<> rendered = render(&profile); !rendered) return cmdline::ReportFailure(rendered.error());
      continue;
    }
    const Result<nlohmann::json> objects = RenderForOpenShift(profile);
    if (!objects) return cmdline::ReportFailure(objects.error());
    for (const nlohmann::json& object : *objects) documents.push_back(object);
  }
  return PrintTuneDocuments(documents, options.output);
}

int RunTuneSuggest(const TuneSuggestOptions& options) {
  const Result<tuning::Hardware> hardware = options.machine.Load();
  if (!hardware) return cmdline::ReportFailure(hardware.error());
  if (!hardware->offline.empty()) {
    cmdline::ReportWarning(fmt::format("CPUs {} are offline, and are left out", hardware->offline.ToList()));
  }
  const Result<nlohmann::json> profile = Suggest(hardware->machine, options.wishes);
  if (!profile) return cmdline::ReportFailure(profile.error());
  return PrintTuneDocuments(std::vector(1, *profile), options.output);
}

void AddTuneRender(cmdline::Command tune) {
  cmdline::Command command = tune.Add("render", "Show the settings that a profile implies; needs no cluster");
  TuneRenderOptions& options = command.Runs(RunTuneRender);
  command.Option("-f,--filename", options.files, "Profiles: YAML or JSON files, folders, or - for standard input")
      .Takes("FILE")
      .Required();
  options.machine.AddTo(command, "Render for the running machine whose / is here");
  command.Option("--target", options.target, "A node's settings, or OpenShift's objects")
      .OneOf({"node", "openshift"})
      .ShowDefault();
  command.Option("--runtime", options.runtime, "The node's container runtime")
      .OneOf({"crio", "containerd"})
      .ShowDefault();
  command.Option("-o,--output", options.output, "The output format").OneOf({"yaml", "json"}).ShowDefault();
  command.Examples({"berth tune render -f profile.yaml --machine worker.xml --runtime containerd",
                    "berth tune render -f profile.yaml --target openshift | oc apply -f -"});
}

void AddTuneSuggest(cmdline::Command tune) {
  cmdline::Command command = tune.Add("suggest", "Write a profile for this machine, or for a described one");
  TuneSuggestOptions& options = command.Runs(RunTuneSuggest);
  tuning::Wishes& wishes = options.wishes;
  options.machine.AddTo(command, "Where the machine's / is mounted");
  command.Option("--name", wishes.name, "The profile's name").Takes("NAME").ShowDefault();
  command.Option("--node-selector", wishes.node_selector, "The label of its nodes").Takes("KEY[=VALUE]").ShowDefault();
  command.Option("--reserved-cpus", wishes.reserved_cpus, "CPUs for the system; by default one core in sixteen")
      .Takes("COUNT")
      .Within(1, CpuSet::kLimit);
  command.Switch("--split-reserved", wishes.split_reserved, "Take them from every NUMA node, and not from the first");
  command.Switch("--disable-smt", wishes.disable_smt, "Use one thread of each core");
  command.Switch("--realtime-kernel", wishes.real_time_kernel, "Boot the real-time kernel");
  command.Option("--power-mode", wishes.power_mode, "What to trade power for")
      .OneOf({"default", "low-latency", "ultra-low-latency"})
      .ShowDefault();
  command.Option("--topology-policy", wishes.topology_policy, "The topology manager's policy")
      .OneOf({"none", "best-effort", "restricted", "single-numa-node"})
      .ShowDefault();
  command.Switch("--user-level-networking", wishes.user_level_networking, "Give NICs a queue for each reserved CPU");
  command.Option("--near", wishes.near, "Put hugepages beside: nic, gpu, an interface or a PCI address")
      .Takes("DEVICE");
  command.Option("--hugepages", wishes.hugepages, "On each of those NUMA nodes; by default an eighth of its memory")
      .Takes("SIZE");
  command.Option("-o,--output", options.output, "The output format").OneOf({"yaml", "json"}).ShowDefault();
  command.Examples({"berth tune suggest --realtime-kernel --near eth1 --hugepages 16Gi > profile.yaml"});
}

}  // namespace

void AddTune(cmdline::Command berth) {
  const cmdline::Command tune = berth.AddGroup("tune", "Work with PerformanceProfiles, which make low-latency nodes");
  AddTuneRender(tune);
  AddTuneSuggest(tune);
  AddTuneCheck(tune);
}

}  // namespace berth::cli
