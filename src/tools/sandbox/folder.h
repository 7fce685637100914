#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/result.h"
#include "tools/sandbox/system.h"

namespace berth::sandbox {

// Where a sandbox keeps its files. A lock file marks the folder as a sandbox's, and the supervisor holds that lock for
// as long as it lives.
class Folder {
 public:
  explicit Folder(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Exists once the sandbox is ready.
  [[nodiscard]] std::filesystem::path kubeconfig() const { return path_ / "kubeconfig"; }
  // A kubeconfig for each.
  [[nodiscard]] std::filesystem::path tenants() const { return path_ / "tenants"; }
  // Keys, sockets and etcd's data.
  [[nodiscard]] std::filesystem::path state() const { return path_ / "state"; }
  // Holds the address of the dashboard, if there is a scheduler.
  [[nodiscard]] std::filesystem::path dashboard() const { return state() / "dashboard"; }
  [[nodiscard]] std::filesystem::path log(std::string_view program) const;

  [[nodiscard]] bool IsClaimed() const;
  // Fails if the folder is another user's, or anyone may write to it.
  [[nodiscard]] Result<> RequirePrivate() const;
  // Makes and marks the folder if need be. Fails if it holds files but is not a sandbox's.
  [[nodiscard]] Result<> Claim() const;

  // The lock, or nothing if another process has it. It is not passed on to children.
  [[nodiscard]] Result<std::optional<Descriptor>> TryLock() const;
  // The process that has the lock, which is zero or less if it is in another PID namespace. Not for the holder to call:
  // that would release the lock.
  [[nodiscard]] std::optional<pid_t> LockHolder() const;

  // For the holder of the lock. Prepare clears what an earlier sandbox left. Remove deletes the sandbox's files, and
  // then the folder if it is empty and Claim made it.
  [[nodiscard]] Result<> Prepare() const;
  [[nodiscard]] Result<> Remove() const;

 private:
  [[nodiscard]] std::filesystem::path logs() const { return path_ / "logs"; }
  [[nodiscard]] std::filesystem::path lock() const { return path_ / "berth-sandbox.lock"; }
  [[nodiscard]] Result<> RemoveContents() const;

  std::filesystem::path path_;
};

}  // namespace berth::sandbox
