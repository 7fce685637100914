// libFuzzer's entry points. It leaves flags with two dashes alone, so --target=NAME chooses the parser.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "base/check.h"
#include "fuzz/targets.h"

namespace berth::fuzz {
namespace {

using Target = void (*)(std::string_view);

// Each has a folder of its name in seeds/.
constexpr std::pair<std::string_view, Target> kTargets[] = {
    {"--target=cel", FuzzCel},           {"--target=cpu_set", FuzzCpuSet},    {"--target=csv", FuzzCsv},
    {"--target=manifest", FuzzManifest}, {"--target=protobuf", FuzzProtobuf}, {"--target=quantity", FuzzQuantity},
    {"--target=watch", FuzzWatch}};

Target chosen_target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const std::string_view argument : std::span(*argv, *argc)) {
    for (const auto& [flag, target] : kTargets) {
      if (argument == flag) chosen_target = target;
    }
  }
  Check(chosen_target != nullptr, "--target=NAME names a folder of tests/fuzz/seeds");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_target({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace berth::fuzz
