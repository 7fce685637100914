#include "model/workload/adapters/adapter.h"

#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::workload {

Adapter VolcanoAdapter();
Adapter CoschedulingAdapter();
Adapter KubernetesAdapter();
Adapter JobSetAdapter();
Adapter LeaderWorkerSetAdapter();
Adapter KueueAdapter();
Adapter KaiAdapter();

std::span<const Adapter> Adapters() {
  static const std::vector<Adapter> adapters = {VolcanoAdapter(), CoschedulingAdapter(),    KubernetesAdapter(),
                                                JobSetAdapter(),  LeaderWorkerSetAdapter(), KueueAdapter(),
                                                KaiAdapter()};
  return adapters;
}

std::vector<api::Extension> AdaptedTypes() {
  std::vector<api::Extension> types;
  for (const Adapter& adapter : Adapters()) {
    for (const std::string_view version : adapter.versions) {
      types.push_back({.type = {version, adapter.kind}, .decode = adapter.decode, .expand = adapter.expand});
    }
  }
  return types;
}

namespace {

const api::Extension* FindAdapted(api::Type type) {
  static const std::vector<api::Extension> types = AdaptedTypes();
  const auto found = std::ranges::find_if(types, [&](const api::Extension& each) {
    return each.type.kind == type.kind && each.type.api_version == type.api_version;
  });
  return found != types.end() ? &*found : nullptr;
}

}  // namespace

Result<api::Object> Decode(api::Type type, api::Json json) {
  const api::Extension* adapted = FindAdapted(type);
  if (adapted == nullptr) return api::Decode(type, json);
  try {
    return adapted->decode(json, api::DecodeMeta(json["metadata"], "default"), adapted->type);
  } catch (const api::FieldError& error) {
    return Fail(api::DescribeError(type.kind, json, error));
  }
}

api::Object Blank(api::Type type) {
  const api::Extension* adapted = FindAdapted(type);
  return adapted != nullptr ? adapted->decode({}, {}, adapted->type) : api::Blank(type).value();
}

api::PodGroupStatus TranslateStatus(const api::PodGroup& group, api::PodGroupStatus status) {
  for (const Adapter& adapter : Adapters()) {
    if (adapter.translate != nullptr && std::ranges::count(adapter.versions, group.api_version) > 0) {
      return adapter.translate(group, std::move(status));
    }
  }
  return {};
}

}  // namespace berth::workload
