#pragma once

#include <any>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/manifest.h"
#include "model/workload/gang_spec.h"
#include "model/workload/membership.h"

// One adapter for each project's way to make a gang. To add one, write its file in this folder, list it in adapter.cc,
// and grant its objects in the chart's permissions/scheduler.yaml.
namespace berth::workload {

// The gang that a pod has by the workload that made it.
struct Affiliation {
  // The name of that workload, which is of the adapter's kind.
  std::string workload;
  // The gang's name, and what tells it from earlier and later gangs of that name.
  std::string gang;
  std::string revision;
};

// What an adapter keeps in api::Workload::detail.
struct Detail {
  uint64_t digest = 0;
  std::any value;
};

template <typename T>
const T* DetailOf(const api::Workload* workload) {
  const auto* detail = workload != nullptr ? std::any_cast<Detail>(workload->detail.get()) : nullptr;
  return detail != nullptr ? std::any_cast<T>(&detail->value) : nullptr;
}

// Every part is optional. A key is that of an annotation, or else of a label.
struct Adapter {
  // Its namespaced objects, which are watched wherever they are served. The best version comes first.
  std::string_view kind;
  std::string_view plural;
  std::vector<std::string_view> versions;
  // Gives an api::PodGroup or an api::Workload, and a blank one for an absent value. Throws FieldError.
  api::Object (*decode)(api::Json json, api::Meta meta, api::Type type) = nullptr;
  // For manifests: the pods that its controller would start with, as JSON, and what its webhook would add to each.
  std::vector<std::string> (*expand)(api::Json json, const api::Meta& meta) = nullptr;
  void (*mutate)(api::Pod& pod) = nullptr;

  // The name of the PodGroup of this API that a pod joins, or empty.
  std::string_view (*group_of)(const api::Pod& pod) = nullptr;
  // A status in Volcano's words, in this API's. The counts are written only with a phase.
  api::PodGroupStatus (*translate)(const api::PodGroup& group, api::PodGroupStatus status) = nullptr;

  // For a gang with no object: the keys that give its name, and its minimum.
  std::string_view gang_key;
  std::string_view minimum_key;

  // For gangs that a workload implies. `describe` amends the spec, given the workload or null.
  std::optional<Affiliation> (*affiliate)(const api::Meta& pod) = nullptr;
  void (*describe)(const GangView& gang, const api::Workload* workload, GangSpec& spec) = nullptr;

  // For another scheduler's labels on a pod or a workload. `amend` fills in what `member` still lacks.
  void (*amend)(const api::Meta& meta, int32_t parallelism, Membership& member) = nullptr;
  NamedTopology (*topology)(const api::Meta& meta) = nullptr;
  // What a pod asks for that berth cannot give, or empty.
  std::string (*objection)(const api::Meta& pod) = nullptr;

  // Empty for Volcano, whose PodGroup is berth's own.
  [[nodiscard]] std::string_view api_group() const {
    return versions.empty() ? "" : versions.front().substr(0, versions.front().find('/'));
  }
};

// Where two claim a pod, the earlier wins.
std::span<const Adapter> Adapters();

// What reads the adapters' objects in manifests.
std::vector<api::Extension> AdaptedTypes();
// As api::Decode and api::Blank, for the adapters' types too.
Result<api::Object> Decode(api::Type type, api::Json json);
api::Object Blank(api::Type type);

// The status that a foreign PodGroup should have. Empty if its API has no place for any of it.
api::PodGroupStatus TranslateStatus(const api::PodGroup& group, api::PodGroupStatus status);

}  // namespace berth::workload
