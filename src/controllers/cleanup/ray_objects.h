#pragma once

#include <optional>
#include <string>

#include "k8s/api/json.h"
#include "k8s/api/meta.h"

// What clean-up reads of KubeRay's objects. Both readers throw FieldError.
namespace berth::cleanup {

struct RayCluster {
  api::Meta meta;
  bool suspended = false;
  std::string scheduler_name;
  // "http://IP:PORT", or empty while the head has no address that berth will call.
  std::string dashboard;
  // The Secret with the dashboard's token, or empty if it needs none.
  std::string token_secret;
  // Its spec names that Secret. Otherwise KubeRay makes it, and the cluster owns it.
  bool names_its_secret = false;
};

struct RayJob {
  api::Meta meta;
  // It has completed or failed, and will not be retried.
  bool over = false;
  std::optional<Instant> ended;
  // The existing cluster that it runs on, or empty if it makes its own.
  std::string borrowed_cluster;
};

RayCluster ReadRayCluster(api::Json json);
RayJob ReadRayJob(api::Json json);

}  // namespace berth::cleanup
