#include "k8s/runtime/health.h"

#include <mutex>

#include "k8s/runtime/http_server.h"
#include "k8s/runtime/probes.h"

namespace berth::live {

struct HealthServer::State {
  std::mutex gauges_mutex;
  std::string gauges;
  Probes probes;
  HttpServer server;
};

Result<HealthServer> HealthServer::Listen(const std::string& address) {
  const Result<ListenAddress> parsed = ListenAddress::Parse(address);
  if (!parsed) return Fail("--listen " + parsed.error().message);
  auto state = std::make_unique<State>();
  state->probes.AddTo(state->server, [&serving = *state] {
    const std::lock_guard lock(serving.gauges_mutex);
    return serving.gauges;
  });
  if (const Result<> open = state->server.Listen(*parsed); !open) return Fail("--listen " + open.error().message);
  return HealthServer(std::move(state));
}

HealthServer::HealthServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

HealthServer::HealthServer(HealthServer&&) noexcept = default;

HealthServer::~HealthServer() = default;

const std::string& HealthServer::address() const { return state_->server.address(); }

void HealthServer::SetGauges(std::string text) {
  const std::lock_guard lock(state_->gauges_mutex);
  state_->gauges = std::move(text);
}

void HealthServer::Beat(bool ready) { state_->probes.Beat(ready); }

}  // namespace berth::live
