#include "agent/inspect/runtime.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/node/containerd.h"
#include "base/text.h"

namespace berth::agent {
namespace {

using Release = std::pair<int64_t, int64_t>;

// The first two numbers of "v1.7.24~ds1".
Release ReleaseOf(std::string_view version) {
  if (version.starts_with('v')) version.remove_prefix(1);
  const std::vector<std::string_view> parts = SplitAt(version.substr(0, version.find_first_not_of("0123456789.")), '.');
  const auto number = [&](size_t i) { return i < parts.size() ? ParseWholeNumber(parts[i]).value_or(0) : 0; };
  return {number(0), number(1)};
}

Result<> CheckContainerd(const Host& host, std::string_view version) {
  const std::string advice =
      fmt::format("in the CRI section of {} and restart it", ContainerdConfigPath(host).string());
  const std::optional<Words> enabled = ContainerdSetting(host, "enable_cdi");
  if (enabled ? *enabled != Words{"true"} : ReleaseOf(version) < Release(2, 0)) {
    return Fail(fmt::format("containerd {} has CDI off; set enable_cdi = true {}", version, advice));
  }
  const std::optional<Words> folders = ContainerdSetting(host, "cdi_spec_dirs");
  const auto is_ours = [&](const std::string& folder) { return host.Resolve(folder) == host.Resolve(host.cdi_folder); };
  if (!folders || std::ranges::any_of(*folders, is_ours)) return {};
  return Fail(fmt::format("containerd does not read {}; add it to cdi_spec_dirs {}", host.cdi_folder.string(), advice));
}

}  // namespace

Result<> CheckCdi(const Host& host, std::string_view runtime) {
  if (runtime.empty()) return Fail("the Node does not yet say which container runtime it has");
  const size_t mark = runtime.find("://");
  const std::string_view name = runtime.substr(0, mark);
  const std::string_view version = mark == std::string_view::npos ? "" : runtime.substr(mark + 3);
  if (name != "containerd" && name != "cri-o") {
    return Fail(fmt::format("{} is not known to support CDI; if it does, set assumeCDI: true", runtime));
  }
  const Release least = name == "containerd" ? Release(1, 7) : Release(1, 28);
  if (ReleaseOf(version) < least) {
    return Fail(
        fmt::format("{} {} cannot use CDI; {}.{} or newer is needed", name, version, least.first, least.second));
  }
  return name == "containerd" ? CheckContainerd(host, version) : Result<>();
}

}  // namespace berth::agent
