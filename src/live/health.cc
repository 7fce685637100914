#include "live/health.h"

#include <fmt/format.h>
#include <httplib.h>

#include <atomic>
#include <charconv>
#include <cstring>
#include <mutex>
#include <thread>

#include "live/metrics.h"

namespace berth::live {
namespace {

using BeatClock = std::chrono::steady_clock;

constexpr auto kLongestSilence = std::chrono::minutes(2);

void AnswerProbe(httplib::Response& response, bool good, const char* complaint) {
  response.status = good ? 200 : 503;
  response.set_content(good ? "ok\n" : complaint, "text/plain");
}

}  // namespace

struct HealthServer::State {
  httplib::Server server;
  std::thread thread;
  std::string address;
  std::mutex gauges_mutex;
  std::string gauges;
  std::atomic<bool> ended = false;
  std::atomic<bool> ready = false;
  std::atomic<BeatClock::time_point> beat = BeatClock::now();

  void Configure() {
    // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): the server owns it.
    server.new_task_queue = [] { return new httplib::ThreadPool(4); };
    // The library's default lets two processes share a port unnoticed.
    server.set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    server.set_keep_alive_max_count(1);
    server.set_keep_alive_timeout(1);
    server.set_read_timeout(1);
    server.set_payload_max_length(0);
    server.Get("/healthz", [this](const httplib::Request&, httplib::Response& response) {
      AnswerProbe(response, BeatClock::now() - beat.load() < kLongestSilence, "the main loop is stuck\n");
    });
    server.Get("/readyz", [this](const httplib::Request&, httplib::Response& response) {
      AnswerProbe(response, ready, "not ready\n");
    });
    server.Get("/metrics", [this](const httplib::Request&, httplib::Response& response) {
      const std::lock_guard lock(gauges_mutex);
      response.set_content(CountedText() + gauges, kMetricsContentType.data());
    });
  }
};

Result<HealthServer> HealthServer::Listen(const std::string& address) {
  const size_t colon = address.rfind(':');
  const char* end = address.data() + address.size();
  uint16_t wanted = 0;
  const auto parsed = std::from_chars(colon == std::string::npos ? end : &address[colon + 1], end, wanted);
  if (parsed.ec != std::errc() || parsed.ptr != end) return Fail(fmt::format("--listen {}: not HOST:PORT", address));
  const std::string shown = colon == 0 ? "0.0.0.0" : address.substr(0, colon);
  const std::string host = shown.starts_with('[') && shown.ends_with(']') ? shown.substr(1, shown.size() - 2) : shown;

  auto state = std::make_unique<State>();
  state->Configure();
  errno = 0;
  int port = wanted;
  if (wanted == 0) {
    port = state->server.bind_to_any_port(host);
  } else if (!state->server.bind_to_port(host, wanted)) {
    port = -1;
  }
  if (port < 0) {
    return Fail(fmt::format("--listen {}: {}", address, errno == 0 ? "unknown host" : std::strerror(errno)));
  }
  state->address = fmt::format("{}:{}", shown, port);
  state->thread = std::thread([&serving = *state] {
    serving.server.listen_after_bind();
    serving.ended = true;
  });
  return HealthServer(std::move(state));
}

HealthServer::HealthServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

HealthServer::HealthServer(HealthServer&&) noexcept = default;

HealthServer::~HealthServer() {
  if (!state_) return;
  // The library ignores a stop that comes before its thread has begun to listen.
  while (!state_->server.is_running() && !state_->ended) std::this_thread::yield();
  state_->server.stop();
  state_->thread.join();
}

const std::string& HealthServer::address() const { return state_->address; }

void HealthServer::SetGauges(std::string text) {
  const std::lock_guard lock(state_->gauges_mutex);
  state_->gauges = std::move(text);
}

void HealthServer::Beat(bool ready) {
  state_->ready = ready;
  state_->beat = BeatClock::now();
}

}  // namespace berth::live
