#include "agent/cuda/probe.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "agent/cuda/abi.h"

namespace berth::agent::cuda {
namespace {

using abi::Address;
using abi::Dimension;
using Outcome = Verdict::Outcome;

// values[i] = 3 * values[i] + 1, for one block. The driver compiles it for whichever GPU it has.
constexpr const char* kKernel = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry step(.param .u64 values) {
  .reg .b32 %r<4>;
  .reg .b64 %rd<5>;
  ld.param.u64 %rd1, [values];
  cvta.to.global.u64 %rd2, %rd1;
  mov.u32 %r1, %tid.x;
  mul.wide.u32 %rd3, %r1, 4;
  add.s64 %rd4, %rd2, %rd3;
  ld.global.u32 %r2, [%rd4];
  mad.lo.s32 %r3, %r2, 3, 1;
  st.global.u32 [%rd4], %r3;
  ret;
}
)";
constexpr Dimension kThreads = 256;

// Ends a test.
struct Stopped {
  Verdict verdict;
  abi::Status status = abi::kSuccess;
};

[[noreturn]] void Stop(const char* function, abi::Status status) {
  const std::string text = fmt::format("{} gave CUDA error {}", function, status);
  // A GPU that one process has to itself, or one that the compiler does not know, need not be faulty.
  const bool says_nothing = status == abi::kDeviceUnavailable || std::ranges::count(abi::kCompilerErrors, status) > 0;
  const char* advice = status == abi::kSystemNotReady   ? "; check nvidia-fabricmanager"
                       : status == abi::kDriverMismatch ? "; libcuda and the kernel module differ in version"
                                                        : "";
  throw Stopped{{says_nothing ? Outcome::kSkipped : Outcome::kFailed, text + advice}, status};
}

// Calling it throws Stopped unless the call succeeds.
template <typename... Parameters>
struct Function {
  void operator()(Parameters... arguments) const {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    void* address = library ? dlsym(library, name) : nullptr;
    if (!address) throw Stopped{{Outcome::kSkipped, dlerror()}};
    if (const abi::Status status = reinterpret_cast<abi::Status (*)(Parameters...)>(address)(arguments...))
      Stop(name, status);
  }
  const char* name;
};

#define BERTH_CUDA_DEFINE(name, ...) constexpr Function<__VA_ARGS__> name{#name};
BERTH_CUDA_FUNCTIONS(BERTH_CUDA_DEFINE)
#undef BERTH_CUDA_DEFINE

void OpenContext() {
  int device = 0;
  void* context = nullptr;
  cuInit(0);
  cuDeviceGet(&device, 0);
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxSetCurrent(context);
}

Address Allocate(size_t bytes) {
  Address address = 0;
  cuMemAlloc_v2(&address, bytes);
  return address;
}

double GigabytesPerSecond(size_t bytes, const std::function<void()>& copy) {
  constexpr int kCopies = 8;
  copy();
  cuCtxSynchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCopies; ++i) copy();
  cuCtxSynchronize();
  const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  return static_cast<double>(kCopies * bytes) / taken.count();
}

}  // namespace

std::string_view Verdict::word() const {
  constexpr std::array<std::string_view, 3> kWords = {"passed", "failed", "skipped"};
  return kWords.at(std::to_underlying(outcome));
}

Verdict StartCuda() try {
  cuInit(0);
  return {.detail = "CUDA starts"};
} catch (const Stopped& stopped) {
  return stopped.verdict;
}

Verdict RunKernel() try {
  OpenContext();
  void* module = nullptr;
  void* kernel = nullptr;
  cuModuleLoadData(&module, kKernel);
  cuModuleGetFunction(&kernel, module, "step");
  std::array<uint32_t, kThreads> values{};
  std::iota(values.begin(), values.end(), 0);
  Address on_gpu = Allocate(sizeof values);
  cuMemcpyHtoD_v2(on_gpu, values.data(), sizeof values);
  std::array<void*, 1> arguments = {&on_gpu};
  cuLaunchKernel(kernel, 1, 1, 1, kThreads, 1, 1, 0, nullptr, arguments.data(), nullptr);
  cuCtxSynchronize();
  cuMemcpyDtoH_v2(values.data(), on_gpu, sizeof values);
  for (uint32_t i = 0; i < kThreads; ++i) {
    const uint32_t right = (3 * i) + 1;
    if (values[i] != right)
      return {Outcome::kFailed, fmt::format("a kernel computed {} instead of {}", values[i], right)};
  }
  return {.detail = fmt::format("a kernel computed {} values correctly", kThreads)};
} catch (const Stopped& stopped) {
  return stopped.verdict;
}

Verdict MeasureBandwidth() try {
  // More than the largest GPU's cache.
  constexpr size_t kBytes = size_t{256} << 20U;
  OpenContext();
  void* on_host = nullptr;
  cuMemAllocHost_v2(&on_host, kBytes);
  const Address one = Allocate(kBytes);
  const Address other = Allocate(kBytes);
  const double up = GigabytesPerSecond(kBytes, [&] { cuMemcpyHtoD_v2(one, on_host, kBytes); });
  const double down = GigabytesPerSecond(kBytes, [&] { cuMemcpyDtoH_v2(on_host, one, kBytes); });
  // Each byte is read and written.
  const double within = GigabytesPerSecond(2 * kBytes, [&] { cuMemcpyDtoD_v2(other, one, kBytes); });
  return {.detail = fmt::format("memory {:.0f} GB/s, to the GPU {:.1f} GB/s, from it {:.1f} GB/s", within, up, down)};
} catch (const Stopped& stopped) {
  return stopped.verdict;
}

Verdict CheckMemoryLimit(int64_t limit_bytes) {
  bool small_fits = false;
  try {
    OpenContext();
    Allocate(limit_bytes / 16);
    small_fits = true;
    Allocate(limit_bytes);
    return {Outcome::kFailed, fmt::format("a process took more than its limit of {} MiB", limit_bytes >> 20)};
  } catch (const Stopped& stopped) {
    if (!small_fits || stopped.status != abi::kOutOfMemory) return stopped.verdict;
    return {.detail = fmt::format("a process was held to {} MiB", limit_bytes >> 20)};
  }
}

}  // namespace berth::agent::cuda
