#pragma once

#include <string>
#include <vector>

#include "agent/tuning/item.h"
#include "agent/tuning/record.h"
#include "agent/tuning/system.h"
#include "base/result.h"

namespace berth::agent {

struct Changes {
  struct Change {
    Knob knob;
    KnobValue from;
    KnobValue to;
    // It had been set before.
    bool again = false;

    // On one line.
    [[nodiscard]] std::string Describe() const;
  };

  std::vector<Change> made;
  // Each says why an item that may be left out was.
  std::vector<std::string> skipped;
  // Each names an item that only a reboot can bring about.
  std::vector<std::string> postponed;
};

// Gives every item its value, and every other knob of `record` its original one. After a failure the host is as it was.
// `record` follows, and is saved before the first change so that a crash loses no original; the caller saves it after.
Result<Changes> Converge(const System& system, const std::vector<Item>& items, UndoRecord& record);

}  // namespace berth::agent
