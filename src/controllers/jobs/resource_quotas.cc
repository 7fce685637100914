#include "controllers/jobs/resource_quotas.h"

#include <fmt/format.h>

#include "k8s/api/decode.h"

namespace berth::jobs {
namespace {

std::string_view ResourceCountedBy(std::string_view key) {
  constexpr std::string_view kRequests = "requests.";
  if (key == "count/pods") return "pods";
  if (key.starts_with(kRequests)) return key.substr(kRequests.size());
  // An extended resource is counted only with the prefix.
  return key.contains('/') ? "" : key;
}

}  // namespace

ResourceQuotas::ResourceQuotas(live::Watches& watches, const std::function<void()>& listed)
    : feed_(watches.Subscribe({"ResourceQuota", "resourcequotas", {"v1"}},
                              {.put = [this](api::Json json) { Put(json); },
                               .erase = [this](const api::Ref& ref) { Erase(ref); },
                               .listed = listed,
                               .without = "running no Volcano Jobs"})) {}

void ResourceQuotas::Put(api::Json json) {
  Quota& quota = by_namespace_[json["metadata"]["namespace"].String()][json["metadata"]["name"].String()] = {};
  if (json["spec"]["scopes"] || json["spec"]["scopeSelector"]) return;
  quota = {.hard = api::DecodeResourceList(json["status"]["hard"]),
           .used = api::DecodeResourceList(json["status"]["used"])};
}

void ResourceQuotas::Erase(const api::Ref& ref) {
  StringMap<Quota>& quotas = by_namespace_[ref.ns];
  quotas.erase(ref.name);
  if (quotas.empty()) by_namespace_.erase(ref.ns);
}

std::string ResourceQuotas::Shortfall(std::string_view ns, const api::ResourceList& requests, Bound bound) const {
  const StringMap<Quota>* quotas = Find(by_namespace_, ns);
  if (quotas == nullptr) return "";
  for (const auto& [name, quota] : *quotas) {
    for (const auto& [key, hard] : quota.hard) {
      const Quantity* needed = Find(requests, ResourceCountedBy(key));
      const Quantity* used = bound == Bound::kUnused ? Find(quota.used, key) : nullptr;
      if (needed == nullptr || *needed + (used != nullptr ? *used : Quantity()) <= hard) continue;
      // Without the amount in use, each change of which would be a write for every Job that waits.
      return fmt::format("its minimum needs {} {}, and ResourceQuota {} {} {}", needed->ToString(), key, name,
                         *needed > hard ? "allows only" : "has too little left of its", hard.ToString());
    }
  }
  return "";
}

}  // namespace berth::jobs
