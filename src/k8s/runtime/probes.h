#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "base/result.h"
#include "k8s/client/config.h"
#include "k8s/runtime/authorizer.h"
#include "k8s/runtime/http_server.h"
#include "k8s/runtime/serving_options.h"

namespace berth::live {

// An Authorizer with a connection of its own, so that a review never waits for the loop, nor the loop for a review.
Result<std::unique_ptr<Authorizer>> ConnectAuthorizer(const kube::Config& cluster, std::string url, Duration lifetime);

// Serves /healthz, /readyz and /metrics. Beyond loopback, or with a certificate, it speaks TLS and /metrics needs a
// token. Errors name the flag at fault.
class ProbeServer {
 public:
  // `gauges` runs on the server's threads, and gives the text that follows the counters of the process.
  Result<> Prepare(const ServingOptions& options, const kube::Config& cluster, std::function<std::string()> gauges);
  // For adding routes, between Prepare and Listen.
  HttpServer& server() { return *server_; }
  Result<> Listen();

  [[nodiscard]] bool plain_on_loopback() const { return !authorizer_ && IsLoopback(address_.host); }
  // With the port that it got.
  [[nodiscard]] std::string url() const { return (authorizer_ ? "https://" : "http://") + server_->address(); }
  // To be called regularly from the loop. /healthz fails once that has not happened for two minutes.
  void Beat(bool ready);

 private:
  using Clock = std::chrono::steady_clock;

  Result<> MakeServer(const ServingOptions& options, const kube::Config& cluster);

  std::atomic<bool> ready_ = false;
  std::atomic<Clock::time_point> beat_ = Clock::now();
  ListenAddress address_;
  // Null in plain HTTP.
  std::unique_ptr<Authorizer> authorizer_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace berth::live
