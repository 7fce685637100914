#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/result.h"
#include "k8s/client/config.h"
#include "tools/sandbox/folder.h"
#include "tools/sandbox/settings.h"
#include "tools/sandbox/system.h"

namespace berth::sandbox {

// Looks in $KUBEBUILDER_ASSETS, on PATH, and where ./dev installs Kubernetes. Empty if it is in none of them.
std::filesystem::path FindProgram(std::string_view name);

struct Programs {
  std::filesystem::path etcd;
  std::filesystem::path api_server;
  std::filesystem::path controller_manager;
  std::filesystem::path berth;
  // Of the API server's version: 34 for 1.34.
  int minor = 0;
};

// The error names what is missing, and says how to get it.
Result<Programs> FindPrograms();

// How a sandbox's programs are run and reached.
struct ControlPlane {
  Command etcd;
  Command api_server;
  Command controller_manager;
  Command scheduler;
  // An administrator's. Its authority is a file that the API server writes as it starts.
  kube::Config access;
  std::filesystem::path kubeconfig;
  // The URL of the scheduler's dashboard, probes and metrics.
  std::string dashboard;
};

// Chooses ports, and writes fresh credentials and configuration files into the folder's state.
Result<ControlPlane> ConfigureControlPlane(const Settings& settings, const Programs& programs, const Folder& folder);

}  // namespace berth::sandbox
