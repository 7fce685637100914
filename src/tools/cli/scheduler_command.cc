#include <fmt/format.h>

#include <filesystem>
#include <memory>
#include <optional>

#include "base/log.h"
#include "k8s/client/event_loop.h"
#include "k8s/client/http_transport.h"
#include "k8s/client/leader.h"
#include "k8s/runtime/metered_transport.h"
#include "k8s/runtime/write_queue.h"
#include "scheduler/inputs/config_file.h"
#include "scheduler/scheduler.h"
#include "scheduler/web/site.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/log_flag.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/serving_flags.h"

namespace berth::cli {
namespace {

struct SchedulerOptions {
  cmdline::KubeFlags kube;
  // Empty for the defaults.
  std::string config;
  bool shadow = false;
  bool leader_elect = true;
  std::string lease_namespace = "kube-system";
  web::SiteOptions site;
  cmdline::LogFlag log;
};

constexpr std::string_view kLeaseName = "berth";
constexpr Duration kHealthBeat = std::chrono::milliseconds(200);
// Beside the write queue's slots, for lists and discovery.
constexpr size_t kReadSlots = 8;

// `berth why`, with this process's credentials.
std::vector<std::string> WhyCommand(const SchedulerOptions& options) {
  std::vector<std::string> words = {"/proc/self/exe", "why"};
  const auto add = [&](const std::string& flag, const std::string& value) {
    if (!value.empty()) words.push_back(flag + "=" + value);
  };
  add("--kubeconfig", options.kube.kubeconfig);
  add("--context", options.kube.context);
  add("--as", options.kube.as_user);
  for (const std::string& group : options.kube.as_groups) add("--as-group", group);
  // A shadow does not store its configuration in the cluster.
  if (options.shadow) add("--config", options.config);
  return words;
}

// The life of the process: standing by, leading, and stopping.
class SchedulerProcess {
 public:
  Result<> Start(const SchedulerOptions& options) {
    shadow_ = options.shadow;
    if (Result<> read = FollowConfig(options.config); !read) return read;
    const Result<kube::Config> cluster = options.kube.Load();
    if (!cluster) return std::unexpected(cluster.error());
    if (Result<> connected = Connect(*cluster); !connected) return connected;
    if (Result<> opened = site_.Open(options.site, *cluster, WhyCommand(options)); !opened) return opened;

    // A Lease is a write too.
    if (options.leader_elect && !shadow_) {
      Compete(options.lease_namespace);
    } else {
      Lead();
    }
    Beat();
    return {};
  }

  int Run() {
    loop_.Run();
    return status_;
  }

 private:
  Result<> FollowConfig(const std::string& path) {
    if (path.empty()) return {};
    const Result<std::string> text = scheduler::ReadConfigText(path);
    const Result<scheduler::Config> config = text ? scheduler::ParseConfig(*text, path) : std::unexpected(text.error());
    if (!config) return std::unexpected(config.error());
    config_ = *config;
    // A pipe can be read only once.
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return {};
    config_file_.emplace(loop_, path, *text, [this](scheduler::Config changed) {
      config_ = std::move(changed);
      if (scheduler_) scheduler_->SetConfig(config_);
    });
    return {};
  }

  Result<> Connect(const kube::Config& cluster) {
    using live::WriteQueue;
    auto work = kube::MakeHttpTransport(loop_, cluster,
                                        {.max_in_flight = WriteQueue::kMostInFlight + kReadSlots, .may_write = [this] {
                                           return !shadow_ && (!elector_ || elector_->leading());
                                         }});
    if (!work) return std::unexpected(work.error());
    auto lease = kube::MakeHttpTransport(loop_, cluster);
    if (!lease) return std::unexpected(lease.error());
    transport_ = live::Metered(*std::move(work));
    lease_transport_ = live::Metered(*std::move(lease));
    LogInfo("using the API server at " + cluster.server);
    return {};
  }

