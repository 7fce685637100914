#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent/tuning/item.h"
#include "agent/tuning/options.h"
#include "agent/tuning/system.h"
#include "model/tuning/profile.h"

namespace berth::agent {

// How a host starts its kubelet, and what makes that take a profile's settings.
class KubeletSetup {
 public:
  // Keeps references to both.
  KubeletSetup(const System& system, const TuningOptions& options);

  // Whether systemd starts it. If not, berth can neither give it a flag nor restart it.
  [[nodiscard]] bool has_unit() const { return !command_.empty(); }
  // What its owner must do for the drop-in to count.
  [[nodiscard]] std::vector<std::string> Caveats() const;
  // How it shows that it has started without the profile's settings, or empty.
  [[nodiscard]] std::string Disagreement(const tuning::Profile& profile) const;

  // The drop-in, and the flag that has the kubelet read it.
  [[nodiscard]] std::vector<Item> Items(const tuning::Profile& profile) const;

  // The CPU and memory managers refuse to start from a state saved under other settings, and a running kubelet would
  // write it again. So this drop-in for its unit removes the state as it next starts, and then itself.
  [[nodiscard]] Item ResetAtNextStart() const;
  [[nodiscard]] bool reset_pending() const { return system_.host.Has(ResetAtNextStart().knob.name); }
  [[nodiscard]] std::vector<std::string> StateFiles() const;
  // The CPU manager's policy when the kubelet last started. Nothing if it has not, since its state was removed.
  [[nodiscard]] std::optional<std::string> SavedCpuPolicy() const;

  // The path of a drop-in for its unit.
  [[nodiscard]] std::string UnitDropIn(std::string_view name) const;

 private:
  void ReadUnitFile(const std::string& path);
  void ReadOwnConfigs();

  const System& system_;
  const TuningOptions& options_;
  // Its unit's ExecStart, apart from berth's change.
  std::string command_;
  // The folder of drop-ins that it reads without berth's help, or empty.
  std::string config_dir_;
  std::string config_file_ = "/var/lib/kubelet/config.yaml";
  // Its configuration and drop-ins, apart from berth's, as JSON and in the order in which they apply.
  std::vector<std::string> own_configs_;
  // Why any of them could not be read.
  std::vector<std::string> unread_;
  // Those of its flags that outrank a profile's settings.
  std::set<std::string_view> overrides_;
};

}  // namespace berth::agent
