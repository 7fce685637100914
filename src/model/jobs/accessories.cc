#include "model/jobs/accessories.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "model/jobs/documents.h"
#include "model/jobs/names.h"
#include "model/jobs/plugins.h"

namespace berth::jobs {
namespace {

using Kind = Accessory::Kind;

constexpr std::array<std::pair<api::Type, std::string_view>, 5> kAccessoryTypes = {{
    {{"v1", "ConfigMap"}, "configmaps"},
    {{"v1", "Secret"}, "secrets"},
    {{"v1", "Service"}, "services"},
    {{"networking.k8s.io/v1", "NetworkPolicy"}, "networkpolicies"},
    {{"v1", "PersistentVolumeClaim"}, "persistentvolumeclaims"},
}};

Accessory Make(const Job& job, Kind kind, std::string name, const char* field, Tree content) {
  Accessory accessory{.kind = kind, .name = std::move(name)};
  Tree object = OwnedBy(job, accessory.type(), accessory.name);
  object[field] = std::move(content);
  accessory.manifest = TextOf(object);
  return accessory;
}

Tree TreeOf(const api::Labels& entries) {
  Tree tree = Tree::object();
  for (const auto& [key, value] : entries) tree[key] = value;
  return tree;
}

Tree SelectorOf(const Job& job) {
  return TreeOf(api::Labels{{std::string(kJobNameKey), job.meta.name}, {std::string(kJobNamespaceKey), job.meta.ns}});
}

Accessory HostsConfigMap(const Job& job) {
  api::Labels data;
  for (const Task& task : job.tasks) {
    const std::vector<std::string> hosts = HostsOf(job, task);
    const HostKeys keys = HostKeysOf(task);
    data[keys.file] = fmt::format("{}", fmt::join(hosts, "\n"));
    data[keys.list] = fmt::format("{}", fmt::join(hosts, ","));
    data[keys.count] = std::to_string(hosts.size());
  }
  Accessory accessory = Make(job, Kind::kConfigMap, HostsConfigMapName(job), "data", TreeOf(data));
  accessory.data = std::move(data);
  return accessory;
}

Accessory HeadlessService(const Job& job) {
  return Make(job, Kind::kService, job.meta.name, "spec",
              {{"clusterIP", "None"},
               {"selector", SelectorOf(job)},
               {"publishNotReadyAddresses", job.plugins.svc->publish_not_ready}});
}

Accessory OwnPodsOnly(const Job& job) {
  Tree own;
  own["podSelector"]["matchLabels"] = SelectorOf(job);
  Tree spec = own;
  spec["policyTypes"].push_back("Ingress");
  spec["ingress"][0]["from"].push_back(own);
  return Make(job, Kind::kNetworkPolicy, job.meta.name, "spec", std::move(spec));
}

Accessory RayHeadService(const Job& job) {
  const RayOptions& ray = *job.plugins.ray;
  Tree spec;
  spec["selector"] = SelectorOf(job);
  spec["selector"][std::string(kTaskKey)] = ray.head;
  for (const auto& [name, port] : {std::pair("gcs", ray.port), std::pair("dashboard", ray.dashboard_port),
                                   std::pair("client-server", ray.client_port)}) {
    spec["ports"].push_back({{"name", name}, {"port", port}, {"targetPort", port}, {"protocol", "TCP"}});
  }
  return Make(job, Kind::kService, job.meta.name + "-head-svc", "spec", std::move(spec));
}

std::string SshConfigOf(const Job& job) {
  std::string config = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n";
  for (const Task& task : job.tasks) {
    for (const std::string& host : HostsOf(job, task)) {
      config += fmt::format("Host {}\n  HostName {}\n  Port {}\n", host.substr(0, host.find('.')), host,
                            job.plugins.ssh->port);
    }
  }
  // MPI_HOST has the long names, which no entry above matches.
  if (job.plugins.ssh->port != SshOptions().port)
    config += fmt::format("Host *.{}\n  Port {}\n", job.meta.name, job.plugins.ssh->port);
  return config;
}

}  // namespace

api::Type Accessory::type() const { return kAccessoryTypes.at(std::to_underlying(kind)).first; }
std::string_view Accessory::plural() const { return kAccessoryTypes.at(std::to_underlying(kind)).second; }

std::vector<Accessory> AccessoriesOf(const Job& job) {
  std::vector<Accessory> all;
  all.reserve(job.volumes.size());
  for (const Volume& volume : job.volumes) {
    all.push_back(volume.claim_spec.empty()
                      ? Accessory{.kind = Kind::kVolumeClaim, .name = volume.claim_name}
                      : Make(job, Kind::kVolumeClaim, volume.claim_name, "spec", Tree::parse(volume.claim_spec)));
  }
  if (job.plugins.svc) {
    all.push_back(HostsConfigMap(job));
    all.push_back(HeadlessService(job));
    if (!job.plugins.svc->disable_network_policy) all.push_back(OwnPodsOnly(job));
  }
  if (job.plugins.ssh) {
    all.push_back(
        {.kind = Kind::kSecret, .name = SshSecretName(job), .data = {{"config", ToBase64(SshConfigOf(job))}}});
  }
  if (job.plugins.ray) all.push_back(RayHeadService(job));
  return all;
}

std::string SshSecretOf(const Job& job, const SshKeys& keys) {
  const api::Labels data = {{"id_rsa", ToBase64(keys.private_key)},
                            {"id_rsa.pub", ToBase64(keys.public_key)},
                            {"authorized_keys", ToBase64(keys.public_key)},
                            {"config", ToBase64(SshConfigOf(job))}};
  return Make(job, Kind::kSecret, SshSecretName(job), "data", TreeOf(data)).manifest;
}

std::string DataPatch(const Accessory& accessory, std::string_view uid) {
  Tree patch;
  patch["metadata"]["uid"] = uid;
  patch["data"] = TreeOf(accessory.data);
  return TextOf(patch);
}

}  // namespace berth::jobs
