#include "model/devices/classes.h"

#include <utility>

namespace berth::devices {

bool Classes::Put(api::DeviceClass spec, SelectorCache& cache) {
  const std::shared_ptr<Class> entry = by_name_.Get(spec.meta.name);
  if (entry->spec && entry->spec->selectors == spec.selectors && entry->spec->config == spec.config &&
      entry->spec->extended_resource_name == spec.extended_resource_name &&
      entry->spec->meta.created == spec.meta.created) {
    return false;
  }
  entry->selectors = SelectorList(spec.selectors, cache);
  entry->spec = std::move(spec);
  defined_[entry->name] = entry;
  ChooseServing();
  return true;
}

bool Classes::Remove(std::string_view name) {
  const auto entry = defined_.find(name);
  if (entry == defined_.end()) return false;
  entry->second->spec.reset();
  entry->second->selectors = {};
  defined_.erase(entry);
  ChooseServing();
  return true;
}

const std::string* Classes::Serving(std::string_view resource) const {
  constexpr std::string_view kImplicit = "deviceclass.resource.kubernetes.io/";
  if (resource.starts_with(kImplicit)) {
    const auto* named = Find(defined_, resource.substr(kImplicit.size()));
    return named == nullptr ? nullptr : &(*named)->name;
  }
  const Class* const* serving = Find(serving_, resource);
  return serving == nullptr ? nullptr : &(*serving)->name;
}

bool Classes::Serves(const Class& candidate) const {
  const Class* const* serving = candidate.spec ? Find(serving_, candidate.spec->extended_resource_name) : nullptr;
  return serving != nullptr && *serving == &candidate;
}

void Classes::ChooseServing() {
  serving_.clear();
  for (const auto& [name, candidate] : defined_) {
    if (candidate->spec->extended_resource_name.empty()) continue;
    const Class*& newest = serving_[candidate->spec->extended_resource_name];
    if (newest == nullptr || candidate->spec->meta.created > newest->spec->meta.created) newest = candidate.get();
  }
}

}  // namespace berth::devices
