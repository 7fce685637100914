#pragma once

#include <memory>
#include <string>

#include "base/result.h"

namespace berth::live {

// Serves /healthz, /readyz and /metrics from threads of its own, which touch nothing else.
class HealthServer {
 public:
  // `address` is HOST:PORT, with an IPv6 host in brackets. No host is every interface, and port 0 any free port.
  static Result<HealthServer> Listen(const std::string& address);

  HealthServer(HealthServer&&) noexcept;
  HealthServer& operator=(HealthServer&&) = delete;
  ~HealthServer();

  // With the port that it got.
  [[nodiscard]] const std::string& address() const;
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
