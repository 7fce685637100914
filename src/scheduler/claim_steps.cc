#include "scheduler/claim_steps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "k8s/api/encode.h"

namespace berth::scheduler {
namespace {

using api::Quote;

bool IsProtected(const api::ResourceClaim& claim) {
  return std::ranges::find(claim.meta.finalizers, api::kClaimFinalizer) != claim.meta.finalizers.end();
}

bool IsReservedFor(const api::ResourceClaim& claim, const api::Ref& pod) {
  return std::ranges::find(claim.reserved_for, pod.uid, &api::Consumer::uid) != claim.reserved_for.end();
}

// Leaves out the fields that a server drops while their feature gates are off.
bool HasExpectedAllocation(const api::ResourceClaim& claim, const ClaimWork& work) {
  const auto device = [](const api::DeviceResult& r) { return std::tie(r.request, r.driver, r.pool, r.device); };
  const api::Allocation& expected = *work.use.allocation;
  return claim.allocation && claim.allocation->node_selector == expected.node_selector &&
         std::ranges::equal(claim.allocation->results, expected.results, {}, device, device);
}

// A claim of the name that berth would give, which something else made.
bool IsImpostor(const api::ResourceClaim& claim, const ClaimWork& work) {
  return work.use.create && (!claim.meta.controller || claim.meta.controller->uid != work.pods.front().uid);
}

// Field numbers, which are the same in every version of the API.
constexpr uint32_t kMetadataField = 1;
constexpr uint32_t kResourceVersionField = 6;
constexpr uint32_t kFinalizersField = 14;
constexpr uint32_t kStatusField = 3;
constexpr uint32_t kReservedForField = 2;

// Only a claim with parameters for a driver can need one.
std::vector<live::ProtobufEdit> GuardedFallback(const api::ResourceClaim& claim, live::ProtobufEdit edit) {
  if (claim.spec.config.empty() && (!claim.allocation || claim.allocation->config.empty())) return {};
  return {{.outer = kMetadataField, .inner = kResourceVersionField, .values = {claim.meta.resource_version}},
          std::move(edit)};
}

Write SetProtection(const api::ResourceClaim& claim, bool on) {
  std::vector<std::string> finalizers = claim.meta.finalizers;
  std::erase(finalizers, api::kClaimFinalizer);
  if (on) finalizers.emplace_back(api::kClaimFinalizer);
  std::vector<std::string> quoted(finalizers.size());
  std::ranges::transform(finalizers, quoted.begin(), Quote);
  return {
      .body = fmt::format(R"({{"metadata":{{{},"finalizers":[{}]}}}})", Guard(claim.meta), fmt::join(quoted, ",")),
      .fallback = GuardedFallback(claim, {.outer = kMetadataField, .inner = kFinalizersField, .values = finalizers})};
}

// For a write that changes nothing but who has reserved an allocated claim.
std::vector<live::ProtobufEdit> ConsumersFallback(const api::ResourceClaim& claim,
                                                  const std::vector<api::Consumer>& users) {
  live::ProtobufEdit edit{.outer = kStatusField, .inner = kReservedForField};
  for (const api::Consumer& user : users) {
    edit.values.push_back(live::ProtobufField(1, user.api_group) + live::ProtobufField(3, user.resource) +
                          live::ProtobufField(4, user.name) + live::ProtobufField(5, user.uid));
  }
  return GuardedFallback(claim, std::move(edit));
}

// A JSON patch, since it alone appends to a list and passes on a driver's parameters exactly as they are.
Write PatchClaimStatus(const api::ResourceClaim& claim, const std::vector<std::string>& operations) {
  return {.subresource = "status",
          .content_type = kube::kJsonPatch,
          .body = fmt::format(R"([{{"op":"replace","path":"/metadata/uid","value":{}}},)"
                              R"({{"op":"replace","path":"/metadata/resourceVersion","value":{}}},{}])",
                              Quote(claim.meta.uid), Quote(claim.meta.resource_version), fmt::join(operations, ","))};
}

std::string AddToStatus(std::string_view field, std::string_view value) {
  return fmt::format(R"({{"op":"add","path":"/status/{}","value":{}}})", field, value);
}

Write CreateExtendedClaim(const ClaimWork& work, std::string_view api_version) {
  const api::Ref& pod = work.pods.front();
  return {.method = kube::Method::kPost,
          .body = fmt::format(
              R"({{"apiVersion":{},"kind":"ResourceClaim","metadata":{{"name":{},"annotations":{{{}:"true"}},)"
              R"("finalizers":[{}],"ownerReferences":[{{"apiVersion":"v1","kind":"Pod","name":{},"uid":{},)"
              R"("controller":true}}]}},"spec":{}}})",
              Quote(api_version), Quote(work.use.claim.name), Quote(api::kExtendedClaimAnnotation),
              Quote(api::kClaimFinalizer), Quote(pod.name), Quote(pod.uid),
              api::EncodeClaimSpec(work.use.create->spec, api_version))};
}

std::string StampedAllocation(api::Allocation allocation, Instant now) {
  const auto has_conditions = [](const api::DeviceResult& result) { return !result.binding_conditions.empty(); };
  if (std::ranges::any_of(allocation.results, has_conditions)) allocation.timestamp = now;
  return api::EncodeAllocation(allocation);
}

const api::Condition* FindTrueCondition(const api::ResourceClaim& claim, const api::DeviceResult& result,
                                        std::string_view type) {
  for (const api::DeviceStatus& status : claim.device_statuses) {
    if (std::tie(status.driver, status.pool, status.device) != std::tie(result.driver, result.pool, result.device) ||
        (!status.share_id.empty() && status.share_id != result.share_id)) {
      continue;
    }
    const auto found = std::ranges::find(status.conditions, type, &api::Condition::type);
    if (found != status.conditions.end() && found->status == "True") return &*found;
  }
  return nullptr;
}

}  // namespace

std::vector<ClaimWork> ClaimWorkOf(const core::Start& start) {
  StringMap<ClaimWork> by_key;
  for (const core::Binding& binding : start.bindings) {
    for (const core::ClaimUse& use : binding.claims) {
      ClaimWork& work = by_key[use.claim.key()];
      if (work.pods.empty()) work.binding = &binding;
      if (work.pods.empty() || use.fresh) work.use = use;
      if (work.pods.empty() || work.pods.back() != binding.pod) work.pods.push_back(binding.pod);
    }
  }
  std::vector<ClaimWork> works;
  works.reserve(by_key.size());
  for (auto& [key, work] : by_key) works.push_back(std::move(work));
  return works;
}

Step ReserveClaim(const api::ResourceClaim* claim, const ClaimWork& work, std::string_view api_version, Instant now) {
  if (claim == nullptr && work.use.create) return CreateExtendedClaim(work, api_version);
  if (claim == nullptr) return Fail("it was deleted");
  if (claim->meta.deleted) return Fail("it is being deleted");
  if (IsImpostor(*claim, work)) return Fail("a claim of that name exists, and is not the pod's");
  if (claim->allocation && !HasExpectedAllocation(*claim, work)) return Fail("it was given other devices meanwhile");
  if (!claim->allocation && !work.use.fresh) return Fail("it lost its devices meanwhile");
  if (!IsProtected(*claim)) return SetProtection(*claim, true);

  std::vector<std::string> operations;
  if (!claim->allocation) operations.push_back(AddToStatus("allocation", StampedAllocation(*work.use.allocation, now)));
  if (claim->reserved_for.empty()) operations.push_back(AddToStatus("reservedFor", "[]"));
  std::vector<api::Consumer> users = claim->reserved_for;
  for (const api::Ref& pod : work.pods) {
    if (IsReservedFor(*claim, pod)) continue;
    const std::string consumer =
        fmt::format(R"({{"resource":"pods","name":{},"uid":{}}})", Quote(pod.name), Quote(pod.uid));
    operations.push_back(AddToStatus("reservedFor/-", consumer));
    users.push_back({.resource = "pods", .name = pod.name, .uid = pod.uid});
  }
  if (operations.empty()) return std::nullopt;
  Write write = PatchClaimStatus(*claim, operations);
  if (claim->allocation) write.fallback = ConsumersFallback(*claim, users);
  return write;
}

Step UnreserveClaim(const api::ResourceClaim* claim, const ClaimWork& work) {
  if (claim == nullptr || IsImpostor(*claim, work)) return std::nullopt;
  const bool ours = work.use.fresh || work.spoilt || work.found_reserved;
  if (!claim->allocation) return ours ? TidyClaim(claim, work.use.create != nullptr) : std::nullopt;
  // Someone else is scheduling these pods, and the reservations are theirs.
  if (!HasExpectedAllocation(*claim, work)) return std::nullopt;

  std::vector<api::Consumer> users = claim->reserved_for;
  std::vector<std::string> removals;
  for (size_t i = claim->reserved_for.size(); i-- > 0;) {
    if (std::ranges::find(work.pods, claim->reserved_for[i].uid, &api::Ref::uid) == work.pods.end()) continue;
    removals.push_back(fmt::format(R"({{"op":"remove","path":"/status/reservedFor/{}"}})", i));
    users.erase(users.begin() + static_cast<std::ptrdiff_t>(i));
  }
  if (ours && users.empty()) return Deallocate(*claim);
  if (removals.empty()) return std::nullopt;
  Write write = PatchClaimStatus(*claim, removals);
  write.fallback = ConsumersFallback(*claim, users);
  return write;
}

Write Deallocate(const api::ResourceClaim& claim) {
  return {
      .subresource = "status",
      .body = fmt::format(R"({{"metadata":{{{}}},"status":{{"allocation":null,"reservedFor":null,"devices":null}}}})",
                          Guard(claim.meta))};
}

Step TidyClaim(const api::ResourceClaim* claim, bool remove) {
  if (claim == nullptr || claim->allocation) return std::nullopt;
  if (IsProtected(*claim)) return SetProtection(*claim, false);
  if (!remove || claim->meta.deleted) return std::nullopt;
  return Write{.method = kube::Method::kDelete,
               .body = fmt::format(R"({{"preconditions":{{{}}}}})", Guard(claim->meta)),
               .last = true};
}

Result<bool> DevicesAreReady(const api::ResourceClaim* claim, const ClaimWork& work) {
  if (claim == nullptr || !HasExpectedAllocation(*claim, work)) return Fail("it lost its devices meanwhile");
  if (!std::ranges::all_of(work.pods, [&](const api::Ref& pod) { return IsReservedFor(*claim, pod); })) {
    return Fail("it lost its reservation meanwhile");
  }
  bool ready = true;
  for (const api::DeviceResult& result : claim->allocation->results) {
    for (const std::string& type : result.binding_failure_conditions) {
      const api::Condition* failure = FindTrueCondition(*claim, result, type);
      if (failure == nullptr) continue;
      return Fail(fmt::format("device {}/{}/{} reports {}{}{}", result.driver, result.pool, result.device, type,
                              failure->message.empty() ? "" : ": ", failure->message));
    }
    for (const std::string& type : result.binding_conditions) {
      ready = ready && FindTrueCondition(*claim, result, type) != nullptr;
    }
  }
  return ready;
}

}  // namespace berth::scheduler
