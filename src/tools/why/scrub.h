#pragma once

#include <string>
#include <string_view>

#include "k8s/api/meta.h"

namespace berth::inspect {

// The object's JSON with its type, and without what scheduling does not read and users put secrets in: a container's
// environment, command, probes and status messages, the parameters of drivers and volumes, and other projects'
// annotations. Names and labels stay.
std::string Scrubbed(api::Type type, std::string_view object);

}  // namespace berth::inspect
