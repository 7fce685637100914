#include "base/descriptor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace berth {

std::unexpected<Error> SystemFailure(std::string_view what) {
  return Fail(fmt::format("{}: {}", what, std::generic_category().message(errno)));
}

Result<> Descriptor::Write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = write(fd_, text.data(), text.size());
    if (written < 0 && errno != EINTR) return SystemFailure("cannot write");
    if (written > 0) text.remove_prefix(static_cast<size_t>(written));
  }
  return {};
}

std::string Descriptor::ReadAll() const {
  std::string text;
  std::array<char, 4096> buffer{};
  while (true) {
    const ssize_t count = read(fd_, buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return text;
    if (count > 0) text.append(buffer.data(), static_cast<size_t>(count));
  }
}

void Descriptor::Close() {
  if (fd_ >= 0) close(std::exchange(fd_, -1));
}

}  // namespace berth
