#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/node/host.h"
#include "agent/tuning/item.h"
#include "base/result.h"

namespace berth::agent {

// What a host was like before it was tuned, and how far the tuning has come. It is saved before anything is changed.
struct UndoRecord {
  struct Entry {
    Knob knob;
    KnobValue original;
    bool fleeting = false;
    // The host would not take the wanted value.
    bool refused = false;
    // The kernel that had the original no longer runs.
    bool outlived = false;

    bool operator==(const Entry&) const = default;
  };

  // The profile last applied. The revision is empty once it has been reverted.
  std::string profile;
  std::string revision;
  // In the order of their first writing.
  std::vector<Entry> entries;
  // Made for berth's files.
  std::set<std::string> folders;
  // A change was begun, and neither finished nor undone.
  bool unfinished = false;

  // The boot in which the record was saved.
  std::string boot_id;
  // A fingerprint of what takes a reboot, and the boot in which that last changed.
  std::string boot_settings;
  std::string staged_in;
  // The boot features that the host has, or will have, only because of berth.
  std::set<std::string> added_features;
  bool made_sentinel = false;

  // Fingerprints of what the kubelet would start with now, and of what it last started with. Empty for untuned.
  std::string kubelet_staged;
  std::string kubelet_started;

  bool operator==(const UndoRecord&) const = default;
};

std::string RecordPath(const Host& host);

// Nothing if the host has none. One that is damaged, or of a later format, is an error, and is left alone.
Result<std::optional<UndoRecord>> LoadRecord(const Host& host);
Result<> SaveRecord(const Host& host, const UndoRecord& record);
// Removes the folders that are empty, and forgets them.
void PruneFolders(const Host& host, UndoRecord& record);
// Notes the folders that writing `path` will make.
void NoteFolders(const Host& host, const std::string& path, UndoRecord& record);
void RemoveRecord(const Host& host, UndoRecord record);

}  // namespace berth::agent
