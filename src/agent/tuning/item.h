#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/tuning/system.h"
#include "base/result.h"
#include "model/tuning/settings.h"

namespace berth::agent {

// One thing on a host that can be read, set, and set back.
struct Knob {
  enum class Kind : uint8_t {
    // Under /proc or /sys.
    kKernelFile,
    // A configuration file that is all berth's.
    kFile,
    // Through grubby: the kernel arguments with any of the keys that `name` lists, and the default kernel's path.
    kBootArgs,
    kDefaultKernel,
    // An interface's number of combined channels.
    kChannels,
    // Whether a systemd unit is "enabled" or "disabled".
    kUnit,
    // The SCHED_FIFO priority of the process with that id, or 0.
    kPriority,
  };

  Kind kind = Kind::kKernelFile;
  std::string name;

  // For people.
  [[nodiscard]] std::string Describe() const;
  auto operator<=>(const Knob&) const = default;
};

// Absent for a file that does not exist.
using KnobValue = std::optional<std::string>;

// An error means that the host does not have it, or not now.
Result<KnobValue> ReadKnob(const System& system, const Knob& knob);
Result<> WriteKnob(const System& system, const Knob& knob, const KnobValue& value);

// A knob with the value that it should have.
struct Item {
  Knob knob;
  KnobValue value;
  tuning::Need need = tuning::Need::kRequired;
  tuning::Form form = tuning::Form::kText;
  bool fleeting = false;
  // What it is one of, such as the pattern that it matched. Empty if it stands alone.
  std::string family;

  [[nodiscard]] bool MetBy(const KnobValue& actual) const;
};

// One of the files that `setting` names.
Item KernelFile(const std::string& path, const tuning::Setting& setting);

// A file of berth's own, with a first line that says so.
Item OwnFile(std::string path, std::string_view text);

}  // namespace berth::agent
