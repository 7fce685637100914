#include "base/input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string_view>

#include "base/descriptor.h"

namespace berth {
namespace {

std::unexpected<Error> LargerThan(size_t most_bytes, std::string_view name) {
  const bool mebibytes = most_bytes >> 20U > 0;
  return Fail(
      fmt::format("{}: larger than {} {}", name, most_bytes >> (mebibytes ? 20U : 10U), mebibytes ? "MiB" : "KiB"));
}

Result<std::string> ReadToEnd(int fd, std::string_view name, size_t most_bytes) {
  std::string bytes;
  if (struct stat status{}; fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
    if (std::cmp_greater(status.st_size, most_bytes)) return LargerThan(most_bytes, name);
    bytes.reserve(status.st_size);
  }
  std::array<char, 4096> buffer{};
  while (true) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemFailure(name);
    if (bytes.size() + count > most_bytes) return LargerThan(most_bytes, name);
    bytes.append(buffer.data(), count);
  }
}

}  // namespace

Result<std::string> ReadFileUpTo(const std::string& path, size_t most_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? ReadToEnd(file.get(), path, most_bytes) : SystemFailure(path);
}

Result<std::string> ReadInputUpTo(const std::string& path, size_t most_bytes) {
  return path == "-" ? ReadToEnd(STDIN_FILENO, "<stdin>", most_bytes) : ReadFileUpTo(path, most_bytes);
}

}  // namespace berth
