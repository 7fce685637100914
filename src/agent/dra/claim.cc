#include "agent/dra/claim.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/hash.h"
#include "k8s/api/json.h"

namespace berth::agent::dra {
namespace {

constexpr int64_t kCheckpointVersion = 1;

std::string ChecksumOf(std::string_view bytes) { return fmt::format("{:016x}", Fingerprint(bytes)); }

std::string ParentOf(const std::string& request) { return request.substr(0, request.find('/')); }

std::vector<std::string> ParametersFor(const api::Allocation& allocation, const api::DeviceResult& result) {
  const auto names_it = [&](const std::string& name) {
    return name == result.request || name == ParentOf(result.request);
  };
  std::vector<std::string> parameters;
  api::JsonParser parser;
  for (const std::string_view source : {"FromClass", "FromClaim"}) {
    for (const api::DeviceConfig& config : allocation.config) {
      if (config.source != source || (!config.requests.empty() && std::ranges::none_of(config.requests, names_it))) {
        continue;
      }
      const Result<api::Json> opaque = parser.Parse(config.opaque);
      if (opaque && (*opaque)["driver"].View() == result.driver) parameters.push_back((*opaque)["parameters"].Dump());
    }
  }
  return parameters;
}

Claim DecodeRecord(api::Json json) {
  Claim claim{.ref = {.ns = json["namespace"].String(), .name = json["name"].String(), .uid = json["uid"].String()}};
  for (const api::Json grant : json["devices"].Items()) {
    claim.grants.push_back({.request = grant["request"].String(),
                            .device = grant["device"].String(),
                            .share_id = grant["shareID"].String(),
                            .admin_access = grant["adminAccess"].Bool(),
                            .memory_bytes = grant["memoryBytes"].Int(),
                            .parameters = grant["parameters"].Strings(),
                            .made = grant["made"].Bool()});
  }
  return claim;
}

}  // namespace

Claim ClaimOn(const api::ResourceClaim& claim, std::string_view driver, std::string_view pool) {
  Claim owed{.ref = claim.meta.ref()};
  if (!claim.allocation) return owed;
  for (const api::DeviceResult& result : claim.allocation->results) {
    if (result.driver != driver || result.pool != pool) continue;
    const Quantity* memory = Find(result.consumed, "memory");
    owed.grants.push_back({.request = ParentOf(result.request),
                           .device = result.device,
                           .share_id = result.share_id,
                           .admin_access = result.admin_access,
                           .memory_bytes = memory == nullptr ? 0 : memory->Value(),
                           .parameters = ParametersFor(*claim.allocation, result)});
  }
  return owed;
}

bool HaveSameAllocation(Claim a, Claim b) {
  for (Grant& grant : a.grants) grant.made = false;
  for (Grant& grant : b.grants) grant.made = false;
  return a == b;
}

std::string EncodeCheckpoint(const Claims& claims) {
  nlohmann::json records = nlohmann::json::array();
  for (const auto& [uid, claim] : claims) {
    nlohmann::json& record = records.emplace_back();
    record = {{"namespace", claim.ref.ns}, {"name", claim.ref.name}, {"uid", uid}};
    for (const Grant& grant : claim.grants) {
      record["devices"].push_back({{"request", grant.request},
                                   {"device", grant.device},
                                   {"shareID", grant.share_id},
                                   {"adminAccess", grant.admin_access},
                                   {"memoryBytes", grant.memory_bytes},
                                   {"parameters", grant.parameters},
                                   {"made", grant.made}});
    }
  }
  const std::string body = fmt::format("{{\"claims\":{}}}\n", records.dump());
  return fmt::format("{{\"version\":{},\"checksum\":\"{}\"}}\n{}", kCheckpointVersion, ChecksumOf(body), body);
}

Result<Claims> DecodeCheckpoint(std::string_view text) try {
  const size_t end_of_header = text.find('\n');
  if (end_of_header == std::string_view::npos) return Fail("it is cut short");
  const std::string_view body = text.substr(end_of_header + 1);
  api::JsonParser parser;
  const Result<api::Json> header = parser.Parse(text.substr(0, end_of_header));
  if (!header) return std::unexpected(header.error());
  if (const int64_t version = (*header)["version"].Int(); version != kCheckpointVersion) {
    return Fail(fmt::format("its version is {}, and this agent reads version {}", version, kCheckpointVersion));
  }
  if ((*header)["checksum"].View() != ChecksumOf(body)) return Fail("its checksum is wrong");

  const Result<api::Json> json = parser.Parse(body);
  if (!json) return std::unexpected(json.error());
  Claims claims;
  for (const api::Json record : (*json)["claims"].Items()) claims.emplace(record["uid"].String(), DecodeRecord(record));
  return claims;
} catch (const api::FieldError& error) {
  return Fail(error.what());
}

}  // namespace berth::agent::dra
