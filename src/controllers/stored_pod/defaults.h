#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/string_map.h"
#include "k8s/runtime/watches.h"

namespace berth::stored_pod {

// Keeps the LimitRanges and RuntimeClasses, which an API server copies into each new pod.
class Defaults {
 public:
  // `changed` gets the namespace whose pods may now be stored differently, or an empty one for all of them.
  Defaults(live::Watches& watches, std::function<void(std::string_view ns)> changed,
           const std::function<void()>& listed);

  [[nodiscard]] bool synced() const { return limit_ranges_.synced() && runtime_classes_.synced(); }
  // Changes when what Apply does to such a pod changes, and is the same after a restart.
  [[nodiscard]] uint64_t Revision(std::string_view ns, std::string_view runtime_class) const;
  // Throws nlohmann's exceptions if the spec has a field of the wrong type.
  void Apply(std::string_view ns, nlohmann::json& pod_spec) const;

 private:
  // An empty text erases the entry.
  void Set(StringMap<std::string>& texts, const api::Ref& object, std::string text);

  std::function<void(std::string_view)> changed_;
  // By the object's key, as JSON: each spec.limits, and each class's overhead and scheduling.
  StringMap<std::string> limits_;
  StringMap<std::string> classes_;
  live::Feed& limit_ranges_;
  live::Feed& runtime_classes_;
};

}  // namespace berth::stored_pod
