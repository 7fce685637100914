#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/dra/claim.h"
#include "agent/dra/driver.h"
#include "agent/node/part.h"
#include "k8s/runtime/waiting.h"

namespace berth::agent::dra {

// A driver's dealings with the ResourceClaims on the API server.
class ClaimApi {
 public:
  // Claims are served in the same version as `slices`.
  ClaimApi(const Context& context, std::string_view driver, const live::Feed& slices)
      : context_(context), driver_(driver), slices_(slices) {}

  // It has no grants if it is gone, or has no device here. Fails only if the API server does not say. An empty UID
  // matches any.
  live::Task<Result<Claim>> Fetch(api::Ref ref);

  // This node's entries for the claim's status.devices, without their times, as JSON.
  [[nodiscard]] std::string StatusOf(const Claim& claim, const Result<Setup>& setup) const;
  // Leaves the entries of other drivers and nodes alone. Fails if it is worth another try.
  live::Attempt Report(api::Ref ref, std::string status);

 private:
  live::Task<kube::Reply> Get(const api::Ref& ref);
  [[nodiscard]] kube::Resource resource() const { return {slices_.resource().api_version, "resourceclaims"}; }

  const Context& context_;
  std::string_view driver_;
  const live::Feed& slices_;
};

}  // namespace berth::agent::dra
