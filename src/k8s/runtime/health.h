#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "k8s/client/config.h"
#include "k8s/runtime/serving_options.h"

namespace berth::live {

// Serves /healthz, /readyz and /metrics from threads of its own, which touch nothing else.
class HealthServer {
 public:
  // See ProbeServer.
  static Result<HealthServer> Listen(const ServingOptions& options, const kube::Config& cluster);

  HealthServer(HealthServer&&) noexcept;
  HealthServer& operator=(HealthServer&&) = delete;
  ~HealthServer();

  // With the port that it got.
  [[nodiscard]] std::string url() const;
  // To be called regularly from the loop. /healthz fails once that has not happened for two minutes.
  void Beat(bool ready);
  // Text for /metrics to serve after the counters of the process, until the next call.
  void SetGauges(std::string text);

 private:
  struct State;
  explicit HealthServer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace berth::live
