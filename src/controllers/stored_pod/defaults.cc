#include "controllers/stored_pod/defaults.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/hash.h"

namespace berth::stored_pod {
namespace {

using nlohmann::json;

constexpr std::string_view kWithoutDefaults = "admitting no jobs";

api::Ref RefOf(api::Json object) {
  return {.ns = object["metadata"]["namespace"].String(), .name = object["metadata"]["name"].String()};
}

std::string TextOr(api::Json value, std::string_view fallback) { return value ? value.Dump() : std::string(fallback); }

auto InNamespace(const StringMap<std::string>& texts, std::string_view ns) {
  // '0' follows '/'.
  return std::ranges::subrange(texts.lower_bound(fmt::format("{}/", ns)), texts.lower_bound(fmt::format("{}0", ns)));
}

void AddMissing(json& holder, const char* field, const json& entries) {
  for (const auto& entry : entries.items()) holder[field].emplace(entry.key(), entry.value());
}

void ApplyLimits(const json& limit, json& container) {
  json& resources = container["resources"];
  // A container's own limit stands in for its request before any default does.
  if (resources.contains("limits")) AddMissing(resources, "requests", json(resources["limits"]));
  AddMissing(resources, "requests", limit.value("defaultRequest", json()));
  AddMissing(resources, "limits", limit.value("default", json()));
}

void ApplyRuntimeClass(const json& runtime, json& spec) {
  AddMissing(spec, "overhead", runtime.at("overhead"));
  AddMissing(spec, "nodeSelector", runtime.at("scheduling").value("nodeSelector", json()));
  for (const json& toleration : runtime.at("scheduling").value("tolerations", json())) {
    json& tolerations = spec["tolerations"];
    if (std::ranges::find(tolerations, toleration) == tolerations.end()) tolerations.push_back(toleration);
  }
}

}  // namespace

Defaults::Defaults(live::Watches& watches, std::function<void(std::string_view)> changed,
                   const std::function<void()>& listed)
    : changed_(std::move(changed)),
      limit_ranges_(watches.Subscribe(
          {"LimitRange", "limitranges", {"v1"}},
          {.put = [this](api::Json range) { Set(limits_, RefOf(range), TextOr(range["spec"]["limits"], "")); },
           .erase = [this](const api::Ref& ref) { Set(limits_, ref, ""); },
           .listed = listed,
           .without = kWithoutDefaults})),
      runtime_classes_(watches.Subscribe({"RuntimeClass", "runtimeclasses", {"node.k8s.io/v1"}},
                                         {.put =
                                              [this](api::Json runtime) {
                                                Set(classes_, RefOf(runtime),
                                                    fmt::format(R"({{"overhead":{},"scheduling":{}}})",
                                                                TextOr(runtime["overhead"]["podFixed"], "{}"),
                                                                TextOr(runtime["scheduling"], "{}")));
                                              },
                                          .erase = [this](const api::Ref& ref) { Set(classes_, ref, ""); },
                                          .listed = listed,
                                          .without = kWithoutDefaults})) {}

void Defaults::Set(StringMap<std::string>& texts, const api::Ref& object, std::string text) {
  std::string& known = texts[object.key()];
  const bool differs = known != text;
  known = std::move(text);
  if (known.empty()) texts.erase(object.key());
  if (differs && synced()) changed_(object.ns);
}

uint64_t Defaults::Revision(std::string_view ns, std::string_view runtime_class) const {
  const std::string* runtime = Find(classes_, runtime_class);
  uint64_t revision = runtime != nullptr ? Fingerprint(*runtime) : 0;
  for (const auto& [key, limits] : InNamespace(limits_, ns)) revision = (revision * 31) + Fingerprint(limits);
  return revision;
}

void Defaults::Apply(std::string_view ns, json& pod_spec) const {
  for (const auto& [key, limits] : InNamespace(limits_, ns)) {
    for (const json& limit : json::parse(limits)) {
      if (limit.value("type", "") != "Container") continue;
      for (const char* list : {"initContainers", "containers"}) {
        if (!pod_spec.contains(list)) continue;
        for (json& container : pod_spec[list]) ApplyLimits(limit, container);
      }
    }
  }
  const json name = pod_spec.value("runtimeClassName", json());
  const std::string* runtime = name.is_string() ? Find(classes_, name.get<std::string>()) : nullptr;
  if (runtime != nullptr) ApplyRuntimeClass(json::parse(*runtime), pod_spec);
}

}  // namespace berth::stored_pod
