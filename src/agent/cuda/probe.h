#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What the command `berth-agent probe` does. CUDA keeps a GPU open until its process ends, so only a child runs this.
namespace berth::agent::cuda {

struct Verdict {
  // kSkipped says nothing about the GPU: the test itself could not be made.
  enum class Outcome : uint8_t { kPassed, kFailed, kSkipped };
  Outcome outcome = Outcome::kPassed;
  std::string detail;

  // "passed", "failed" or "skipped"
  [[nodiscard]] std::string_view word() const;
};

// Each acts on the first visible GPU. This one makes no context, and so takes nothing from the GPU's users.
Verdict StartCuda();
Verdict RunKernel();
Verdict MeasureBandwidth();
// Whether a small allocation succeeds, and one above `limit_bytes` is refused.
Verdict CheckMemoryLimit(int64_t limit_bytes);

}  // namespace berth::agent::cuda
