#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>

#include "k8s/runtime/http_server.h"

namespace berth::live {

// The routes /healthz, /readyz and /metrics. It must outlive the server that it is added to.
class Probes {
 public:
  // `gauges` runs on the server's threads, and gives the text that follows the counters of the process.
  void AddTo(HttpServer& server, std::function<std::string()> gauges);
  // To be called regularly from the loop. /healthz fails once that has not happened for two minutes.
  void Beat(bool ready);

 private:
  using Clock = std::chrono::steady_clock;

  std::atomic<bool> ready_ = false;
  std::atomic<Clock::time_point> beat_ = Clock::now();
};

}  // namespace berth::live
