#include "agent/dra/claim_api.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/log.h"
#include "k8s/api/object.h"
#include "k8s/runtime/write.h"

namespace berth::agent::dra {
namespace {

// Well within the time that the kubelet gives a call.
constexpr Duration kClaimTimeout = std::chrono::seconds(10);

nlohmann::json ReadyCondition(const Result<Setup>& setup, size_t device) {
  const auto unready = [](const char* reason, const std::string& message) {
    return nlohmann::json{{"type", "Ready"}, {"status", "False"}, {"reason", reason}, {"message", message}};
  };
  if (!setup) return unready("Failed", setup.error().message);
  if (!setup->pending.empty()) return unready("Preparing", setup->pending);
  if (!setup->devices[device].fault.empty()) return unready("Unhealthy", setup->devices[device].fault);
  return {{"type", "Ready"}, {"status", "True"}, {"reason", "Prepared"}, {"message", ""}};
}

// A JSON patch, since it alone passes on the drivers' parameters as they are. Empty if the claim needs none.
std::string StatusPatch(nlohmann::json claim, nlohmann::json entries, Instant now) {
  const auto is_ours = [&](const nlohmann::json& entry) {
    return entry["driver"] == entries.front()["driver"] && entry["pool"] == entries.front()["pool"];
  };
  nlohmann::json all = nlohmann::json::array();
  nlohmann::json reported = nlohmann::json::array();
  for (nlohmann::json& entry : claim["status"]["devices"]) {
    if (!is_ours(entry)) {
      all.push_back(std::move(entry));
      continue;
    }
    for (nlohmann::json& condition : entry["conditions"]) condition.erase("lastTransitionTime");
    reported.push_back(std::move(entry));
  }
  if (reported == entries) return "";
  for (nlohmann::json& entry : entries) {
    entry["conditions"].front()["lastTransitionTime"] = FormatTime(now);
    all.push_back(std::move(entry));
  }
  return fmt::format(R"([{{"op":"replace","path":"/metadata/resourceVersion","value":{}}},)"
                     R"({{"op":"add","path":"/status/devices","value":{}}}])",
                     claim["metadata"]["resourceVersion"].dump(), all.dump());
}

}  // namespace

live::Task<Result<Claim>> ClaimApi::Fetch(api::Ref ref) {
  // In a version that is not served, every claim would seem to be gone.
  if (!slices_.served()) co_return Fail("waiting for the API server to serve resource.k8s.io");
  const kube::Reply reply = co_await Get(ref);
  if (reply.code == 404) co_return Claim{.ref = ref};
  if (!reply.ok()) co_return Fail(fmt::format("cannot read the ResourceClaim {}: {}", ref.key(), reply.Describe()));
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(reply.body);
  if (!json) co_return std::unexpected(json.error());
  const Result<api::Object> object = api::Decode({slices_.type().api_version, "ResourceClaim"}, *json);
  if (!object) co_return std::unexpected(object.error());
  const auto& claim = std::get<api::ResourceClaim>(*object);
  if (!ref.uid.empty() && claim.meta.uid != ref.uid) co_return Claim{.ref = ref};
  co_return ClaimOn(claim, driver_, context_.host.node_name);
}

std::string ClaimApi::StatusOf(const Claim& claim, const Result<Setup>& setup) const {
  nlohmann::json entries = nlohmann::json::array();
  for (size_t i = 0; i < claim.grants.size(); ++i) {
    const Grant& grant = claim.grants[i];
    nlohmann::json& entry = entries.emplace_back();
    entry = {{"driver", driver_}, {"pool", context_.host.node_name}, {"device", grant.device}};
    if (!grant.share_id.empty()) entry["shareID"] = grant.share_id;
    if (setup && !setup->devices[i].facts.empty()) entry["data"] = setup->devices[i].facts;
    entry["conditions"].push_back(ReadyCondition(setup, i));
  }
  return entries.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

live::Attempt ClaimApi::Report(api::Ref ref, std::string status) {
  kube::Reply reply = co_await Get(ref);
  if (reply.ok()) {
    nlohmann::json claim = nlohmann::json::parse(reply.body, nullptr, false);
    if (!claim.is_object() || claim["metadata"]["uid"] != ref.uid || !claim["status"].contains("allocation")) {
      co_return Result<>();
    }
    live::Write write{.subresource = "status", .content_type = kube::kJsonPatch, .last = true};
    write.body = StatusPatch(std::move(claim), nlohmann::json::parse(status), context_.loop.Now());
    if (write.body.empty()) co_return Result<>();
    const kube::Request request = write.To(resource(), ref);
    reply = co_await context_.services.writes.Send(live::Lane::kBackground, request);
  }
  if (reply.ok() || reply.code == 404) co_return Result<>();
  const std::string failure = fmt::format("cannot report the devices of {}: {}", ref.key(), reply.Describe());
  if (reply.transient() || reply.code == 409) co_return Fail(failure);
  LogWarning(failure);
  co_return Result<>();
}

live::Task<kube::Reply> ClaimApi::Get(const api::Ref& ref) {
  return context_.services.writes.Send(live::Lane::kUrgent,
                                       {.path = resource().Path(ref.ns, ref.name), .timeout = kClaimTimeout});
}

}  // namespace berth::agent::dra
