#pragma once

#include <functional>
#include <string>

#include "k8s/api/manifest.h"
#include "k8s/client/client.h"

// Reads from a cluster all that its scheduler sees. The lists are made one after another, so on a busy cluster they are
// not of exactly one moment.
namespace berth::inspect {

// Objects that cannot be read become warnings.
Result<api::Manifests> Capture(kube::Client& client);

// The same as a JSON List that ReadManifests takes, without anything that could hold a secret; see scrub.h.
Result<std::string> Dump(kube::Client& client);

}  // namespace berth::inspect
