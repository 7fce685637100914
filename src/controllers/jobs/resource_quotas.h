#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "k8s/api/meta.h"
#include "k8s/runtime/watches.h"

namespace berth::jobs {

// Keeps the namespaces' ResourceQuotas. An API server judges one pod at a time, and a gang needs to know about all.
class ResourceQuotas {
 public:
  enum class Bound : uint8_t { kWhole, kUnused };

  ResourceQuotas(live::Watches& watches, const std::function<void()>& listed);

  [[nodiscard]] bool synced() const { return feed_.synced(); }
  [[nodiscard]] bool AnyIn(std::string_view ns) const { return by_namespace_.contains(ns); }
  // Why pods with these requests in all are sure to be refused. Empty if they are not: quotas with scopes, and on
  // limits, are left to the API server.
  [[nodiscard]] std::string Shortfall(std::string_view ns, const api::ResourceList& requests, Bound bound) const;

 private:
  struct Quota {
    api::ResourceList hard;
    api::ResourceList used;
  };

  void Put(api::Json json);
  void Erase(const api::Ref& ref);

  StringMap<StringMap<Quota>> by_namespace_;
  live::Feed& feed_;
};

}  // namespace berth::jobs
