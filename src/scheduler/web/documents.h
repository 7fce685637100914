#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "scheduler/web/snapshot.h"

// The JSON that the page reads. It is for the page of the same build alone. Times are in Unix milliseconds.
namespace berth::web {

inline constexpr size_t kMostWaitsShown = 2000;

// Where more gangs wait than are shown, those whose name, queue or reason contains `sought` come first, and each queue
// has the front of its line shown.
std::string StateDocument(const Snapshot& snapshot, std::string_view sought = {});
// The devices and pods of one node, or nothing if there is no such node.
std::optional<std::string> NodeDocument(const Snapshot& snapshot, std::string_view name);

}  // namespace berth::web
