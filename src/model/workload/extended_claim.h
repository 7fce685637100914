#pragma once

#include <string>
#include <vector>

#include "k8s/api/dra.h"
#include "k8s/api/pod.h"

namespace berth::workload {

// The claim through which DeviceClasses serve a pod's extended resources.
struct ExtendedClaim {
  // An entry of the pod's status.extendedResourceClaimStatus.requestMappings.
  struct Mapping {
    std::string container;
    std::string resource;
    std::string request;
  };

  // Every request is an exact count of one class.
  api::ClaimSpec spec;
  std::vector<Mapping> mappings;
};

// Where `text` names one of the claim's requests, which no user wrote, puts the resource in its place.
void NameResources(const ExtendedClaim& claim, std::string& text);

// `classes` maps the resources to serve to their classes. The claim has as many devices as the pod's effective request:
// an init container uses those of the containers that start after it, and containers that run together share none.
ExtendedClaim MakeExtendedClaim(const api::Pod& pod, const StringMap<std::string>& classes);

// The same for every attempt, so that a claim left by a crash is found again.
std::string ExtendedClaimName(const api::Pod& pod);

}  // namespace berth::workload
