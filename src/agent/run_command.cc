#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "agent/commands.h"
#include "agent/host_flags.h"
#include "agent/inspect/inspector.h"
#include "agent/parts.h"
#include "base/log.h"
#include "k8s/client/event_loop.h"
#include "k8s/client/http_transport.h"
#include "k8s/runtime/health.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/log_flag.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/serving_flags.h"

namespace berth::agent {
namespace {

struct RunOptions {
  cmdline::KubeFlags kube;
  HostFlags host;
  live::ServingOptions serving{.listen = "127.0.0.1:9400"};
  cmdline::LogFlag log;
};

constexpr Duration kAgentBeat = std::chrono::milliseconds(250);
constexpr Duration kLongestStop = std::chrono::seconds(5);

// The life of the process.
class Agent {
 public:
  Agent(kube::EventLoop& loop, kube::Transport& transport, live::HealthServer& server, const Config& config,
        machine::Machine machine)
      : loop_(loop),
        server_(server),
        config_(config),
        watches_(loop, transport),
        writes_(loop, transport),
        events_(loop, writes_, "berth-agent"),
        inspector_(loop, watches_, config.host, std::move(machine), config.inspection, [this] { TellParts(); }),
        context_{.services = {loop, watches_, writes_, events_},
                 .loop = loop,
                 .transport = transport,
                 .host = config.host,
                 .state = inspector_.state(),
                 .server = server} {}

  Result<> Run() {
    Result<std::vector<RunningPart>> parts = MakeParts(context_, config_);
    if (!parts) return std::unexpected(parts.error());
    parts_ = *std::move(parts);
    watches_.Start();
    Beat();
    loop_.RunUntil([this] { return stop_by_ && (idle() || loop_.Elapsed() >= *stop_by_); });
    return {};
  }

 private:
  void TellParts() {
    if (stop_by_) return;
    for (const RunningPart& each : parts_) each.part->Changed();
  }

  void Beat() {
    bool offering = false;
    std::string unpublished;
    for (const RunningPart& each : parts_) {
      if (!each.offers_gpus) continue;
      offering = true;
      if (const Result<> published = each.part->Published(); !published) unpublished = published.error().message;
    }
    inspector_.NotePublication(offering, unpublished);
    // A rolling update waits for a new agent that can publish, but not for a node that lacks a driver.
    const NodeState& state = inspector_.state();
    const bool has_offers = state.validated() && std::ranges::any_of(state.gpus, &NodeGpu::offered);
    server_.Beat(!stop_by_ && state.node && state.inspected && (!has_offers || unpublished.empty()));
    beat_ = loop_.After(kAgentBeat, [this] { Beat(); });
  }

  void Terminate() {
    // A second signal means now.
    const bool again = stop_by_.has_value();
    stop_by_ = loop_.Elapsed() + (again ? Duration::zero() : kLongestStop);
    if (again) return;
    LogInfo("stopping");
    for (const RunningPart& each : parts_) each.part->Stop();
  }

  [[nodiscard]] bool idle() const {
    return events_.idle() && std::ranges::all_of(parts_, [](const RunningPart& each) { return each.part->idle(); });
  }

  kube::EventLoop& loop_;
  live::HealthServer& server_;
  const Config& config_;
  live::Watches watches_;
  live::WriteQueue writes_;
  live::Events events_;
  Inspector inspector_;
  Context context_;
  std::vector<RunningPart> parts_;
  std::optional<Duration> stop_by_;
  kube::Handle beat_;
  kube::Handle termination_ = loop_.OnTermination([this] { Terminate(); });
};

Result<> ServeNode(const RunOptions& options) {
  const Result<Config> config = options.host.Load();
  if (!config) return std::unexpected(config.error());
  Result<machine::Machine> machine = machine::Discover(config->host.root);
  if (!machine) return std::unexpected(machine.error());
  const Result<kube::Config> cluster = options.kube.Load();
  if (!cluster) return std::unexpected(cluster.error());
  kube::EventLoop loop;
  const auto transport = kube::MakeHttpTransport(loop, *cluster);
  if (!transport) return std::unexpected(transport.error());
  Result<live::HealthServer> server = live::HealthServer::Listen(options.serving, *cluster);
  if (!server) return std::unexpected(server.error());
  LogInfo(fmt::format("node {}, API server {}", config->host.node_name, cluster->server));
  LogInfo("serving /healthz, /readyz and /metrics on " + server->url());
  return Agent(loop, **transport, *server, *config, *std::move(machine)).Run();
}

int RunAgent(const RunOptions& options) {
  options.log.Apply();
  const Result<> served = ServeNode(options);
  const int status = served ? cmdline::kExitSuccess : cmdline::ReportFailure(served.error());
  // A thread may still be in the driver, whose destructors would wait for it or pull its data away.
  (void)std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace

void AddRun(cmdline::Command agent) {
  cmdline::Command command = agent.Add("run", "Serve this node, until stopped");
  RunOptions& options = command.Runs(RunAgent);
  options.kube.AddTo(command);
  options.host.AddTo(command);
  options.host.AddNodeNameTo(command);
  options.log.AddTo(command);
  cmdline::AddServingFlags(command, options.serving);
}

}  // namespace berth::agent
