#include "agent/cuda/scratch.h"

#include <cstdlib>
#include <string>
#include <system_error>

namespace berth::agent::cuda {

Scratch::Scratch() {
  std::string name = "/dev/shm/berth-probe-XXXXXX";
  if (mkdtemp(name.data()) != nullptr) path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

Result<> Scratch::LinkLibraries(const Host& host, const DriverFiles& driver) const {
  if (path_.empty()) return Fail("cannot make a folder in /dev/shm");
  for (const Mount& mount : driver.mounts) {
    const std::filesystem::path name = std::filesystem::path(mount.path).filename();
    std::error_code error;
    if (name.native().contains(".so")) std::filesystem::create_symlink(host.At(mount.host_path), path_ / name, error);
    if (error && error != std::errc::file_exists) return Fail("cannot link " + name.string() + ": " + error.message());
  }
  return {};
}

}  // namespace berth::agent::cuda
