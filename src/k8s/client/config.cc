#include "k8s/client/config.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "k8s/client/kubeconfig.h"
#include "k8s/client/url.h"

namespace berth::kube {
namespace {

std::string Variable(const ConfigSource& source, std::string_view name) {
  const std::string* value = Find(source.environment, name);
  return value == nullptr ? "" : *value;
}

std::vector<std::string> KubeconfigPaths(const ConfigSource& source) {
  if (!source.kubeconfig.empty()) return {source.kubeconfig};
  const std::string listed = Variable(source, "KUBECONFIG");
  const std::string home = Variable(source, "HOME");
  std::vector<std::string> paths;
  for (const std::string_view path : SplitAt(listed, ':')) paths.emplace_back(path);
  if (listed.empty() && !home.empty()) paths.push_back(home + "/.kube/config");
  std::erase_if(paths, [](const std::string& path) {
    std::error_code ignored;
    return !std::filesystem::exists(path, ignored);
  });
  return paths;
}

Result<Config> InClusterConfig(const ConfigSource& source) {
  const Url server{.scheme = "https",
                   .host = Variable(source, "KUBERNETES_SERVICE_HOST"),
                   .port = Variable(source, "KUBERNETES_SERVICE_PORT")};
  if (server.host.empty() || server.port.empty()) {
    return Fail("no cluster is configured: give --kubeconfig, set $KUBECONFIG, create ~/.kube/config, or run in a pod");
  }
  const std::string& folder = source.service_account_folder;
  Config config{.server = server.ToString(),
                .authority = {.file = folder + "/ca.crt"},
                .proxy = ProxyFromEnvironment(server, source.environment),
                .token_file = folder + "/token",
                .in_cluster = true};
  if (const Result<std::string> token = ReadWholeFile(config.token_file); !token) {
    return Fail("there is no kubeconfig, and the pod has no service account token: " + token.error().message);
  }
  std::string ns = Variable(source, "POD_NAMESPACE");
  if (ns.empty()) ns = Trimmed(ReadWholeFile(folder + "/namespace").value_or(""));
  if (!ns.empty()) config.ns = ns;
  return config;
}

Result<> ApplyFlags(const ConfigSource& source, Config& config) {
  if (!source.ns.empty()) config.ns = source.ns;
  Impersonation& other = config.impersonate;
  if (!source.impersonate.user.empty()) other.user = source.impersonate.user;
  if (!source.impersonate.groups.empty()) other.groups = source.impersonate.groups;
  if (other.user.empty() && (!other.uid.empty() || !other.groups.empty() || !other.extra.empty())) {
    return Fail("impersonating a group, a uid or extra fields needs a user to impersonate too");
  }
  if (HasControlCharacter(other.user) || std::ranges::any_of(other.groups, HasControlCharacter)) {
    return Fail("a name to impersonate has a control character");
  }
  return {};
}

}  // namespace

StringMap<std::string> ProcessEnvironment() {
  StringMap<std::string> variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

Result<Config> LoadConfig(const ConfigSource& source) {
  Kubeconfig merged;
  for (const std::string& path : KubeconfigPaths(source)) {
    if (const Result<> added = merged.Add(path); !added) return std::unexpected(added.error());
  }
  // Whoever named a file or a context means no other cluster.
  const bool chosen = !source.kubeconfig.empty() || !source.context.empty() || !merged.empty();
  Result<Config> config = chosen ? merged.Resolve(source.context, source.environment) : InClusterConfig(source);
  if (!config) return config;
  if (const Result<> applied = ApplyFlags(source, *config); !applied) return std::unexpected(applied.error());
  return config;
}

}  // namespace berth::kube
