#include "k8s/runtime/metered_transport.h"

#include <chrono>
#include <map>
#include <span>
#include <utility>

#include "base/text.h"
#include "k8s/runtime/series.h"

namespace berth::live {
namespace {

constexpr Metric kApiRequests = {"berth_api_requests_total",
                                 "Requests to the API server. The code is 0 where no answer came."};
constexpr Metric kApiLatency = {"berth_api_request_duration_seconds",
                                "How long requests to the API server took, with the wait for a connection."};
constexpr std::string_view kWatchVerb = "WATCH";

class MeteredTransport final : public kube::Transport {
 public:
  explicit MeteredTransport(std::unique_ptr<kube::Transport> inner) : inner_(std::move(inner)) {}

  kube::Handle Send(kube::Request request, OnReply on_reply) override {
    Route* route = RouteOf(kube::NameOf(request.method), request.path);
    const Histogram* latency = LatencyOf(request.method);
    const auto sent = std::chrono::steady_clock::now();
    return inner_->Send(std::move(request), [route, latency, sent, next = std::move(on_reply)](kube::Reply reply) {
      latency->Add(std::chrono::duration<double>(std::chrono::steady_clock::now() - sent).count());
      route->Note(reply.code);
      if (next) next(std::move(reply));
    });
  }

  kube::Handle Stream(kube::Request request, OnData on_data, OnReply on_end) override {
    const bool watch = request.path.contains("watch=");
    Route* route = RouteOf(watch ? kWatchVerb : kube::NameOf(request.method), request.path);
    return inner_->Stream(std::move(request), std::move(on_data), [route, next = std::move(on_end)](kube::Reply reply) {
      route->Note(reply.code);
      if (next) next(std::move(reply));
    });
  }

 private:
  struct Route {
    MetricLabels labels;
    std::map<int, Counter> by_code;

    void Note(int code) {
      auto found = by_code.find(code);
      if (found == by_code.end()) {
        labels["code"] = std::to_string(code);
        found = by_code.emplace(code, Counter(kApiRequests, labels)).first;
      }
      found->second.Add();
    }
  };

  Route* RouteOf(std::string_view verb, std::string_view path) {
    const auto [found, fresh] = routes_.try_emplace({verb, ResourceIn(path)});
    if (fresh) found->second.labels = {{"verb", std::string(verb)}, {"resource", found->first.second}};
    return &found->second;
  }

  const Histogram* LatencyOf(kube::Method method) {
    auto found = latencies_.find(method);
    if (found == latencies_.end()) {
      const Histogram series(kApiLatency, {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30},
                             {{"verb", std::string(kube::NameOf(method))}});
      found = latencies_.emplace(method, series).first;
    }
    return &found->second;
  }

  std::map<std::pair<std::string_view, std::string>, Route> routes_;
  std::map<kube::Method, Histogram> latencies_;
  // Last, so that its callbacks end before what they refer to.
  std::unique_ptr<kube::Transport> inner_;
};

}  // namespace

std::unique_ptr<kube::Transport> Metered(std::unique_ptr<kube::Transport> transport) {
  return std::make_unique<MeteredTransport>(std::move(transport));
}

std::string ResourceIn(std::string_view path) {
  const std::vector<std::string_view> parts = SplitAt(path.substr(0, path.find('?')), '/');
  const size_t root = !parts.empty() && parts.front() == "api" ? 2 : 3;
  if (parts.size() <= root) return "discovery";
  std::span<const std::string_view> rest = std::span(parts).subspan(root);
  if (rest.size() > 2 && rest.front() == "namespaces") rest = rest.subspan(2);
  std::string resource(rest.front());
  if (rest.size() > 2) resource.append("/").append(rest[2]);
  return resource;
}

}  // namespace berth::live
