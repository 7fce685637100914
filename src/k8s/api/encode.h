#pragma once

#include <string>
#include <string_view>

#include "k8s/api/dra.h"

// Values as compact JSON text, ready to be spliced into a request.
namespace berth::api {

// A JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string Quote(std::string_view text);

std::string EncodeResourceList(const ResourceList& resources);

// A claim's status.allocation, which is the same in every version of resource.k8s.io.
std::string EncodeAllocation(const Allocation& allocation);

// A claim's spec. `api_version` is "resource.k8s.io/" and one of v1, v1beta2 and v1beta1.
std::string EncodeClaimSpec(const ClaimSpec& spec, std::string_view api_version);

}  // namespace berth::api
