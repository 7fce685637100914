#pragma once

#include "k8s/runtime/watches.h"

// The collections that several parts of berth watch. Equal descriptions share one watch.
namespace berth::live {

inline Collection Pods() { return {"Pod", "pods", {"v1"}}; }
inline Collection Nodes() { return {"Node", "nodes", {"v1"}}; }
inline Collection Namespaces() { return {"Namespace", "namespaces", {"v1"}}; }
inline Collection PriorityClasses() { return {"PriorityClass", "priorityclasses", {"scheduling.k8s.io/v1"}}; }
inline Collection BatchJobs() { return {"Job", "jobs", {"batch/v1"}}; }
inline Collection VolumeClaims() { return {"PersistentVolumeClaim", "persistentvolumeclaims", {"v1"}}; }

inline Collection Queues() { return {"Queue", "queues", {"scheduling.volcano.sh/v1beta1"}, true}; }
inline Collection PodGroups() { return {"PodGroup", "podgroups", {"scheduling.volcano.sh/v1beta1"}, true}; }
inline Collection VolcanoJobs() { return {"Job", "jobs", {"batch.volcano.sh/v1alpha1"}, true}; }
inline Collection RayJobs() { return {"RayJob", "rayjobs", {"ray.io/v1"}, true}; }
inline Collection RayClusters() { return {"RayCluster", "rayclusters", {"ray.io/v1"}, true}; }
inline Collection ComputeDomains() {
  return {"ComputeDomain", "computedomains", {"resource.nvidia.com/v1beta1"}, true};
}
inline Collection PerformanceProfiles() {
  return {"PerformanceProfile",
          "performanceprofiles",
          {"performance.openshift.io/v2", "performance.openshift.io/v1"},
          true};
}

inline Collection DraCollection(std::string_view kind, std::string_view plural) {
  return {kind, plural, {"resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"}, true};
}
inline Collection DeviceClasses() { return DraCollection("DeviceClass", "deviceclasses"); }
inline Collection ResourceSlices() { return DraCollection("ResourceSlice", "resourceslices"); }
inline Collection Claims() { return DraCollection("ResourceClaim", "resourceclaims"); }
inline Collection ClaimTemplates() { return DraCollection("ResourceClaimTemplate", "resourceclaimtemplates"); }

inline Collection MetadataOf(Collection collection) {
  collection.metadata_only = true;
  return collection;
}

}  // namespace berth::live
