#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "agent/node/host.h"
#include "base/descriptor.h"
#include "base/result.h"

// Changes to the host's files, each of which can be repeated.
namespace berth::agent {

// As Host::Replace, but leaves a file alone that already has that text.
Result<> EnsureText(const Host& host, const std::filesystem::path& file, std::string_view text);
Result<> EnsureFolder(const Host& host, const std::filesystem::path& folder,
                      std::filesystem::perms mode = std::filesystem::perms{0755});
// Lets containers use it, where SELinux is on.
Result<> LabelForContainers(const Host& host, const std::filesystem::path& path);
// A file, or a folder and all in it.
Result<> RemoveFiles(const Host& host, const std::filesystem::path& path);

// Held until it is destroyed, or this process ends in any way.
using FileLock = Descriptor;

enum class Sharing : uint8_t { kExclusive, kShared };

// Nothing while another holder, in this process or any other, is in the way.
Result<std::optional<FileLock>> TryLock(const Host& host, const std::filesystem::path& file,
                                        Sharing sharing = Sharing::kExclusive);

}  // namespace berth::agent
