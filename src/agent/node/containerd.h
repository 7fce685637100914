#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "agent/node/commands.h"
#include "agent/node/host.h"

namespace berth::agent {

// It need not exist.
std::filesystem::path ContainerdConfigPath(const Host& host);

// The value, or the items of the array, that the configuration and its imports last give `key`, in any section.
std::optional<Words> ContainerdSetting(const Host& host, std::string_view key);

}  // namespace berth::agent
