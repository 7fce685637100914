#include "scheduler/web/site.h"

#include <fmt/format.h>

#include "base/log.h"
#include "scheduler/web/dashboard.h"
#include "scheduler/web/gauges.h"
#include "scheduler/web/tls.h"

namespace berth::web {
namespace {

constexpr std::string_view kDefaultDashboard = "127.0.0.1:8471";

}  // namespace

Result<> Site::Open(const SiteOptions& options, const kube::Config& cluster) {
  const Result<live::ListenAddress> address = live::ListenAddress::Parse(options.listen);
  if (!address) return Fail("--listen " + address.error().message);
  if (options.certificate.empty() != options.key.empty()) {
    return Fail("--dashboard-tls-cert and --dashboard-tls-key go together");
  }
  const bool shared = (options.dashboard.empty() || options.dashboard == options.listen) &&
                      options.certificate.empty() && live::IsLoopback(address->host);
  if (shared) {
    AddDashboard(server_, monitor_, nullptr);
  } else if (options.dashboard != "off") {
    if (Result<> opened = OpenDashboard(options, cluster); !opened) return opened;
  }
  probes_.AddTo(server_, [this] {
    const std::shared_ptr<const Snapshot> snapshot = monitor_.Look();
    return snapshot ? GaugeText(*snapshot) : std::string();
  });
  if (const Result<> open = server_.Listen(*address); !open) return Fail("--listen " + open.error().message);
  LogInfo("serving /metrics, /healthz and /readyz on http://" + server_.address());
  if (shared) LogInfo("serving the dashboard on http://" + server_.address());
  return {};
}

Result<> Site::OpenDashboard(const SiteOptions& options, const kube::Config& cluster) {
  const bool by_default = options.dashboard.empty();
  Result<live::ListenAddress> address =
      live::ListenAddress::Parse(by_default ? kDefaultDashboard : std::string_view(options.dashboard));
  if (!address) return Fail("--dashboard " + address.error().message);

  if (!options.certificate.empty()) {
    Result<std::unique_ptr<live::HttpServer>> secure = MakeTlsServer(options.certificate, options.key);
    if (!secure) return std::unexpected(secure.error());
    Result<kube::Client> client = kube::Client::Connect(cluster);
    if (!client) return std::unexpected(client.error());
    dashboard_ = *std::move(secure);
    doorkeeper_.emplace(*std::move(client));
  } else if (live::IsLoopback(address->host)) {
    dashboard_ = std::make_unique<live::HttpServer>();
  } else {
    return Fail(fmt::format(
        "--dashboard {}: it shows every tenant's names, so beyond loopback it needs --dashboard-tls-cert and "
        "--dashboard-tls-key",
        options.dashboard));
  }
  AddDashboard(*dashboard_, monitor_, doorkeeper_ ? &*doorkeeper_ : nullptr);

  Result<> open = dashboard_->Listen(*address);
  if (!open && by_default) {
    address->port = 0;
    open = dashboard_->Listen(*address);
  }
  if (!open) return Fail("--dashboard " + open.error().message);
  LogInfo(fmt::format("serving the dashboard on {}://{}", doorkeeper_ ? "https" : "http", dashboard_->address()));
  return {};
}

}  // namespace berth::web
