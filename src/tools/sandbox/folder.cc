#include "tools/sandbox/folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace berth::sandbox {
namespace {

namespace fs = std::filesystem;

// The lock file's text if the folder is the sandbox's to remove. Otherwise the file is empty.
constexpr std::string_view kMadeByBerth = "berth sandbox up made this folder\n";

struct flock WholeFile() { return {.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

}  // namespace

Folder::Folder(const fs::path& path) : path_(fs::absolute(path).lexically_normal()) {
  if (!path_.has_filename()) path_ = path_.parent_path();
}

fs::path Folder::log(std::string_view program) const { return logs() / fmt::format("{}.log", program); }

bool Folder::IsClaimed() const {
  std::error_code unreadable;
  return fs::is_regular_file(fs::symlink_status(lock(), unreadable));
}

Result<> Folder::RequirePrivate() const {
  struct stat status = {};
  if (stat(path_.c_str(), &status) != 0) return SystemFailure("cannot read " + path_.string());
  if (!S_ISDIR(status.st_mode)) return Fail(fmt::format("{} is not a folder", path_.string()));
  if (status.st_uid != geteuid()) return Fail(fmt::format("{} belongs to another user", path_.string()));
  if ((status.st_mode & S_IWOTH) != 0) return Fail(fmt::format("every user can write to {}", path_.string()));
  return {};
}

Result<> Folder::Claim() const {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);  // If this fails, so does mkdir.
  const bool made = mkdir(path_.c_str(), S_IRWXU) == 0;
  if (!made && errno != EEXIST) return SystemFailure("cannot make " + path_.string());
  if (auto safe = RequirePrivate(); !safe) return safe;

  const bool empty = fs::is_empty(path_, error);
  if (IsClaimed()) return {};
  if (!empty) return Fail(fmt::format("{} holds other files; a sandbox needs a new or empty folder", path_.string()));
  return WritePrivateFile(lock(), made ? kMadeByBerth : "");
}

Result<std::optional<Descriptor>> Folder::TryLock() const {
  Descriptor file(open(lock().c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  if (!file) return SystemFailure("cannot open " + lock().string());
  struct flock range = WholeFile();
  if (fcntl(file.get(), F_SETLK, &range) != 0) {
    if (errno == EAGAIN || errno == EACCES) return std::nullopt;
    return SystemFailure("cannot lock " + lock().string());
  }
  // The last holder may have removed the file between the two calls above.
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 || status.st_nlink == 0) return std::nullopt;
  return file;
}

std::optional<pid_t> Folder::LockHolder() const {
  const Descriptor file(open(lock().c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  struct flock range = WholeFile();
  if (!file || fcntl(file.get(), F_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  return range.l_pid;
}

Result<> Folder::Prepare() const {
  if (auto removed = RemoveContents(); !removed) return removed;
  for (const fs::path& folder : {tenants(), state(), logs()}) {
    if (mkdir(folder.c_str(), S_IRWXU) != 0) return SystemFailure("cannot make " + folder.string());
  }
  return {};
}

Result<> Folder::Remove() const {
  if (auto removed = RemoveContents(); !removed) return removed;
  std::error_code unreadable;
  const bool made = fs::file_size(lock(), unreadable) == kMadeByBerth.size();
  if (unlink(lock().c_str()) != 0) return SystemFailure("cannot remove " + lock().string());
  if (made) rmdir(path_.c_str());  // Fails, rightly, if someone has put files of their own there.
  return {};
}

Result<> Folder::RemoveContents() const {
  for (const fs::path& entry : {kubeconfig(), tenants(), state(), logs()}) {
    std::error_code error;
    fs::remove_all(entry, error);
    if (error) return Fail(fmt::format("cannot remove {}: {}", entry.string(), error.message()));
  }
  return {};
}

}  // namespace berth::sandbox
