#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"

namespace berth::kube {

// PEM text, given in place or as a file that is read again from time to time.
struct Pem {
  std::string data;
  std::string file;

  [[nodiscard]] bool empty() const { return data.empty() && file.empty(); }
};

// A program that prints an ExecCredential.
struct ExecPlugin {
  std::string command;
  std::vector<std::string> args;
  // Each as NAME=value.
  std::vector<std::string> env;
  std::string api_version;
  std::string install_hint;
  // "Never", "IfAvailable" or "Always".
  std::string interactive_mode;
  // The `spec.cluster` that it is told, as JSON. Empty unless it asks for that.
  std::string cluster_info;
};

struct Impersonation {
  std::string user;
  std::string uid;
  std::vector<std::string> groups;
  StringMap<std::vector<std::string>> extra;
};

// Where the API server is, how to recognise it, and who to be.
struct Config {
  // A URL with a scheme and no final slash. It may have a path.
  std::string server;
  // Empty for the system's roots.
  Pem authority;
  std::string tls_server_name;
  bool insecure = false;
  // Empty for a direct connection. The environment is already taken into account.
  std::string proxy;

  Pem certificate;
  Pem key;
  std::string token;
  // Goes before `token` if it can be read.
  std::string token_file;
  std::string username;
  std::string password;
  std::optional<ExecPlugin> exec;
  Impersonation impersonate;

  // Of the context, or of the pod.
  std::string ns = "default";
  bool in_cluster = false;
};

// This process's environment variables.
StringMap<std::string> ProcessEnvironment();

struct ConfigSource {
  // As kubectl's --kubeconfig, --context and --namespace; empty if not given.
  std::string kubeconfig;
  std::string context;
  std::string ns;
  // As --as and --as-group.
  Impersonation impersonate;
  StringMap<std::string> environment = ProcessEnvironment();
  std::string service_account_folder = "/var/run/secrets/kubernetes.io/serviceaccount";
};

// Reads `kubeconfig`, else the files in $KUBECONFIG merged, else ~/.kube/config, else the pod's service account. With
// none of them it fails; no server is ever assumed.
Result<Config> LoadConfig(const ConfigSource& source);

}  // namespace berth::kube
