#include "model/workload/accelerators.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace berth::workload {

bool NamesAnAccelerator(std::string_view name) {
  const size_t slash = name.find('/');
  if (slash == std::string_view::npos) return false;
  std::string kind(name.substr(slash + 1));
  std::ranges::transform(kind, kind.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  // Such as volcano.sh/vgpu-memory, which measures a GPU and does not count them.
  if (kind.contains("mem") || kind.contains("cores")) return false;
  constexpr std::array kKinds = {"gpu", "tpu", "npu", "mig-", "gaudi", "neuron", "ascend", "i915", "fpga", "mlu"};
  return std::ranges::any_of(kKinds, [&](const char* each) { return kind.contains(each); });
}

}  // namespace berth::workload
