#include "agent/tuning/tuner.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "agent/tuning/boot.h"
#include "agent/tuning/kubelet.h"
#include "agent/tuning/record.h"
#include "agent/tuning/wanted.h"
#include "model/tuning/kernel_args.h"

namespace berth::agent {
namespace {

using tuning::Restart;

// Keeps the running agent and a command from working at once. It locks the root folder, so as to leave no file.
class TuningLock {
 public:
  explicit TuningLock(const Host& host) : fd_(open(host.root.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    if (fd_ >= 0) flock(fd_, LOCK_EX);
  }
  TuningLock(const TuningLock&) = delete;
  TuningLock& operator=(const TuningLock&) = delete;
  ~TuningLock() {
    if (fd_ >= 0) close(fd_);
  }

 private:
  int fd_;
};

// The state to bring a host to. The default is the untuned one.
struct Goal {
  const tuning::NodeTuning* target = nullptr;
  Wanted wanted;
  std::vector<std::string> features;

  // How the kubelet shows that it lacks the PerformanceProfile's settings, or empty.
  [[nodiscard]] std::string Disagreement(const KubeletSetup& kubelet) const {
    return target != nullptr && target->profile ? kubelet.Disagreement(*target->profile) : "";
  }
};

std::string SomeOf(std::vector<std::string> things) {
  constexpr size_t kMostNamed = 4;
  const size_t more = things.size() - std::min(things.size(), kMostNamed);
  things.resize(things.size() - more);
  return fmt::format("{}{}", fmt::join(things, ", "), more == 0 ? "" : fmt::format(" and {} more", more));
}

Result<> EnsureKernel(const System& system, const TuningOptions& options, tuning::KernelType kernel) {
  if (HasKernel(system, kernel)) return {};
  const std::string missing = fmt::format("no {} kernel is installed in /boot", NameOf(kernel));
  if (options.install_kernel.empty())
    return Fail(missing + "; install one, or give the agent a tuning.installKernel command");
  Words words = options.install_kernel;
  words.emplace_back(NameOf(kernel));
  const Result<std::string> installed = system.Run(words, std::chrono::minutes(30));
  if (!installed) return Fail(fmt::format("{}: {}", missing, installed.error().message));
  if (!HasKernel(system, kernel)) return Fail(missing + ", even after the installKernel command");
  return {};
}

// One run, from the record that the host has to the one that it ends with.
class TuningRun {
 public:
  TuningRun(const System& system, const TuningOptions& options, const KubeletSetup& kubelet,
            std::optional<UndoRecord> stored)
      : system_(system),
        options_(options),
        kubelet_(kubelet),
        stored_(std::move(stored)),
        record_(stored_.value_or(UndoRecord())) {}

  Result<Tuned> Reach(Goal goal) {
    const bool rebooted = CatchUp();
    const std::string revision = goal.target == nullptr ? "" : goal.target->revision();
    const bool settled = !rebooted && !record_.unfinished && record_.revision == revision;
    // A kubelet that has missed its settings has a stale state too, once its owner has mended that.
    const bool missed = !goal.Disagreement(kubelet_).empty();
    if (kubelet_.has_unit() && (missed || goal.wanted.kubelet_settings != record_.kubelet_started)) {
      goal.wanted.items.push_back(kubelet_.ResetAtNextStart());
    }
    Result<Changes> changes = Converge(system_, goal.wanted.items, record_);
    if (!changes) {
      if (!record_.unfinished) (void)Store(stored_.has_value());
      return std::unexpected(changes.error());
    }

    if (goal.target != nullptr) record_.profile = goal.target->name();
    record_.revision = revision;
    Tuned tuned{.changes = std::move(*changes), .warnings = goal.wanted.warnings};
    for (const Changes::Change& change : tuned.changes.made) {
      if (settled && change.again) tuned.drift.push_back(change.Describe());
    }
    JudgeKubelet(goal, tuned);
    JudgeBoot(goal, tuned);
    MarkForKured(tuned);
    const bool remains = goal.target != nullptr || tuned.restart != Restart::kNone;
    if (remains) tuned.profile = record_.profile;
    if (const Result<> saved = Store(remains); !saved) return Fail(saved.error().message + "; the changes were made");
    return tuned;
  }

