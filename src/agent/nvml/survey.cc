#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "agent/nvml/session.h"

namespace berth::agent::nvml {
namespace {

// Above what any GPU has so far. Links that do not exist are refused one by one.
constexpr abi::U32 kMostLinks = 36;

// Each by NVML's number, in the spelling of NVIDIA's DRA driver.
constexpr auto kBrands = std::to_array<std::string_view>(
    {"Unknown", "Quadro", "Tesla", "NVS", "Grid", "GeForce", "Titan", "NvidiaVApps", "NvidiaVPC", "NvidiaVCS",
     "NvidiaVWS", "NvidiaCloudGaming", "QuadroRTX", "NvidiaRTX", "Nvidia", "GeForceRTX", "TitanRTX"});
constexpr auto kArchitectures =
    std::to_array<std::string_view>({"Unknown", "Unknown", "Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Ampere",
                                     "Ada Lovelace", "Hopper", "Blackwell"});
constexpr auto kAddressingModes = std::to_array<std::string_view>({"None", "HMM", "ATS"});

std::string WordAt(std::span<const std::string_view> words, abi::U32 number) {
  return std::string(words[number < words.size() ? number : 0]);
}

std::string AddressOf(const abi::PciInfo& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

void ReadFabric(const abi::Functions& call, abi::Device* device, Gpu& gpu) {
  abi::FabricInfo fabric{};
  if (call.nvmlDeviceGetGpuFabricInfo(device, &fabric) != abi::kSuccess || fabric.state == 0) return;
  const std::span<const uint8_t> id = fabric.clusterUuid;
  if (fabric.state != abi::kFabricComplete) {
    gpu.fabric_problem = "it has not yet registered with the NVLink fabric; check nvidia-fabricmanager";
  } else if (fabric.status != abi::kSuccess) {
    gpu.fabric_problem = Failure("registering with the NVLink fabric failed", fabric.status).error().message;
  } else if (std::ranges::any_of(id, [](uint8_t byte) { return byte != 0; })) {
    const auto hex = [&](size_t from, size_t size) {
      return fmt::format("{:02x}", fmt::join(id.subspan(from, size), ""));
    };
    gpu.clique =
        fmt::format("{}-{}-{}-{}-{}.{}", hex(0, 4), hex(4, 2), hex(6, 2), hex(8, 2), hex(10, 6), fabric.cliqueId);
  }
}

Result<Gpu> DescribeGpu(const abi::Functions& call, abi::U32 index, abi::Device*& device) {
  abi::U32 minor = 0;
  abi::Memory memory{};
  abi::PciInfo pci{};
  abi::Status status = call.nvmlDeviceGetHandleByIndex_v2(index, &device);
  if (!status) status = call.nvmlDeviceGetMinorNumber(device, &minor);
  if (!status) status = call.nvmlDeviceGetPciInfo_v3(device, &pci);
  if (!status) status = call.nvmlDeviceGetMemoryInfo_v2(device, &memory);
  // A GPU that shares the host's memory has none of its own to report.
  const bool shares_memory = status == abi::kNotSupported && pci.busId[0] != 0;
  if (status && !shares_memory) return Failure(fmt::format("GPU {}", index), status);

  Gpu gpu{.index = static_cast<int>(index),
          .minor = static_cast<int>(minor),
          .uuid = TextOf(call.nvmlDeviceGetUUID, device),
          .product = TextOf(call.nvmlDeviceGetName, device),
          .memory_bytes = static_cast<int64_t>(memory.total),
          .pci_address = AddressOf(pci)};
  if (gpu.uuid.empty()) return Fail(fmt::format("GPU {}: it has no UUID", index));
  abi::U32 number = 0;
  gpu.brand = WordAt(kBrands, call.nvmlDeviceGetBrand(device, &number) ? 0 : number);
  gpu.architecture = WordAt(kArchitectures, call.nvmlDeviceGetArchitecture(device, &number) ? 0 : number);
  if (abi::AddressingMode mode{}; call.nvmlDeviceGetAddressingMode(device, &mode) == abi::kSuccess) {
    gpu.addressing_mode = WordAt(kAddressingModes, mode.value);
  }
  call.nvmlDeviceGetCudaComputeCapability(device, &gpu.compute_major, &gpu.compute_minor);

  gpu.is_numa_node = call.nvmlDeviceGetNumaNodeId(device, &number) == abi::kSuccess || gpu.addressing_mode == "ATS";
  abi::U32 pending = 0;
  gpu.mig_capable = call.nvmlDeviceGetMigMode(device, &number, &pending) == abi::kSuccess;
  gpu.mig_enabled = gpu.mig_capable && number != 0;
  if (gpu.mig_enabled) gpu.mig_profiles = MigProfilesOf(call, device);
  ReadFabric(call, device, gpu);
  return gpu;
}

// Counts the active links to NVSwitches into `gpu`, and returns the address at the far end of each other one.
std::vector<std::string> FollowLinks(const abi::Functions& call, abi::Device* device, Gpu& gpu) {
  std::vector<std::string> ends;
  for (abi::U32 link = 0; link < kMostLinks; ++link) {
    abi::U32 active = 0;
    if (call.nvmlDeviceGetNvLinkState(device, link, &active) != abi::kSuccess || !active) continue;
    abi::U32 type = abi::kRemoteGpu;
    abi::PciInfo pci{};
    if (call.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &type) == abi::kSuccess && type == abi::kRemoteSwitch) {
      ++gpu.nvswitch_links;
    } else if (call.nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &pci) == abi::kSuccess) {
      ends.push_back(AddressOf(pci));
    }
  }
  return ends;
}

PciePath PathBetween(const abi::Functions& call, abi::Device* a, abi::Device* b) {
  // NVML numbers the same levels in tens.
  abi::U32 level = 0;
  if (call.nvmlDeviceGetTopologyCommonAncestor(a, b, &level) != abi::kSuccess) return PciePath::kSystem;
  return static_cast<PciePath>(std::min<abi::U32>(level / 10, std::to_underlying(PciePath::kSystem)));
}

void JoinIslands(std::vector<Gpu>& gpus, int a, int b) {
  for (Gpu& gpu : gpus) {
    if (gpu.island == std::max(a, b)) gpu.island = std::min(a, b);
  }
}

void ConnectGpus(const abi::Functions& call, const std::vector<abi::Device*>& devices, std::vector<Gpu>& gpus) {
  std::vector<std::vector<std::string>> ends(gpus.size());
  for (size_t i = 0; i < gpus.size(); ++i) {
    ends[i] = FollowLinks(call, devices[i], gpus[i]);
    gpus[i].island = gpus[i].minor;
  }
  for (size_t i = 0; i < gpus.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const int direct = static_cast<int>(std::ranges::count(ends[i], gpus[j].pci_address));
      const Peer peer{.path = PathBetween(call, devices[i], devices[j]),
                      .nvlinks = direct + std::min(gpus[i].nvswitch_links, gpus[j].nvswitch_links)};
      gpus[i].peers[gpus[j].uuid] = gpus[j].peers[gpus[i].uuid] = peer;
      if (peer.nvlinks > 0) JoinIslands(gpus, gpus[i].island, gpus[j].island);
    }
  }
}

}  // namespace

Result<Survey> Library::SurveyGpus() const {
  abi::U32 count = 0;
  if (const abi::Status status = state_->call.nvmlDeviceGetCount_v2(&count)) return Failure("counting GPUs", status);
  Survey survey;
  std::vector<abi::Device*> devices;
  for (abi::U32 index = 0; index < count; ++index) {
    abi::Device* device = nullptr;
    Result<Gpu> gpu = DescribeGpu(state_->call, index, device);
    if (!gpu) {
      survey.failures.push_back(gpu.error().message);
      continue;
    }
    devices.push_back(device);
    survey.gpus.push_back(*std::move(gpu));
  }
  ConnectGpus(state_->call, devices, survey.gpus);
  const std::scoped_lock lock(state_->mutex);
  for (size_t i = 0; i < devices.size(); ++i) state_->devices[survey.gpus[i].uuid] = devices[i];
  return survey;
}

}  // namespace berth::agent::nvml
