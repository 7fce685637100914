#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/manifest.h"

namespace berth::jobs {

// As api::ReadManifests, but a Volcano Job that no cluster has stored yet stands for its PodGroup, its volume claims
// and the pods that it starts with. An invalid one is an error.
Result<api::Manifests> ReadManifests(const std::vector<std::string>& paths,
                                     std::string_view default_namespace = "default");

// Those objects of one Job, each as JSON. Throws FieldError.
std::vector<std::string> Expand(api::Json json, const api::Meta& meta);

}  // namespace berth::jobs
