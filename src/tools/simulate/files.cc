#include "tools/simulate/files.h"

#include <cstdio>
#include <memory>

#include "base/descriptor.h"

namespace berth::simulate {

Result<> WriteFile(const std::string& path, std::string_view text) {
  const auto close = [](std::FILE* opened) { (void)std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> owned(path == "-" ? nullptr : std::fopen(path.c_str(), "wb"));
  std::FILE* const file = path == "-" ? stdout : owned.get();
  if (file == nullptr || std::fwrite(text.data(), 1, text.size(), file) != text.size() || std::fflush(file) != 0) {
    return SystemFailure(path == "-" ? "<stdout>" : path);
  }
  return {};
}

}  // namespace berth::simulate
