#include "k8s/runtime/probes.h"

#include <httplib.h>

#include "k8s/runtime/metrics.h"

namespace berth::live {
namespace {

constexpr auto kLongestSilence = std::chrono::minutes(2);

void AnswerProbe(httplib::Response& response, bool good, const char* complaint) {
  response.status = good ? 200 : 503;
  response.set_content(good ? "ok\n" : complaint, "text/plain");
}

}  // namespace

void Probes::AddTo(HttpServer& server, std::function<std::string()> gauges) {
  httplib::Server& routes = server.routes();
  routes.Get("/healthz", [this](const httplib::Request&, httplib::Response& response) {
    AnswerProbe(response, Clock::now() - beat_.load() < kLongestSilence, "the main loop is stuck\n");
  });
  routes.Get("/readyz", [this](const httplib::Request&, httplib::Response& response) {
    AnswerProbe(response, ready_, "not ready\n");
  });
  routes.Get("/metrics", [text = std::move(gauges)](const httplib::Request&, httplib::Response& response) {
    response.set_content(CountedText() + text(), std::string(kMetricsContentType));
  });
}

void Probes::Beat(bool ready) {
  ready_ = ready;
  beat_ = Clock::now();
}

}  // namespace berth::live
