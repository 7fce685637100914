#include "k8s/runtime/probes.h"

#include <httplib.h>

#include "k8s/client/client.h"
#include "k8s/runtime/metrics.h"
#include "k8s/runtime/tls.h"

namespace berth::live {
namespace {

constexpr auto kLongestSilence = std::chrono::minutes(2);
// Every node is scraped, and the API server should not pay for each scrape.
constexpr auto kScraperLifetime = std::chrono::minutes(2);

void AnswerProbe(httplib::Response& response, bool good, const char* complaint) {
  response.status = good ? 200 : 503;
  response.set_content(good ? "ok\n" : complaint, "text/plain");
}

}  // namespace

Result<std::unique_ptr<Authorizer>> ConnectAuthorizer(const kube::Config& cluster, std::string url, Duration lifetime) {
  Result<kube::Client> connected = kube::Client::Connect(cluster);
  if (!connected) return std::unexpected(connected.error());
  const auto client = std::make_shared<kube::Client>(*std::move(connected));
  return std::make_unique<Authorizer>([client](kube::Request request) { return client->Call(std::move(request)); },
                                      std::move(url), lifetime);
}

Result<> ProbeServer::Prepare(const ServingOptions& options, const kube::Config& cluster,
                              std::function<std::string()> gauges) {
  const Result<ListenAddress> address = ListenAddress::Parse(options.listen);
  if (!address) return Fail("--listen " + address.error().message);
  address_ = *address;
  if (Result<> made = MakeServer(options, cluster); !made) return made;

  httplib::Server& routes = server_->routes();
  routes.Get("/healthz", [this](const httplib::Request&, httplib::Response& response) {
    AnswerProbe(response, Clock::now() - beat_.load() < kLongestSilence, "the main loop is stuck\n");
  });
  routes.Get("/readyz", [this](const httplib::Request&, httplib::Response& response) {
    AnswerProbe(response, ready_, "not ready\n");
  });
  routes.Get("/metrics",
             [this, text = std::move(gauges)](const httplib::Request& request, httplib::Response& response) {
               if (authorizer_) {
                 const std::optional<Denial> denial = authorizer_->Check(request.get_header_value("Authorization"));
                 if (denial) return Deny(response, *denial);
               }
               response.set_content(CountedText() + text(), std::string(kMetricsContentType));
             });
  return {};
}

Result<> ProbeServer::MakeServer(const ServingOptions& options, const kube::Config& cluster) {
  const bool has_files = !options.certificate.empty() || !options.key.empty();
  if (has_files && options.insecure) return Fail("--insecure-metrics serves plain HTTP, so it takes no certificate");
  if (options.insecure || (!has_files && IsLoopback(address_.host))) {
    server_ = std::make_unique<HttpServer>();
    return {};
  }
  Result<std::unique_ptr<HttpServer>> server =
      has_files ? MakeTlsServer({.flag = "--tls", .certificate = options.certificate, .key = options.key})
                : MakeSelfSignedServer();
  if (!server) return std::unexpected(server.error());
  Result<std::unique_ptr<Authorizer>> authorizer = ConnectAuthorizer(cluster, "/metrics", kScraperLifetime);
  if (!authorizer) return std::unexpected(authorizer.error());
  authorizer_ = *std::move(authorizer);
  server_ = *std::move(server);
  return {};
}

Result<> ProbeServer::Listen() {
  if (const Result<> open = server_->Listen(address_); !open) return Fail("--listen " + open.error().message);
  return {};
}

void ProbeServer::Beat(bool ready) {
  ready_ = ready;
  beat_ = Clock::now();
}

}  // namespace berth::live
