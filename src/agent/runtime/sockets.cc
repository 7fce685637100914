#include "agent/runtime/sockets.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "agent/node/state.h"
#include "base/descriptor.h"

namespace berth::agent {

Listening ProbeSocket(const std::string& socket_path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_path.size() >= sizeof address.sun_path) return Listening::kUnknown;
  socket_path.copy(address.sun_path, socket_path.size());
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN) {
    return Listening::kYes;
  }
  return errno == ECONNREFUSED ? Listening::kNo : Listening::kUnknown;
}

std::string NewSocketName(std::string_view purpose) {
  return fmt::format("{}-{}-{:08x}.sock", kOwnSocketMark, purpose, std::random_device()());
}

void RemoveDeadSockets(const Host& host, const std::filesystem::path& own) {
  const std::string name = own.filename();
  const std::string_view prefix = std::string_view(name).substr(0, name.rfind('-') + 1);
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(host.At(own.parent_path()), error)) {
    const std::string other = entry.path().filename();
    if (other == name || !other.starts_with(prefix)) continue;
    if (ProbeSocket(entry.path()) == Listening::kNo) std::filesystem::remove(entry, error);
  }
}

}  // namespace berth::agent
