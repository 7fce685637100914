#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/dra/claim.h"
#include "agent/node/part.h"
#include "agent/runtime/cdi.h"
#include "agent/runtime/program.h"
#include "k8s/runtime/waiting.h"

// NVIDIA's Multi-Process Service, through which a claim's use of a GPU is limited.
namespace berth::agent::plugin {

inline constexpr std::string_view kMpsControl = "nvidia-cuda-mps-control";

struct MpsLimits {
  // For each process.
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> thread_percentage;
  // Processes of different users may use the GPU at once.
  bool multi_user = false;

  bool operator==(const MpsLimits&) const = default;
};

// What a grant's share and its GpuConfig ask of MPS, on a device with that much memory. Nothing if it is not needed.
// Parameters that berth cannot honour are an error.
Result<std::optional<MpsLimits>> LimitsOf(const dra::Grant& grant, int64_t device_memory_bytes);

// One claim's control daemon. Claims share none, so that a fault in one workload ends no other.
class Mps {
 public:
  struct Device {
    std::string uuid;
    MpsLimits limits;
  };

  Mps(const Context& context, const std::string& claim_uid);

  // Gives what it still waits for, or an empty text once the limits hold.
  live::Task<Result<std::string>> Ensure(std::vector<Device> devices);
  live::Attempt Remove();
  void AddClientEdits(const std::vector<Device>& devices, ContainerEdits& edits) const;

 private:
  [[nodiscard]] Result<> Start(Program control, const std::vector<Device>& devices) const;
  // Sets them for servers to come and for any that has started already, and reads them back.
  [[nodiscard]] live::Attempt SetLimits(const Program& control, const std::vector<Device>& devices) const;

  const Context& context_;
  std::filesystem::path pipes_;
  std::filesystem::path shared_memory_;
  // Exists once the running daemon has been told the limits.
  std::filesystem::path limited_;
  Daemon daemon_;
};

}  // namespace berth::agent::plugin
