#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "agent/node/host.h"

// The names of the agent's sockets in the kubelet's folders. They are short, since a socket's whole path must fit in
// 107 bytes.
namespace berth::agent {

// A plugin that was killed leaves its socket behind. The path is as this process sees it.
enum class Listening : uint8_t { kYes, kNo, kUnknown };
Listening ProbeSocket(const std::string& socket_path);

// "berth-PURPOSE-RANDOM.sock"
std::string NewSocketName(std::string_view purpose);

// Removes the sockets beside `own` that have the same purpose, and on which nobody listens.
void RemoveDeadSockets(const Host& host, const std::filesystem::path& own);

}  // namespace berth::agent
