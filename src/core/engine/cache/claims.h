#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/engine/cache/part.h"

namespace berth::core {

// Owns the claims, and keeps each one's allocation in the ledger in step with its object.
class ClaimCache : CachePart {
 public:
  explicit ClaimCache(Cache& cache) : CachePart(cache) {}

  void Put(api::ResourceClaim object);
  void Erase(std::string_view key);
  Claim* Find(std::string_view key);
  [[nodiscard]] const StringTable<Claim>& all() const { return claims_; }
  Claim& Link(Pod& pod, std::string_view name);
  void Refresh(Claim& claim);
  // Gives the claim's devices back, if it has any.
  void Deallocate(Claim& claim);

  // The steps of Settle: after devices have changed, before pods are attached, and after.
  void Recharge();
  void CountStoredAllocations();
  void Close();

  // Whether, since the last call, an allocation that the engine did not make has overbooked a device.
  bool TakeOverbooking() { return std::exchange(overbooking_, false); }
  // In no order.
  std::vector<Claim*> Allocated();
  // Names the claims, by key, whose devices are another's, each with the cause. No pod is placed with one of them.
  void SetYielding(StringMap<std::string> causes);
  [[nodiscard]] const std::string* WhyYielding(const Claim& claim) const { return berth::Find(yielding_, claim.key); }

 private:
  Claim& Named(const std::string& key);
  void RefreshUsers(const Claim& claim, bool assigned_too);
  void Recharge(Claim& claim);
  bool IsAbandoned(const Claim& claim);

  StringTable<Claim> claims_;
  std::vector<Claim*> stale_claims_;
  StringMap<std::string> yielding_;
  bool overbooking_ = false;
};

}  // namespace berth::core
