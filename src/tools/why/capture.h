#pragma once

#include <functional>
#include <string>

#include "core/usage/history.h"
#include "k8s/api/manifest.h"
#include "k8s/client/client.h"

// Reads from a cluster all that its scheduler sees. The lists are made one after another, so on a busy cluster they are
// not of exactly one moment.
namespace berth::inspect {

// Objects that cannot be read become warnings.
Result<api::Manifests> Capture(kube::Client& client);

// What the ledger of usage tells. If that cannot be read, it warns and returns nothing.
core::Past CapturePast(kube::Client& client, const std::function<void(const std::string&)>& warn);

// The objects as a JSON List that ReadManifests takes, without anything that could hold a secret; see scrub.h.
Result<std::string> Dump(kube::Client& client);

}  // namespace berth::inspect
