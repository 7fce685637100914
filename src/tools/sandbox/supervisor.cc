#include "tools/sandbox/supervisor.h"

#include <fmt/format.h>

#include <system_error>
#include <thread>

#include "base/log.h"
#include "tools/sandbox/contents.h"

namespace berth::sandbox {

Supervisor::Supervisor(Settings settings, Programs programs, Folder folder)
    : settings_(std::move(settings)), programs_(std::move(programs)), folder_(std::move(folder)) {}

Result<> Supervisor::Start() {
  Result<ControlPlane> plane = ConfigureControlPlane(settings_, programs_, folder_);
  if (!plane) return std::unexpected(plane.error());
  plane_ = std::move(*plane);
  for (const auto step : {&Supervisor::StartApiServer, &Supervisor::Fill, &Supervisor::StartControllers,
                          &Supervisor::AddTenants, &Supervisor::Publish}) {
    if (auto done = (this->*step)(); !done) return done;
  }
  return {};
}

void Supervisor::Run() {
  kube::EventLoop& loop = client_->loop();
  const kube::Handle termination = loop.OnTermination([&loop] { loop.Stop(); });
  next_check_ = loop.Post([this] { CheckChildren(); });
  kubelet_.emplace(loop, client_->transport());
  LogInfo("the sandbox is up");
  loop.Run();
  LogInfo("the sandbox is stopping");
}

Result<> Supervisor::StartApiServer() {
  if (auto started = StartServer(plane_.etcd); !started) return started;
  if (auto started = StartServer(plane_.api_server); !started) return started;
  // The API server writes its key after its certificate.
  const auto key = std::filesystem::path(plane_.access.authority.file).replace_extension("key");
  if (auto written = Await("the API server's certificate", [&] { return exists(key); }); !written) return written;

  Result<kube::Client> client = kube::Client::Connect(plane_.access);
  if (!client) return std::unexpected(client.error());
  client_.emplace(std::move(*client));
  return AwaitPath("the API server", "/readyz");
}

Result<> Supervisor::Fill() {
  if (auto created = CreateAll(CreateDefinitions()); !created) return created;
  if (auto served = AwaitPath("HyperNodes", "/apis/topology.volcano.sh/v1alpha1/hypernodes"); !served) return served;
  if (auto created = CreateAll(CreateHardware(settings_, programs_.minor)); !created) return created;
  for (const char* plural : {"queues", "podgroups"}) {
    const kube::Resource resource{.api_version = "scheduling.volcano.sh/v1beta1", .plural = plural};
    if (auto served = AwaitPath(resource.Name(), resource.Path()); !served) return served;
  }
  return {};
}

// Each is known to be at work by an object that it creates.
Result<> Supervisor::StartControllers() {
  if (auto started = StartServer(plane_.controller_manager); !started) return started;
  if (settings_.scheduler) {
    if (auto written = WritePrivateFile(folder_.dashboard(), plane_.dashboard); !written) return written;
    if (auto started = StartScheduler(); !started) return started;
    if (auto ready = AwaitPath("the scheduler", "/apis/scheduling.volcano.sh/v1beta1/queues/default"); !ready) {
      return ready;
    }
  }
  return AwaitPath("the controller manager", "/api/v1/namespaces/default/serviceaccounts/default");
}

Result<> Supervisor::AddTenants() {
  if (auto created = CreateAll(CreateNamespacesAndRoles(settings_.tenants)); !created) return created;
  if (settings_.tenants.empty()) return {};
  if (auto created = CreateAll(CreateRoleBindings(settings_.tenants)); !created) return created;
  // The controller manager gathers the role's rules, and those of `view` come last.
  return Await("the role edit", [&] {
    return client_->Call({.path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit"})
        .body.contains("usagerecords");
  });
}

Result<> Supervisor::Publish() {
  // The scheduler goes on using the original, whatever the user does to this one.
  const std::filesystem::path copy = folder_.state() / "kubeconfig.new";
  std::error_code error;
  if (copy_file(plane_.kubeconfig, copy, error)) rename(copy, folder_.kubeconfig(), error);
  if (error) return Fail(fmt::format("cannot write {}: {}", folder_.kubeconfig().string(), error.message()));
  return {};
}

Result<> Supervisor::StartServer(const Command& command) {
  Result<Child> child = Child::Start(command);
  if (!child) return std::unexpected(child.error());
  servers_.push_back(std::move(*child));
  return {};
}

Result<> Supervisor::StartScheduler() {
  Result<Child> child = Child::Start(plane_.scheduler);
  if (!child) return std::unexpected(child.error());
  scheduler_.emplace(std::move(*child));
  return {};
}

Result<> Supervisor::CreateAll(std::vector<kube::Request> requests) {
  for (const kube::Reply& reply : client_->CallAll(std::move(requests))) {
    if (!reply.ok()) return Fail(fmt::format("cannot fill the sandbox: {}", reply.Describe()));
  }
  return {};
}

Result<> Supervisor::Await(std::string_view what, const std::function<bool()>& done) {
  while (!done()) {
    if (auto alive = RequireServers(); !alive) return alive;
    if (const auto ending = scheduler_ ? scheduler_->Ending() : std::nullopt) return Fail(*ending);
    if (std::chrono::steady_clock::now() > deadline_) {
      return Fail(fmt::format("{} was not ready after {} s", what, kStartLimit.count()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return {};
}

Result<> Supervisor::AwaitPath(std::string_view what, const std::string& path) {
  return Await(what, [&] { return client_->Call({.path = path, .timeout = std::chrono::seconds(5)}).ok(); });
}

Result<> Supervisor::RequireServers() {
  for (Child& server : servers_) {
    if (const std::optional<std::string> ending = server.Ending()) return Fail(*ending);
  }
  return {};
}

void Supervisor::CheckChildren() {
  Result<> healthy = RequireServers();
  if (const auto ending = healthy && scheduler_ ? scheduler_->Ending() : std::nullopt) {
    LogWarning(*ending);
    healthy = StartScheduler();
  }
  if (!healthy) {
    LogError(healthy.error().message);
    client_->loop().Stop();
  }
  next_check_ = client_->loop().After(std::chrono::seconds(1), [this] { CheckChildren(); });
}

}  // namespace berth::sandbox
