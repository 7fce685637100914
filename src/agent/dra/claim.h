#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/api/dra.h"

namespace berth::agent::dra {

// One device, as it was allocated to a claim.
struct Grant {
  // Without its alternative.
  std::string request;
  std::string device;
  std::string share_id;
  bool admin_access = false;
  // Its part of a shared device's memory. Zero if the device is not shared.
  int64_t memory_bytes = 0;
  // The driver's parameters that apply to it, as JSON. The later outrank the earlier.
  std::vector<std::string> parameters;
  // The device exists only for this claim.
  bool made = false;

  bool operator==(const Grant&) const = default;
};

// What one driver on one node owes a ResourceClaim.
struct Claim {
  api::Ref ref;
  std::vector<Grant> grants;

  bool operator==(const Claim&) const = default;
};

// By UID.
using Claims = StringMap<Claim>;

// It has no grants if the claim was given nothing from that pool.
Claim ClaimOn(const api::ResourceClaim& claim, std::string_view driver, std::string_view pool);
// Ignores what only the node knows.
bool HaveSameAllocation(Claim a, Claim b);

// A checkpoint is two lines of JSON: its version with a checksum of the second line's bytes, and the claims. Readers
// skip the fields that they do not know, so a new field needs no new version.
std::string EncodeCheckpoint(const Claims& claims);
Result<Claims> DecodeCheckpoint(std::string_view text);

}  // namespace berth::agent::dra