  void Compete(const std::string& ns) {
    const kube::LeaseOptions lease{.ns = ns, .name = std::string(kLeaseName), .identity = kube::UniqueIdentity()};
    LogInfo(fmt::format("waiting for Lease {}/{} as {}", lease.ns, lease.name, lease.identity));
    elector_.emplace(loop_, *lease_transport_, lease,
                     kube::LeaderCallbacks{.started = [this] { Lead(); },
                                           .lost =
                                               [this](const std::string& why) {
                                                 LogError(why + "; stopping at once");
                                                 status_ = cmdline::kExitFailure;
                                                 scheduler_.reset();
                                                 loop_.Stop();
                                               }});
  }

  void Lead() {
    LogInfo(shadow_ ? "a shadow, which writes nothing; listing the cluster" : "leading; listing the cluster");
    const auto dial = [this](const kube::Config& server) { return kube::MakeHttpTransport(loop_, server); };
    const auto evicted = [this](const core::Eviction& eviction, bool report_only) {
      site_.monitor().evictions().Add(loop_.Now(), eviction, report_only);
    };
    scheduler_.emplace(loop_, *transport_, config_,
                       scheduler::Scheduler::Options{.shadow = shadow_, .dial = dial, .evicted = evicted});
  }

  // A standby is ready, or a rolling update would wait for ever for the old leader to go.
  void Beat() {
    site_.Beat(!stopping_ && (!scheduler_ || scheduler_->ready()));
    site_.monitor().Tick(loop_.Now(), scheduler_ ? &*scheduler_ : nullptr, elector_ ? elector_->trouble() : "");
    beat_ = loop_.After(kHealthBeat, [this] { Beat(); });
  }

  void Terminate() {
    // A second signal means now.
    if (std::exchange(stopping_, true)) return Leave();
    LogInfo("stopping");
    if (!scheduler_) return Leave();
    scheduler_->Stop([this] { leaving_ = loop_.Post([this] { Leave(); }); });
  }

  void Leave() {
    scheduler_.reset();
    if (!elector_ || std::exchange(released_, true)) return loop_.Stop();
    elector_->Release([this] { loop_.Stop(); });
  }

  kube::EventLoop loop_;
  kube::Handle termination_ = loop_.OnTermination([this] { Terminate(); });
  scheduler::Config config_;
  std::optional<scheduler::ConfigFile> config_file_;
  web::Site site_;
  std::unique_ptr<kube::Transport> transport_;
  std::unique_ptr<kube::Transport> lease_transport_;
  std::optional<kube::LeaderElector> elector_;
  std::optional<scheduler::Scheduler> scheduler_;
  kube::Handle beat_;
  kube::Handle leaving_;
  bool shadow_ = false;
  bool stopping_ = false;
  bool released_ = false;
  int status_ = cmdline::kExitSuccess;
};

int RunScheduler(const SchedulerOptions& options) {
  options.log.Apply();
  SchedulerProcess process;
  if (const Result<> started = process.Start(options); !started) return cmdline::ReportFailure(started.error());
  return process.Run();
}

}  // namespace

void AddScheduler(cmdline::Command berth) {
  cmdline::Command command = berth.Add("scheduler", "Schedule the pods of a cluster, until stopped");
  SchedulerOptions& options = command.Runs(RunScheduler);
  options.kube.AddTo(command);
  command.Option("--config", options.config, "The configuration file; edits apply live").Takes("FILE");
  command.Switch("--shadow", options.shadow, "Log what would be decided, and write nothing");
  command.Switch("--leader-elect", options.leader_elect,
                 "Schedule only while holding a Lease; on unless --leader-elect=false");
  command.Option("--leader-elect-namespace", options.lease_namespace, "The namespace of the Lease")
      .Takes("NAME")
      .ShowDefault();
  cmdline::AddServingFlags(command, options.site.serving);
  command
      .Option("--dashboard", options.site.dashboard,
              "Where to serve the dashboard, or off. By default at --listen if that is loopback, else 127.0.0.1:8471")
      .Takes("HOST:PORT");
  command
      .Option("--dashboard-tls-cert", options.site.certificate,
              "The dashboard's certificate, needed beyond loopback. With it, viewers need a Kubernetes token")
      .Takes("FILE");
  command.Option("--dashboard-tls-key", options.site.key, "The key of that certificate").Takes("FILE");
  options.log.AddTo(command);
}

}  // namespace berth::cli
