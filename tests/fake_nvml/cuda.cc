// libcuda, on the host's memory. A GPU's "cudaError" fails cuInit, and with "miscalculates" its kernel is wrong.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "agent/cuda/abi.h"
#include "world.h"

namespace berth::agent::cuda::abi {

extern "C" {
#define BERTH_CUDA_DECLARE(name, ...) Status name(__VA_ARGS__);
BERTH_CUDA_FUNCTIONS(BERTH_CUDA_DECLARE)
#undef BERTH_CUDA_DECLARE
}

namespace {

using nvml::abi::Json;

// Longer copies are cut short, so that tests are quick.
constexpr size_t kMostCopied = 4096;

// The GPU that CUDA_VISIBLE_DEVICES names, or else the first.
Json VisibleGpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  Json found;
  nvml::abi::VisitMachine([&](const Json& machine) {
    found = machine.at("gpus").at(0);
    for (const Json& gpu : machine.at("gpus")) {
      if (visible && gpu.at("uuid") == visible) found = gpu;
    }
    return kSuccess;
  });
  return found;
}

// What the stand-in for the MPS daemon was told, or zero.
size_t MpsLimit() {
  const char* pipes = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  if (!pipes) return 0;
  std::string command;
  std::string device;
  size_t mebibytes = 0;
  std::ifstream(std::string(pipes) + "/commands") >> command >> device >> mebibytes;
  return mebibytes << 20U;
}

void* MemoryAt(Address address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

Status Copy(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, std::min(bytes, kMostCopied));
  return kSuccess;
}

}  // namespace

Status cuInit(unsigned /*flags*/) { return VisibleGpu().value("cudaError", 0); }
Status cuDeviceGet(int* /*device*/, int /*ordinal*/) { return kSuccess; }

Status cuDevicePrimaryCtxRetain(void** /*context*/, int /*device*/) {
  std::ofstream(nvml::abi::FileOf("context-" + std::to_string(getpid()))) << VisibleGpu().value("uuid", "");
  return kSuccess;
}

Status cuCtxSetCurrent(void* /*context*/) { return kSuccess; }
Status cuCtxSynchronize() { return kSuccess; }
Status cuModuleLoadData(void** /*module*/, const void* /*image*/) { return kSuccess; }
Status cuModuleGetFunction(void** /*function*/, void* /*module*/, const char* /*name*/) { return kSuccess; }

Status cuLaunchKernel(void* /*function*/, Dimension /*blocks_x*/, Dimension /*blocks_y*/, Dimension /*blocks_z*/,
                      Dimension threads, Dimension /*threads_y*/, Dimension /*threads_z*/, unsigned /*shared*/,
                      void* /*stream*/, void** arguments, void** /*extra*/) {
  auto* values = static_cast<uint32_t*>(MemoryAt(*static_cast<Address*>(arguments[0])));
  for (Dimension i = 0; i < threads; ++i) values[i] = (3 * values[i]) + 1;
  if (VisibleGpu().value("miscalculates", false)) values[threads / 2] ^= 4U;
  return kSuccess;
}

Status cuMemAlloc_v2(Address* address, size_t bytes) {
  static size_t taken = 0;
  if (MpsLimit() > 0 && taken + bytes > MpsLimit()) return kOutOfMemory;
  taken += bytes;
  *address = reinterpret_cast<Address>(std::calloc(kMostCopied, 1));
  return kSuccess;
}

Status cuMemAllocHost_v2(void** memory, size_t /*bytes*/) {
  *memory = std::calloc(kMostCopied, 1);
  return kSuccess;
}

Status cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) { return Copy(MemoryAt(to), from, bytes); }
Status cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) { return Copy(to, MemoryAt(from), bytes); }
Status cuMemcpyDtoD_v2(Address to, Address from, size_t bytes) { return Copy(MemoryAt(to), MemoryAt(from), bytes); }

}  // namespace berth::agent::cuda::abi
