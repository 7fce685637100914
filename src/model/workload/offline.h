#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"
#include "k8s/api/manifest.h"

namespace berth::workload {

// What a cluster would hold once some manifests were applied to it.
struct OfflineCluster {
  // A pod that an API server would not create.
  struct Rejection {
    api::Pod pod;
    std::string cause;
  };

  // By type and key, so the order of the manifests matters only in that the last of two with one name stays.
  std::vector<api::Object> objects;
  std::vector<Rejection> rejections;
};

// Whether to make the pods that come only once others have completed.
enum class Steps : uint8_t { kFirst, kAll };

// Does the work of an API server and its controllers:
// - makes the pods of Jobs, Deployments and ReplicaSets that have none yet;
// - adds the namespaces in use, the system PriorityClasses, and the queues root and default;
// - gives every object a uid and a creation time, `now`, if it has none;
// - gives pods their priority, their LimitRanges' and RuntimeClass's settings and the default tolerations;
// - gives PersistentVolumeClaims the default class;
// - makes the claims of unscheduled pods from templates and ephemeral volumes. If a template is missing, the pod's
//   claim_name stays empty.
// What a cluster has already done to an object is not done again.
OfflineCluster ApplyOffline(api::Manifests manifests, Instant now, Steps steps = Steps::kFirst);

}  // namespace berth::workload
