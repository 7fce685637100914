#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/jobs/job.h"

namespace berth::jobs {

struct SshKeys {
  // PKCS#1 in PEM, and a line of authorized_keys.
  std::string private_key;
  std::string public_key;
};

// An object that a Job's pods need: a plugin's, or a volume claim.
struct Accessory {
  enum class Kind : uint8_t { kConfigMap, kSecret, kService, kNetworkPolicy, kVolumeClaim };

  Kind kind = Kind::kConfigMap;
  std::string name;
  // As JSON. Empty for one that the user makes, and for the Secret, which SshSecretOf gives.
  std::string manifest;
  // The entries of its `data` that follow the spec.
  api::Labels data;

  [[nodiscard]] api::Type type() const;
  [[nodiscard]] std::string_view plural() const;
};

std::vector<Accessory> AccessoriesOf(const Job& job);

std::string SshSecretOf(const Job& job, const SshKeys& keys);

// A merge patch that gives the object with that uid the accessory's data.
std::string DataPatch(const Accessory& accessory, std::string_view uid);

}  // namespace berth::jobs
