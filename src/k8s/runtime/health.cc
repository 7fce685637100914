#include "k8s/runtime/health.h"

#include <mutex>

#include "k8s/runtime/probes.h"

namespace berth::live {

struct HealthServer::State {
  std::mutex gauges_mutex;
  std::string gauges;
  ProbeServer probes;
};

Result<HealthServer> HealthServer::Listen(const ServingOptions& options, const kube::Config& cluster) {
  auto state = std::make_unique<State>();
  const Result<> prepared = state->probes.Prepare(options, cluster, [&serving = *state] {
    const std::lock_guard lock(serving.gauges_mutex);
    return serving.gauges;
  });
  if (const Result<> open = prepared ? state->probes.Listen() : prepared; !open) return std::unexpected(open.error());
  return HealthServer(std::move(state));
}

HealthServer::HealthServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

HealthServer::HealthServer(HealthServer&&) noexcept = default;

HealthServer::~HealthServer() = default;

std::string HealthServer::url() const { return state_->probes.url(); }

void HealthServer::SetGauges(std::string text) {
  const std::lock_guard lock(state_->gauges_mutex);
  state_->gauges = std::move(text);
}

void HealthServer::Beat(bool ready) { state_->probes.Beat(ready); }

}  // namespace berth::live