 private:
  // Notes the restarts since the last run. Returns whether there was a reboot.
  bool CatchUp() {
    const std::string boot_id = system_.host.BootId();
    const bool rebooted = std::exchange(record_.boot_id, boot_id) != boot_id;
    if (rebooted) {
      std::erase_if(record_.entries, [](const UndoRecord::Entry& entry) { return entry.fleeting; });
      for (UndoRecord::Entry& entry : record_.entries) entry.outlived = entry.knob.kind == Knob::Kind::kKernelFile;
      record_.made_sentinel = false;
    }
    if (kubelet_.has_unit() ? !kubelet_.reset_pending() : rebooted) record_.kubelet_started = record_.kubelet_staged;
    return rebooted;
  }

  void JudgeKubelet(const Goal& goal, Tuned& tuned) {
    const std::string& settings = goal.wanted.kubelet_settings;
    const bool changed = std::exchange(record_.kubelet_staged, settings) != settings;
    if (settings == record_.kubelet_started) {
      tuned.failure = goal.Disagreement(kubelet_);
      return;
    }
    tuned.restart = kubelet_.has_unit() ? Restart::kKubelet : Restart::kReboot;
    tuned.restart_reason = "the kubelet's settings have changed";
    if (!changed || kubelet_.has_unit()) return;
    for (const std::string& path : kubelet_.StateFiles())
      (void)WriteKnob(system_, {Knob::Kind::kFile, path}, std::nullopt);
  }

  void JudgeBoot(const Goal& goal, Tuned& tuned) {
    std::string settings = fmt::format("{}", fmt::join(goal.features, " "));
    for (const Item& item : goal.wanted.items) {
      if (item.need == tuning::Need::kByNextBoot) settings += item.knob.name + *item.value;
    }
    settings = tuning::DigestOf(settings);
    if (std::exchange(record_.boot_settings, settings) != settings) record_.staged_in = record_.boot_id;
    const bool rebooted_for_it = record_.staged_in != record_.boot_id;

    const std::set<std::string> running = RunningFeatures(system_);
    std::vector<std::string> unmet;
    for (const std::string& feature : goal.features) {
      if (running.contains(feature)) continue;
      record_.added_features.insert(feature);
      unmet.push_back("lacks " + feature);
    }
    std::erase_if(record_.added_features, [&](const std::string& feature) {
      if (std::ranges::count(goal.features, feature) > 0) return false;
      // What outlasts a reboot is someone else's doing.
      if (rebooted_for_it || !running.contains(feature)) return true;
      unmet.push_back("still has " + feature);
      return false;
    });
    for (const std::string& why : tuned.changes.postponed) unmet.push_back("lacks hugepages (" + why + ")");
    if (unmet.empty()) return;
    // Asking for another reboot would never end.
    if (rebooted_for_it) {
      tuned.failure = "after a reboot, the node " + SomeOf(unmet);
    } else {
      tuned.restart = Restart::kReboot;
      tuned.restart_reason = "the node " + SomeOf(unmet);
    }
  }

  // The package manager makes the same file, and its request stands.
  void MarkForKured(Tuned& tuned) {
    const Knob sentinel{Knob::Kind::kFile, options_.reboot_sentinel};
    const bool wanted = tuned.restart == Restart::kReboot && !options_.reboot;
    Result<> written;
    if (wanted && !system_.host.Has(sentinel.name)) {
      NoteFolders(system_.host, sentinel.name, record_);
      written = WriteKnob(system_, sentinel, "*** System restart required ***\n");
      record_.made_sentinel = written.has_value();
    } else if (!wanted && std::exchange(record_.made_sentinel, false) && !system_.host.Has(sentinel.name + ".pkgs")) {
      written = WriteKnob(system_, sentinel, std::nullopt);
    }
    if (!written) tuned.warnings.push_back(written.error().message);
  }

