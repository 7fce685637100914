#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "k8s/client/config.h"
#include "k8s/runtime/http_server.h"
#include "k8s/runtime/probes.h"
#include "scheduler/web/explainer.h"
#include "scheduler/web/monitor.h"

namespace berth::web {

struct SiteOptions {
  // For the probes and the metrics.
  live::ServingOptions serving{.listen = "127.0.0.1:8470"};
  // HOST:PORT or "off". If empty, the dashboard shares that port if it is plain HTTP on loopback, and else has a
  // loopback port.
  std::string dashboard;
  // Paths. They make the dashboard speak TLS and ask for tokens, without which it stays on loopback.
  std::string certificate;
  std::string key;
};

// All that the scheduler serves over HTTP.
class Site {
 public:
  Site() = default;
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site() { monitor_.Close(); }

  // Starts serving, and logs where. `why` is the Explainer's command. Errors name the flag at fault.
  Result<> Open(const SiteOptions& options, const kube::Config& cluster, std::vector<std::string> why);

  // See live::ProbeServer.
  void Beat(bool ready) { probes_.Beat(ready); }
  Monitor& monitor() { return monitor_; }

 private:
  Result<> OpenDashboard(const SiteOptions& options, const kube::Config& cluster);

  Monitor monitor_;
  std::optional<Explainer> explainer_;
  live::ProbeServer probes_;
  std::unique_ptr<live::Authorizer> viewers_;
  // Null if the dashboard is off, or shares the probes' server.
  std::unique_ptr<live::HttpServer> dashboard_;
};

}  // namespace berth::web
