#include "controllers/cleanup/ray_objects.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include "k8s/api/decode.h"
#include "model/workload/annotations.h"
#include "model/workload/endings.h"

namespace berth::cleanup {
namespace {

// Only a plain address, and never a link-local one, where clouds keep their metadata service.
std::string HostOf(const std::string& address) {
  if (in_addr v4{}; inet_pton(AF_INET, address.c_str(), &v4) == 1) {
    constexpr uint32_t kLinkLocal = 0xa9fe;
    return ntohl(v4.s_addr) >> 16U == kLinkLocal ? "" : address;
  }
  in6_addr v6{};
  if (inet_pton(AF_INET6, address.c_str(), &v6) != 1 || IN6_IS_ADDR_LINKLOCAL(&v6) || IN6_IS_ADDR_V4MAPPED(&v6)) {
    return "";
  }
  return "[" + address + "]";
}

int64_t DashboardPortOf(api::Json cluster) {
  constexpr int32_t kDefaultPort = 8265;
  const api::Json head = cluster["spec"]["headGroupSpec"];
  if (const std::optional<int32_t> port = workload::ReadInt(head["rayStartParams"]["dashboard-port"].View()))
    return *port;
  for (const api::Json container : head["template"]["spec"]["containers"].Items()) {
    for (const api::Json port : container["ports"].Items()) {
      if (port["name"].View() == "dashboard") return port["containerPort"].Int();
    }
  }
  // For the other types of Service, the status has the node's port.
  const std::string_view service = head["serviceType"].View(head["headService"]["spec"]["type"].View());
  if (!service.empty() && service != "ClusterIP") return kDefaultPort;
  return workload::ReadInt(cluster["status"]["endpoints"]["dashboard"].View()).value_or(kDefaultPort);
}

// KubeRay names the Secret after the last 50 characters of the cluster's name, and has it begin with a letter.
std::string ShortenedName(std::string name) {
  constexpr size_t kLongestName = 50;
  if (name.size() > kLongestName) name.erase(0, name.size() - kLongestName);
  if (!name.empty() && (name.front() < 'a' || name.front() > 'z')) name.front() = 'r';
  return name;
}

}  // namespace

RayCluster ReadRayCluster(api::Json json) {
  const api::Json spec = json["spec"];
  RayCluster cluster{.meta = api::DecodeMeta(json["metadata"], "default"),
                     .suspended = spec["suspend"].Bool(),
                     .scheduler_name = spec["headGroupSpec"]["template"]["spec"]["schedulerName"].String()};
  const api::Json head = json["status"]["head"];
  const std::string host = HostOf(api::DecodeString(head["podIP"], head["serviceIP"].View()));
  if (!host.empty()) cluster.dashboard = fmt::format("http://{}:{}", host, DashboardPortOf(json));
  if (const api::Json auth = spec["authOptions"]; auth["mode"].View() == "token") {
    cluster.names_its_secret = !auth["secretName"].View().empty();
    cluster.token_secret = cluster.names_its_secret ? auth["secretName"].String() : ShortenedName(cluster.meta.name);
  }
  return cluster;
}

RayJob ReadRayJob(api::Json json) {
  return {.meta = api::DecodeMeta(json["metadata"], "default"),
          .over = workload::RayJobIsOver(json["status"]),
          .ended = json["status"]["endTime"].Time(),
          .borrowed_cluster = json["spec"]["clusterSelector"]["ray.io/cluster"].String()};
}

}  // namespace berth::cleanup
