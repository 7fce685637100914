#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/json.h"
#include "model/jobs/complaints.h"

// A Job's plugins, with their arguments. docs/jobs.md describes each.
namespace berth::jobs {

struct SvcOptions {
  bool publish_not_ready = false;
  bool disable_network_policy = false;
  bool inject_hosts_env = true;
};

struct SshOptions {
  static constexpr const char* kRootPath = "/root/.ssh";

  std::string path = kRootPath;
  // Empty if a pair is to be made.
  std::string private_key;
  std::string public_key;
  int32_t port = 22;
};

struct PytorchOptions {
  std::string master = "master";
  std::string worker = "worker";
  int32_t port = 23456;
  bool wait_for_master = false;
  int32_t wait_seconds = 300;
  std::string wait_image = "busybox:1.36.1";
};

struct MpiOptions {
  std::string master = "master";
  std::string worker = "worker";
  int32_t port = 22;
};

struct TensorflowOptions {
  std::string ps = "ps";
  std::string worker = "worker";
  std::string chief = "chief";
  std::string evaluator = "evaluator";
  int32_t port = 2222;
};

struct RayOptions {
  std::string head = "head";
  std::string head_container = "head";
  std::string worker = "worker";
  std::string worker_container = "worker";
  int32_t port = 6379;
  int32_t dashboard_port = 8265;
  int32_t client_port = 10001;
};

struct Plugins {
  bool env = false;
  std::optional<SvcOptions> svc;
  std::optional<SshOptions> ssh;
  std::optional<PytorchOptions> pytorch;
  std::optional<MpiOptions> mpi;
  std::optional<TensorflowOptions> tensorflow;
  std::optional<RayOptions> ray;

  [[nodiscard]] std::vector<std::string> names() const;
};

// Reads spec.plugins, and adds those that the named ones need. Throws FieldError for a wrong type.
Plugins ReadPlugins(api::Json json, Complaints& complaints);

}  // namespace berth::jobs
