#include "agent/runtime/hook.h"

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/runtime/files.h"

// The agent carries the program within itself, so that it stays one file.
asm(".pushsection .rodata\n"
    ".balign 8\n"
    "kBerthHookSize: .quad 1f - kBerthHookStart\n"
    "kBerthHookStart: .incbin \"" BERTH_HOOK_PROGRAM
    "\"\n"
    "1:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const uint64_t kBerthHookSize;
extern "C" __attribute__((visibility("hidden"))) const char kBerthHookStart[];  // NOLINT(modernize-avoid-c-arrays)

namespace berth::agent {
namespace {

constexpr const char* kHookInContainer = "/usr/libexec/berth-cuda-hook";
// In CUDA images' LD_LIBRARY_PATH, it comes before kCudaImageFolder.
constexpr const char* kCompatLinks = "/usr/local/nvidia/lib";

Result<> InstallHook(const Host& host, const std::filesystem::path& file) {
  const std::string_view program(kBerthHookStart, kBerthHookSize);
  if (host.Read(file).value_or("") == program) return {};
  // A container may start at any moment, so the file appears only once it can be run.
  const std::filesystem::path draft = file.string() + ".new";
  Result<> done = host.Replace(draft, program);
  if (done) done = LabelForContainers(host, draft);
  if (!done) return done;
  if (chmod(host.At(draft).c_str(), 0755) != 0 || rename(host.At(draft).c_str(), host.At(file).c_str()) != 0) {
    return SystemFailure("cannot install " + file.string());
  }
  return {};
}

}  // namespace

Result<> AddContainerHook(const Host& host, std::optional<int64_t> driver_branch, DriverFiles& driver) {
  const std::filesystem::path file = host.state_folder / "cuda-hook";
  if (Result<> installed = InstallHook(host, file); !installed) return installed;
  driver.mounts.push_back({.path = kHookInContainer, .host_path = file});
  driver.mounts.push_back({.path = kCompatLinks});
  driver.hook = {kHookInContainer, kCompatLinks};
  if (driver_branch) driver.hook.push_back(std::to_string(*driver_branch));
  return {};
}

}  // namespace berth::agent