  Result<> Store(bool keep) {
    if (!keep) {
      RemoveRecord(system_.host, record_);
      return {};
    }
    if (system_.host.Has(RecordPath(system_.host))) PruneFolders(system_.host, record_);
    // A transaction may have saved its own since this one was loaded.
    if (LoadRecord(system_.host).value_or(std::nullopt) == record_) return {};
    return SaveRecord(system_.host, record_);
  }

  const System& system_;
  const TuningOptions& options_;
  const KubeletSetup& kubelet_;
  std::optional<UndoRecord> stored_;
  UndoRecord record_;
};

Result<> AwaitKubelet(const KubeletSetup& kubelet) {
  constexpr Duration kPatience = std::chrono::minutes(2);
  constexpr Duration kPause = std::chrono::milliseconds(200);
  if (kubelet.reset_pending()) return Fail("the kubelet was restarted, but systemd did not run berth's drop-in for it");
  for (Duration waited{}; waited < kPatience; waited += kPause) {
    if (kubelet.SavedCpuPolicy()) return {};
    std::this_thread::sleep_for(kPause);
  }
  return Fail("the kubelet did not come up with its new settings; see its log");
}

}  // namespace

Result<Tuned> ApplyProfile(const System& system, const TuningOptions& options, const tuning::NodeTuning& target,
                           const tuning::Hardware& hardware) {
  const TuningLock lock(system.host);
  Result<std::optional<UndoRecord>> stored = LoadRecord(system.host);
  if (!stored) return std::unexpected(stored.error());
  const KubeletSetup kubelet(system, options);
  Result<Wanted> wanted = WantedOn(system, kubelet, target, hardware);
  if (!wanted) return std::unexpected(wanted.error());
  if (const Result<> has = EnsureKernel(system, options, target.kernel()); !has) return std::unexpected(has.error());
  const std::vector<std::string> args = target.KernelArgs(&hardware);
  if (const Result<> has = CheckGpuModule(system, target.kernel()); !has && !options.assume_gpu_driver)
    return std::unexpected(has.error());
  if (hardware.machine.gpus.size() > 1 && std::ranges::count(args, "intel_iommu=on") > 0) {
    wanted->warnings.emplace_back(
        "intel_iommu=on turns on PCIe ACS, which can slow or hang transfers between GPUs; test NCCL");
  }
  const bool boots_as_it_is = args.empty() && !target.profile;
  const Result<std::vector<Item>> boot =
      boots_as_it_is ? std::vector<Item>() : BootItems(system, args, target.kernel());
  if (!boot) return std::unexpected(boot.error());
  wanted->items.insert(wanted->items.end(), boot->begin(), boot->end());
  return TuningRun(system, options, kubelet, std::move(*stored))
      .Reach({.target = &target, .wanted = std::move(*wanted), .features = BootFeatures(args, target.kernel())});
}

Result<Tuned> RevertProfile(const System& system, const TuningOptions& options) {
  if (!system.host.Has(RecordPath(system.host))) return Tuned();
  const TuningLock lock(system.host);
  Result<std::optional<UndoRecord>> stored = LoadRecord(system.host);
  if (!stored) return std::unexpected(stored.error());
  const KubeletSetup kubelet(system, options);
  return TuningRun(system, options, kubelet, std::move(*stored)).Reach({});
}

Result<> RestartHost(const System& system, const TuningOptions& options, Restart restart) {
  if (restart == Restart::kNone) return {};
  if (restart == Restart::kReboot) return RebootHost(system.host);
  std::vector<Words> commands;
  if (UsesCrio(system)) commands.push_back({"systemctl", "restart", "crio.service"});
  commands.push_back({"systemctl", "restart", options.kubelet_unit});
  for (const Words& command : commands) {
    if (const Result<std::string> run = system.Run(command); !run) return std::unexpected(run.error());
  }
  return AwaitKubelet(KubeletSetup(system, options));
}

}  // namespace berth::agent
