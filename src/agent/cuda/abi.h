#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of libcuda's binary interface that berth uses.
namespace berth::agent::cuda::abi {

using Status = int;
inline constexpr Status kSuccess = 0;
inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kDeviceUnavailable = 46;
inline constexpr Status kSystemNotReady = 802;
inline constexpr Status kDriverMismatch = 803;
// No code for this GPU, invalid PTX, no compiler, PTX of a later version, and compiling switched off.
inline constexpr std::array<Status, 5> kCompilerErrors = {209, 218, 221, 222, 223};

using Address = unsigned long long;  // NOLINT(google-runtime-int): CUdeviceptr
using Dimension = unsigned;

}  // namespace berth::agent::cuda::abi

// X(name, parameter types...) for each function. All return a Status, and each `void*` but a copy's is a handle.
#define BERTH_CUDA_FUNCTIONS(X)                                                                                       \
  X(cuInit, unsigned)                                                                                                 \
  X(cuDeviceGet, int*, int)                                                                                           \
  X(cuDevicePrimaryCtxRetain, void**, int)                                                                            \
  X(cuCtxSetCurrent, void*)                                                                                           \
  X(cuCtxSynchronize)                                                                                                 \
  X(cuModuleLoadData, void**, const void*)                                                                            \
  X(cuModuleGetFunction, void**, void*, const char*)                                                                  \
  X(cuLaunchKernel, void*, Dimension, Dimension, Dimension, Dimension, Dimension, Dimension, unsigned, void*, void**, \
    void**)                                                                                                           \
  X(cuMemAlloc_v2, Address*, size_t)                                                                                  \
  X(cuMemAllocHost_v2, void**, size_t)                                                                                \
  X(cuMemcpyHtoD_v2, Address, const void*, size_t)                                                                    \
  X(cuMemcpyDtoH_v2, void*, Address, size_t)                                                                          \
  X(cuMemcpyDtoD_v2, Address, Address, size_t)
