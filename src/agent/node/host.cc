#include "agent/node/host.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "base/text.h"

namespace berth::agent {
namespace {

// As Linux has it.
constexpr int kMostLinksFollowed = 40;

bool WriteDurably(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(fd, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(written);
  }
  return fchmod(fd, 0644) == 0 && fsync(fd) == 0;
}

void SyncFolder(const std::filesystem::path& folder) {
  const int fd = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return;
  fsync(fd);
  close(fd);
}

}  // namespace

std::filesystem::path Host::Resolve(const std::filesystem::path& path) const {
  std::deque<std::filesystem::path> rest(path.begin(), path.end());
  std::filesystem::path done = "/";
  for (int links = 0; !rest.empty();) {
    const std::filesystem::path part = std::move(rest.front());
    rest.pop_front();
    if (part.empty() || part == ".") continue;
    const std::filesystem::path next = part == ".." ? done.parent_path() : done / part;
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(root / next.relative_path(), not_a_link);
    if (not_a_link || next == "/") {
      done = next;
    } else if (++links <= kMostLinksFollowed) {
      rest.insert(rest.begin(), target.begin(), target.end());
    } else {
      return done / "too many symbolic links";
    }
  }
  return done;
}

std::filesystem::path Host::At(const std::filesystem::path& path) const {
  return root == "/" ? path : root / Resolve(path).relative_path();
}

bool Host::Has(const std::filesystem::path& path) const {
  std::error_code ignored;
  return std::filesystem::exists(At(path), ignored);
}

std::vector<std::string> Host::List(const std::filesystem::path& folder) const {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator each(At(folder), error), end; !error && each != end; each.increment(error)) {
    names.push_back(each->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Result<std::string> Host::Read(const std::filesystem::path& path) const { return ReadWholeFile(At(path)); }

Result<> Host::Replace(const std::filesystem::path& path, std::string_view text) const {
  const std::filesystem::path file = At(path);
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  // Its name ends in no extension that a reader of the folder looks for.
  std::string draft = file.parent_path() / ".berth-XXXXXX";
  const int fd = mkostemp(draft.data(), O_CLOEXEC);
  const bool replaced = fd >= 0 && WriteDurably(fd, text) && rename(draft.c_str(), file.c_str()) == 0;
  const int cause = errno;
  if (fd >= 0) close(fd);
  if (!replaced) {
    if (fd >= 0) unlink(draft.c_str());
    return Fail(fmt::format("writing {}: {}", file.string(), std::strerror(cause)));
  }
  SyncFolder(file.parent_path());
  return {};
}

std::string Host::BootId() const {
  return std::string(Trimmed(Read(proc_folder / "sys/kernel/random/boot_id").value_or("")));
}

}  // namespace berth::agent
