#include "scheduler/web/site.h"

#include <fmt/format.h>

#include "base/log.h"
#include "k8s/runtime/tls.h"
#include "scheduler/web/dashboard.h"
#include "scheduler/web/gauges.h"

namespace berth::web {
namespace {

constexpr std::string_view kDefaultDashboard = "127.0.0.1:8471";
// What a viewer must be allowed to `get`, as one of an RBAC rule's nonResourceURLs.
constexpr const char* kViewerUrl = "/berth/dashboard";

}  // namespace

Result<> Site::Open(const SiteOptions& options, const kube::Config& cluster, std::vector<std::string> why) {
  explainer_.emplace(std::move(why));
  Result<> prepared = probes_.Prepare(options.serving, cluster, [this] {
    const std::shared_ptr<const Snapshot> snapshot = monitor_.Look();
    return snapshot ? GaugeText(*snapshot) : std::string();
  });
  if (!prepared) return prepared;
  if (options.certificate.empty() != options.key.empty()) {
    return Fail("--dashboard-tls-cert and --dashboard-tls-key go together");
  }
  const bool shared = (options.dashboard.empty() || options.dashboard == options.serving.listen) &&
                      options.certificate.empty() && probes_.plain_on_loopback();
  if (shared) {
    AddDashboard(probes_.server(), monitor_, *explainer_, nullptr);
  } else if (options.dashboard != "off") {
    if (Result<> opened = OpenDashboard(options, cluster); !opened) return opened;
  }
  if (Result<> open = probes_.Listen(); !open) return open;
  LogInfo("serving /metrics, /healthz and /readyz on " + probes_.url());
  if (shared) LogInfo("serving the dashboard on " + probes_.url());
  return {};
}

Result<> Site::OpenDashboard(const SiteOptions& options, const kube::Config& cluster) {
  const bool by_default = options.dashboard.empty();
  Result<live::ListenAddress> address =
      live::ListenAddress::Parse(by_default ? kDefaultDashboard : std::string_view(options.dashboard));
  if (!address) return Fail("--dashboard " + address.error().message);

  if (!options.certificate.empty()) {
    Result<std::unique_ptr<live::HttpServer>> secure =
        live::MakeTlsServer({.flag = "--dashboard-tls", .certificate = options.certificate, .key = options.key});
    if (!secure) return std::unexpected(secure.error());
    // Viewers are few, so each request is reviewed, and a grant that is taken back counts at once.
    Result<std::unique_ptr<live::Authorizer>> viewers = live::ConnectAuthorizer(cluster, kViewerUrl, Duration::zero());
    if (!viewers) return std::unexpected(viewers.error());
    dashboard_ = *std::move(secure);
    viewers_ = *std::move(viewers);
  } else if (live::IsLoopback(address->host)) {
    dashboard_ = std::make_unique<live::HttpServer>();
  } else {
    return Fail(fmt::format(
        "--dashboard {}: it shows every tenant's names, so beyond loopback it needs --dashboard-tls-cert and "
        "--dashboard-tls-key",
        options.dashboard));
  }
  AddDashboard(*dashboard_, monitor_, *explainer_, viewers_.get());

  Result<> open = dashboard_->Listen(*address);
  if (!open && by_default) {
    address->port = 0;
    open = dashboard_->Listen(*address);
  }
  if (!open) return Fail("--dashboard " + open.error().message);
  LogInfo(fmt::format("serving the dashboard on {}://{}", viewers_ ? "https" : "http", dashboard_->address()));
  return {};
}

}  // namespace berth::web
