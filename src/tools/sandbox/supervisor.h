#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/client/client.h"
#include "tools/sandbox/control_plane.h"
#include "tools/sandbox/folder.h"
#include "tools/sandbox/kubelet.h"
#include "tools/sandbox/sandbox.h"
#include "tools/sandbox/system.h"

namespace berth::sandbox {

// Runs a sandbox's programs and its kubelet, until it is destroyed. The caller holds the folder's lock.
class Supervisor {
 public:
  static constexpr std::chrono::seconds kStartLimit{300};

  Supervisor(Settings settings, Programs programs, Folder folder);

  // Returns once pods can run, and the kubeconfig is in the folder.
  Result<> Start();
  // Returns on SIGTERM, or when a program of the control plane ends. A scheduler that ends is started again.
  void Run();

 private:
  Result<> StartApiServer();
  Result<> Fill();
  Result<> StartControllers();
  Result<> AddTenants();
  Result<> Publish();

  Result<> StartServer(const Command& command);
  Result<> StartScheduler();
  Result<> CreateAll(std::vector<kube::Request> requests);
  // Polls until `done`. Fails if a program ends first, or time runs out.
  Result<> Await(std::string_view what, const std::function<bool()>& done);
  Result<> AwaitPath(std::string_view what, const std::string& path);
  Result<> RequireServers();
  void CheckChildren();

  Settings settings_;
  Programs programs_;
  Folder folder_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kStartLimit;
  ControlPlane plane_;
  std::vector<Child> servers_;
  std::optional<Child> scheduler_;
  std::optional<kube::Client> client_;
  std::optional<Kubelet> kubelet_;
  kube::Handle next_check_;
};

}  // namespace berth::sandbox
