#include "agent/report/kubelet_policies.h"

#include <array>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/text.h"
#include "k8s/api/json.h"
#include "k8s/api/yaml.h"

namespace berth::agent {
namespace {

struct KubeletPolicy {
  const char* key;
  const char* flag;
  const char* fallback;
};

constexpr auto kKubeletPolicies = std::to_array<KubeletPolicy>({
    {"topologyManagerPolicy", "--topology-manager-policy", "none"},
    {"topologyManagerScope", "--topology-manager-scope", "container"},
    {"cpuManagerPolicy", "--cpu-manager-policy", "none"},
    {"memoryManagerPolicy", "--memory-manager-policy", "None"},
});

StringMap<std::string> FlagsIn(std::string_view command_line) {
  StringMap<std::string> flags;
  const std::vector<std::string_view> words = SplitAt(command_line, '\0');
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    if (equals != std::string_view::npos) {
      flags[std::string(words[i].substr(0, equals))] = words[i].substr(equals + 1);
    } else if (i + 1 < words.size()) {
      flags[std::string(words[i])] = words[i + 1];
    }
  }
  return flags;
}

std::optional<StringMap<std::string>> FindKubeletFlags(const Host& host) {
  const auto namespace_of = [&](const std::string& pid) {
    std::error_code ignored;
    return std::filesystem::read_symlink(host.At(host.proc_folder / pid / "ns") / "pid", ignored);
  };
  for (const std::string& pid : host.List(host.proc_folder)) {
    if (!ParseWholeNumber(pid) || host.Read(host.proc_folder / pid / "comm").value_or("") != "kubelet\n") continue;
    // A pod may run a program of that name too.
    if (namespace_of(pid) == namespace_of("1"))
      return FlagsIn(host.Read(host.proc_folder / pid / "cmdline").value_or(""));
  }
  return std::nullopt;
}

// Whether the file could be read.
bool ReadPolicyFile(const Host& host, const std::filesystem::path& file, StringMap<std::string>& policies) {
  const Result<api::Documents> read = api::ReadDocuments(host.At(file));
  if (!read || read->documents.empty()) return false;
  api::JsonParser parser;
  const Result<api::Json> config = parser.Parse(read->documents.front().json);
  if (!config || !config->is_object()) return false;
  for (const KubeletPolicy& policy : kKubeletPolicies) {
    const api::Json value = (*config)[policy.key];
    if (value.is_string() && !value.View().empty()) policies[policy.key] = value.View();
  }
  return true;
}

}  // namespace

StringMap<std::string> ReadKubeletPolicies(const Host& host) {
  const std::optional<StringMap<std::string>> running = FindKubeletFlags(host);
  StringMap<std::string> flags =
      running.value_or(StringMap<std::string>{{"--config", host.kubelet_root / "config.yaml"}});
  if (!host.kubelet_config.empty()) flags["--config"] = host.kubelet_config;

  StringMap<std::string> policies;
  for (const KubeletPolicy& policy : kKubeletPolicies) policies[policy.key] = policy.fallback;
  if (const std::string* file = Find(flags, "--config"); file && !ReadPolicyFile(host, *file, policies)) return {};
  if (const std::string* folder = Find(flags, "--config-dir")) {
    for (const std::string& name : host.List(*folder)) {
      if (name.ends_with(".conf")) ReadPolicyFile(host, std::filesystem::path(*folder) / name, policies);
    }
  }
  for (const KubeletPolicy& policy : kKubeletPolicies) {
    if (const std::string* value = Find(flags, policy.flag)) policies[policy.key] = *value;
  }
  return policies;
}

}  // namespace berth::agent
