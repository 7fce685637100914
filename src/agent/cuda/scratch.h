#pragma once

#include <filesystem>

#include "agent/node/driver_files.h"
#include "agent/node/host.h"
#include "base/result.h"

namespace berth::agent::cuda {

// A folder of this process's own, which goes with this object. It is in /dev/shm, which even the agent's pod may write.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Empty if it could not be made.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Fills it with links to the libraries that a container would get.
  [[nodiscard]] Result<> LinkLibraries(const Host& host, const DriverFiles& driver) const;

 private:
  std::filesystem::path path_;
};

}  // namespace berth::agent::cuda
