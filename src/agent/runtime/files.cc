#include "agent/runtime/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace berth::agent {

Result<> EnsureText(const Host& host, const std::filesystem::path& file, std::string_view text) {
  if (const Result<std::string> present = host.Read(file); present && *present == text) return {};
  return host.Replace(file, text);
}

Result<> EnsureFolder(const Host& host, const std::filesystem::path& folder, std::filesystem::perms mode) {
  std::error_code error;
  const std::filesystem::path here = host.At(folder);
  if (std::filesystem::create_directories(here, error)) std::filesystem::permissions(here, mode, error);
  if (error) return Fail(fmt::format("cannot make {}: {}", folder.native(), error.message()));
  return {};
}

Result<> LabelForContainers(const Host& host, const std::filesystem::path& path) {
  constexpr std::string_view kLabel = "system_u:object_r:container_file_t:s0";
  if (!host.Has("/sys/fs/selinux/enforce")) return {};
  if (setxattr(host.At(path).c_str(), "security.selinux", kLabel.data(), kLabel.size(), 0) == 0) return {};
  return SystemFailure("cannot give " + path.string() + " its SELinux label");
}

Result<> RemoveFiles(const Host& host, const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::remove_all(host.At(path.parent_path()) / path.filename(), error);
  if (error) return Fail(fmt::format("cannot remove {}: {}", path.native(), error.message()));
  return {};
}

Result<std::optional<FileLock>> TryLock(const Host& host, const std::filesystem::path& file, Sharing sharing) {
  if (Result<> made = EnsureFolder(host, file.parent_path()); !made) return std::unexpected(made.error());
  FileLock lock(open(host.At(file).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) return SystemFailure("cannot open " + file.string());
  if (flock(lock.get(), LOCK_NB | (sharing == Sharing::kShared ? LOCK_SH : LOCK_EX)) == 0) {
    return std::optional<FileLock>(std::move(lock));
  }
  if (errno == EWOULDBLOCK) return std::optional<FileLock>();
  return SystemFailure("cannot lock " + file.string());
}

}  // namespace berth::agent
