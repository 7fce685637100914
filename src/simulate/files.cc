#include "simulate/files.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "api/yaml.h"

namespace berth::simulate {
namespace {

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

OpenFile Open(const std::string& path, const char* mode, std::FILE* standard) {
  if (path == "-") return {standard, [](std::FILE*) { return 0; }};
  return {std::fopen(path.c_str(), mode), std::fclose};
}

std::unexpected<Error> SystemFailure(std::string_view name) {
  return Fail(fmt::format("{}: {}", name, std::generic_category().message(errno)));
}

}  // namespace

Result<std::string> ReadFile(const std::string& path, size_t most_bytes) {
  const std::string name = api::DisplayName(path);
  const OpenFile file = Open(path, "rb", stdin);
  if (!file) return SystemFailure(name);
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(file.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0) return SystemFailure(name);
    if (bytes.size() > most_bytes) return Fail(fmt::format("{}: larger than {} MiB", name, most_bytes >> 20));
  }
  return bytes;
}

Result<> WriteFile(const std::string& path, std::string_view text) {
  const OpenFile file = Open(path, "wb", stdout);
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() || std::fflush(file.get()) != 0) {
    return SystemFailure(path == "-" ? "<stdout>" : path);
  }
  return {};
}

}  // namespace berth::simulate
