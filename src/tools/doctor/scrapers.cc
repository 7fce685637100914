// What scrapes berth's /metrics without TLS and a token.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "k8s/api/decode.h"
#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

constexpr std::string_view kScrapersCheck = "upgrade-scrapers";

// The pods of the scheduler and the agent, or the Services in front of them.
using Targets = std::vector<api::Meta>;

// By the chart's label, or else by its command.
bool ServesMetrics(api::Json pod) {
  return pod["metadata"]["labels"]["app.kubernetes.io/name"].View() == "berth" ||
         std::ranges::any_of(pod["spec"]["containers"].Items(), [](api::Json container) {
           const std::vector<std::string> command = container["command"].Strings();
           const std::string program = command.empty() ? "" : "/" + command.front();
           return program.ends_with("/berth") || program.ends_with("/berth-agent");
         });
}

bool Monitors(api::Json monitor, const api::Meta& target) {
  const api::Json spec = monitor["spec"];
  std::vector<std::string> namespaces = spec["namespaceSelector"]["matchNames"].Strings();
  if (namespaces.empty()) namespaces = {monitor["metadata"]["namespace"].String()};
  return (spec["namespaceSelector"]["any"].Bool() || std::ranges::count(namespaces, target.ns) > 0) &&
         api::Matches(api::DecodeLabelSelector(spec["selector"]).value_or(api::LabelSelector()), target.labels);
}

bool HasTlsAndToken(api::Json endpoint) {
  const std::string_view scheme = endpoint["scheme"].View();
  return (scheme == "https" || scheme == "HTTPS") && (endpoint["authorization"] || endpoint["bearerTokenFile"] ||
                                                      !endpoint["bearerTokenSecret"]["name"].View().empty());
}

// An upgrade of the chart mends its own.
bool IsTheCharts(api::Json monitor) {
  const api::Json labels = monitor["metadata"]["labels"];
  return labels["app.kubernetes.io/name"].View() == "berth" &&
         labels["app.kubernetes.io/component"].View() == "monitoring";
}

}  // namespace

void CheckScrapers(Examination& exam) {
  Targets pods;
  Targets services;
  std::set<std::string> scrapers;
  const auto add_target = [&](Targets& targets, const char* kind, api::Json json) {
    targets.push_back(api::DecodeMeta(json["metadata"], "default"));
    if (json["metadata"]["annotations"]["prometheus.io/scrape"].View() == "true") {
      scrapers.insert(fmt::format("prometheus.io/scrape on {} {}", kind, KeyIn(json)));
    }
  };
  const auto visit_pod = [&](api::Json pod) {
    if (ServesMetrics(pod)) add_target(pods, "pod", pod);
  };
  const auto visit_service = [&](api::Json service) {
    const api::Labels selector = api::DecodeLabels(service["spec"]["selector"]);
    const auto is_behind = [&](const api::Meta& pod) {
      return pod.ns == service["metadata"]["namespace"].View() && std::ranges::includes(pod.labels, selector);
    };
    if (!selector.empty() && std::ranges::any_of(pods, is_behind)) add_target(services, "Service", service);
  };
  const auto list_monitors = [&](const char* kind, const char* plural, const char* endpoints, const Targets& targets) {
    return exam.ListIfServed(kScrapersCheck, {"monitoring.coreos.com/v1", plural}, [&](api::Json monitor) {
      if (!IsTheCharts(monitor) && !std::ranges::all_of(monitor["spec"][endpoints].Items(), HasTlsAndToken) &&
          std::ranges::any_of(targets, [&](const api::Meta& target) { return Monitors(monitor, target); })) {
        scrapers.insert(fmt::format("{} {}", kind, KeyIn(monitor)));
      }
    });
  };
  const bool listed = exam.List(kScrapersCheck, {"v1", "pods"}, {}, visit_pod) &&
                      exam.List(kScrapersCheck, {"v1", "services"}, {}, visit_service) &&
                      list_monitors("PodMonitor", "podmonitors", "podMetricsEndpoints", pods) &&
                      list_monitors("ServiceMonitor", "servicemonitors", "endpoints", services);
  if (!listed) return;
  if (scrapers.empty()) {
    return exam.Add(kScrapersCheck, Finding::Level::kOk,
                    "no PodMonitor or ServiceMonitor scrapes berth without a token");
  }
  exam.Add(kScrapersCheck, Finding::Level::kWarning,
           fmt::format("/metrics needs TLS and a token, which these scrapers may lack: {}",
                       Few({scrapers.begin(), scrapers.end()}, kMostAffected)),
           "Give each the scheme https and a token that may get the non-resource URL /metrics, or use the chart's "
           "monitoring.podMonitor. To serve them as before, set monitoring.insecureMetrics.");
}

}  // namespace berth::doctor
