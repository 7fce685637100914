#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/interner.h"
#include "k8s/api/dra.h"
#include "model/devices/inventory.h"
#include "model/devices/selector_cache.h"

namespace berth::devices {

// The DeviceClass of one name. Requests hold on to it while it is defined, changed and removed.
struct Class {
  explicit Class(std::string class_name) : name(std::move(class_name)) {}

  // A selector that fails does not select.
  [[nodiscard]] bool Selects(const Device& device) const { return spec && selectors.Judge(device) == Verdict::kYes; }

  std::string name;
  // Absent while there is no such class.
  std::optional<api::DeviceClass> spec;
  SelectorList selectors;
};

class Classes {
 public:
  // Both tell whether anything changed.
  bool Put(api::DeviceClass spec, SelectorCache& cache);
  bool Remove(std::string_view name);

  std::shared_ptr<const Class> Named(std::string_view name) { return by_name_.Get(name); }
  [[nodiscard]] const StringMap<std::shared_ptr<Class>>& defined() const { return defined_; }
  // By the extendedResourceName that each serves.
  [[nodiscard]] const StringMap<const Class*>& serving() const { return serving_; }
  [[nodiscard]] bool Serves(const Class& candidate) const;
  // The name of the class that serves an extended resource, or null.
  [[nodiscard]] const std::string* Serving(std::string_view resource) const;

  // They sort devices for quota as the classes do.
  void SetGpuKeys(std::vector<GpuKey> keys) { gpu_keys_ = std::move(keys); }
  [[nodiscard]] const std::vector<GpuKey>& gpu_keys() const { return gpu_keys_; }

 private:
  void ChooseServing();

  Interner<std::string, Class> by_name_;
  StringMap<std::shared_ptr<Class>> defined_;
  StringMap<const Class*> serving_;
  std::vector<GpuKey> gpu_keys_;
};

}  // namespace berth::devices
