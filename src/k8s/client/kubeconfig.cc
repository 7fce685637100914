#include "k8s/client/kubeconfig.h"

#include <fmt/core.h>

#include "base/log.h"
#include "base/text.h"
#include "k8s/client/url.h"

namespace berth::kube {
namespace {

using api::Json;
using Folder = std::filesystem::path;

std::string PathIn(const Folder& folder, Json field) {
  return field.View().empty() ? "" : (folder / field.View()).string();
}

// For what goes into a header.
std::string OneLine(Json field) {
  const std::string_view text = Trimmed(field.View());
  if (HasControlCharacter(text)) field.Reject("has a control character");
  return std::string(text);
}

std::vector<std::string> OneLineEach(Json list) {
  std::vector<std::string> lines;
  for (const Json item : list.Items()) lines.push_back(OneLine(item));
  return lines;
}

Pem ReadPem(const Folder& folder, Json parent, const std::string& name) {
  const std::string data_name = name + "-data";
  const Json field = parent[data_name];
  const std::optional<std::string> data = FromBase64(field.View());
  if (!data) field.Reject("is not base64");
  Pem pem{.data = *data, .file = PathIn(folder, parent[name])};
  if (!pem.data.empty() && !pem.file.empty()) field.Reject("cannot be given together with " + name);
  return pem;
}

std::string ReadProxy(Json field) {
  std::string url = OneLine(field);
  if (!url.starts_with("http://") && !url.starts_with("https://") && !url.starts_with("socks5://")) {
    field.Reject("must start with http://, https:// or socks5://");
  }
  return url;
}

void ReadCluster(const Folder& folder, Json cluster, const StringMap<std::string>& environment, Config& config) {
  const Result<Url> server = Url::Parse(cluster["server"].View());
  if (!server) cluster["server"].Reject(server.error().message);
  config.server = server->ToString();
  config.authority = ReadPem(folder, cluster, "certificate-authority");
  config.tls_server_name = OneLine(cluster["tls-server-name"]);
  config.insecure = cluster["insecure-skip-tls-verify"].Bool();
  if (config.insecure && !config.authority.empty()) {
    cluster["insecure-skip-tls-verify"].Reject("cannot be set together with a certificate authority");
  }
  const Json proxy = cluster["proxy-url"];
  config.proxy = proxy.View().empty() ? ProxyFromEnvironment(*server, environment) : ReadProxy(proxy);
}

std::string ClusterInfo(Json cluster, const Pem& authority) {
  std::string info = R"({"server":)" + cluster["server"].Dump();
  for (const std::string_view name :
       {"tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"}) {
    if (const Json field = cluster[name]) info += fmt::format(R"(,"{}":{})", name, field.Dump());
  }
  // An unreadable file is reported when connecting.
  const std::string pem = authority.file.empty() ? authority.data : ReadWholeFile(authority.file).value_or("");
  if (!pem.empty()) info += fmt::format(R"(,"certificate-authority-data":"{}")", ToBase64(pem));
  for (const Json extension : cluster["extensions"].Items()) {
    if (extension["name"].View() == "client.authentication.k8s.io/exec" && extension["extension"]) {
      info += R"(,"config":)" + extension["extension"].Dump();
    }
  }
  return info + "}";
}

ExecPlugin ReadExec(const Folder& folder, Json exec) {
  const Json command = exec["command"];
  if (command.View().empty()) command.Reject("is required");
  ExecPlugin plugin{.command = command.View().contains('/') ? PathIn(folder, command) : command.String(),
                    .args = exec["args"].Strings(),
                    .api_version = exec["apiVersion"].String(),
                    .install_hint = exec["installHint"].String()};
  const bool beta = plugin.api_version == "client.authentication.k8s.io/v1beta1";
  if (!beta && plugin.api_version != "client.authentication.k8s.io/v1") {
    exec["apiVersion"].Reject("must be client.authentication.k8s.io/v1 or client.authentication.k8s.io/v1beta1");
  }
  const std::string_view mode = exec["interactiveMode"].View("IfAvailable");
  if (mode != "Never" && mode != "IfAvailable" && mode != "Always") {
    exec["interactiveMode"].Reject("must be Never, IfAvailable or Always");
  }
  plugin.interactive_mode = mode;
  for (const Json variable : exec["env"].Items()) {
    if (variable["name"].View().empty()) variable["name"].Reject("is required");
    plugin.env.push_back(fmt::format("{}={}", variable["name"].View(), variable["value"].View()));
  }
  return plugin;
}

void ReadCredentials(const Folder& folder, Json user, Config& config) {
  if (const Json provider = user["auth-provider"]) {
    provider.Reject(fmt::format("the \"{}\" provider is not supported; use an exec plugin", provider["name"].View()));
  }
  config.certificate = ReadPem(folder, user, "client-certificate");
  if (!config.certificate.empty()) {
    config.key = ReadPem(folder, user, "client-key");
    if (config.key.empty()) user["client-key"].Reject("is required with a client certificate");
  }
  config.token = OneLine(user["token"]);
  config.token_file = PathIn(folder, user["tokenFile"]);
  config.username = user["username"].String();
  config.password = user["password"].String();
  const bool has_token = !config.token.empty() || !config.token_file.empty();
  if (has_token && !config.username.empty()) user["username"].Reject("cannot be given together with a token");
  if (user["exec"] && !has_token && config.username.empty() && config.certificate.empty()) {
    config.exec = ReadExec(folder, user["exec"]);
  }
}

Impersonation ReadImpersonation(Json user) {
  Impersonation other{
      .user = OneLine(user["as"]), .uid = OneLine(user["as-uid"]), .groups = OneLineEach(user["as-groups"])};
  user["as-user-extra"].ForEachField(
      [&](std::string_view key, Json values) { other.extra.emplace(key, OneLineEach(values)); });
  return other;
}

// Asks for every field that berth may read, so that a review finds those spelt nearly so.
void AskForKnownFields(Json root) {
  const auto ask = [](Json map, std::string_view keys) {
    if (!map.is_object()) return;
    for (const std::string_view key : WordsIn(keys)) (void)map[key];
  };
  const auto ask_each = [&](std::string_view list, std::string_view field, std::string_view keys) {
    for (const Json item : root[list].Items()) {
      ask(item, "name");
      ask(item[field], keys);
    }
  };
  ask(root, "current-context");
  ask_each("contexts", "context", "cluster user namespace");
  ask_each(
      "clusters", "cluster",
      "server certificate-authority certificate-authority-data tls-server-name insecure-skip-tls-verify proxy-url");
  ask_each("users", "user",
           "client-certificate client-certificate-data client-key client-key-data token tokenFile username password "
           "exec as as-uid as-groups as-user-extra");
}

}  // namespace

std::unexpected<Error> Kubeconfig::File::Blame(const api::FieldError& error) const {
  return Fail(fmt::format("{}:{}: {}", path, document.LineOf(error.path()), error.what()));
}

Result<> Kubeconfig::Add(const std::string& path) {
  const Result<std::string> text = ReadWholeFile(path);
  if (!text) return Fail("kubeconfig: " + text.error().message);
  const Result<api::Documents> parsed = api::ParseDocuments(*text, path);
  if (!parsed) return std::unexpected(parsed.error());
  std::error_code ignored;
  File& file =
      files_.emplace_back(File{.path = path, .folder = std::filesystem::absolute(path, ignored).parent_path()});
  if (parsed->documents.empty()) return {};
  file.document = parsed->documents.front();
  const Result<Json> root = file.parser.Parse(file.document.json);
  if (!root) return Fail(fmt::format("{}: {}", path, root.error().message));
  const auto collect = [&](std::string_view list, std::string_view field, StringMap<Entry>& entries) {
    for (const Json item : (*root)[list].Items()) {
      entries.emplace(item["name"].View(), Entry{.file = &file, .value = item[field]});
    }
  };
  try {
    if ((*root)["kind"].View("Config") != "Config") (*root)["kind"].Reject("must be Config in a kubeconfig");
    if (current_context_.empty()) current_context_ = (*root)["current-context"].String();
    collect("contexts", "context", contexts_);
    collect("clusters", "cluster", clusters_);
    collect("users", "user", users_);
    // kubectl passes over an unknown field, so this is no error.
    for (const api::FieldError& doubt : file.parser.Review([&] { AskForKnownFields(*root); })) {
      LogWarning(file.Blame(doubt).error().message);
    }
  } catch (const api::FieldError& error) {
    return file.Blame(error);
  }
  return {};
}

Result<Config> Kubeconfig::Resolve(std::string context, const StringMap<std::string>& environment) const {
  std::string where;
  for (const File& file : files_) where += (where.empty() ? "" : ", ") + file.path;
  if (where.empty()) return Fail(fmt::format("there is no kubeconfig in which to look for context \"{}\"", context));
  if (context.empty()) context = current_context_;
  if (context.empty()) return Fail(where + ": current-context is not set; give --context");
  const Entry* chosen = Find(contexts_, context);
  if (chosen == nullptr) return Fail(fmt::format("{}: there is no context \"{}\"", where, context));

  const auto referred = [&](std::string_view field, const StringMap<Entry>& entries) {
    const Json name = chosen->value[field];
    const Entry* entry = Find(entries, name.View());
    if (entry == nullptr) name.Reject(fmt::format("there is no {} \"{}\"", field, name.View()));
    return entry;
  };
  Config config;
  const Entry* reading = chosen;
  try {
    if (const Json ns = chosen->value["namespace"]; !ns.View().empty()) config.ns = ns.String();
    const Entry* cluster = referred("cluster", clusters_);
    const Entry* user = chosen->value["user"].View().empty() ? nullptr : referred("user", users_);
    reading = cluster;
    ReadCluster(cluster->file->folder, cluster->value, environment, config);
    if (user == nullptr) return config;
    reading = user;
    config.impersonate = ReadImpersonation(user->value);
    if (config.server.starts_with("https:")) ReadCredentials(user->file->folder, user->value, config);
    if (config.exec && user->value["exec"]["provideClusterInfo"].Bool()) {
      reading = cluster;
      config.exec->cluster_info = ClusterInfo(cluster->value, config.authority);
    }
  } catch (const api::FieldError& error) {
    return reading->file->Blame(error);
  }
  return config;
}

}  // namespace berth::kube
