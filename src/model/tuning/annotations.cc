#include "model/tuning/annotations.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "k8s/api/yaml.h"
#include "model/tuning/safety.h"

namespace berth::tuning {
namespace {

bool ReadAnnotatedSwitch(api::Json annotation, bool fallback) {
  std::string word(Trimmed(annotation.View()));
  if (word.empty()) return fallback;
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  if (word == "true" || word == "enable" || word == "1") return true;
  if (word == "false" || word == "disable" || word == "0") return false;
  annotation.Reject(R"(must be "true" or "false")");
}

// Gives `visit` each field of the YAML or JSON map that is the annotation's text. Returns the map as JSON.
std::string VisitAnnotatedMap(api::Json annotation, const std::function<Result<>(std::string_view, api::Json)>& visit) {
  const Result<api::Documents> parsed = api::ParseDocuments(annotation.View(), "its text");
  if (!parsed) annotation.Reject(parsed.error().message);
  if (!parsed->warnings.empty()) annotation.Reject(parsed->warnings.front());
  if (parsed->documents.empty()) return "{}";
  api::JsonParser parser;
  const Result<api::Json> map = parser.Parse(parsed->documents.front().json);
  if (parsed->documents.size() > 1 || !map || !map->is_object()) annotation.Reject("must be one YAML or JSON map");
  map->ForEachField([&](std::string_view key, api::Json value) {
    if (const Result<> allowed = visit(key, value); !allowed) annotation.Reject(allowed.error().message);
  });
  return map->Dump();
}

StringMap<std::string> ReadOwnSettings(api::Json annotation, Result<> (*check_name)(std::string_view)) {
  StringMap<std::string> settings;
  VisitAnnotatedMap(annotation, [&](std::string_view name, api::Json value) -> Result<> {
    if (Result<> allowed = check_name(name); !allowed) return allowed;
    const std::string text = value.is_string() ? std::string(Trimmed(value.View())) : value.Dump();
    // YAML makes a boolean of `off` and `N`, and what was written is lost.
    if (!value.is_string() && !ParseWholeNumber(text.substr(text.starts_with('-') ? 1 : 0))) {
      return Fail(fmt::format("{}: must be a whole number, or text in quotes", name));
    }
    if (const Result<> allowed = CheckSettingValue(text); !allowed) {
      return Fail(fmt::format("{}: {}", name, allowed.error().message));
    }
    settings.emplace(name, text);
    return {};
  });
  return settings;
}

}  // namespace

bool IsPaused(api::Json annotations) {
  return ReadAnnotatedSwitch(annotations["performance.openshift.io/pause-reconcile"], false);
}

std::string ReadAnnotations(api::Json annotations, Profile& profile) {
  std::string all;
  const auto noted = [&](std::string_view key) {
    all += fmt::format("{}\n", annotations[key].View());
    return annotations[key];
  };
  profile.rps = ReadAnnotatedSwitch(noted("performance.openshift.io/enable-rps"), false);
  profile.physical_rps = ReadAnnotatedSwitch(noted("performance.openshift.io/enable-physical-dev-rps"), false);
  profile.exec_affinity = noted("performance.openshift.io/exec-cpu-affinity").View() != "disable";
  profile.dra_manages_resources = ReadAnnotatedSwitch(noted("performance.openshift.io/dra-resource-management"), false);
  profile.kubelet_base = VisitAnnotatedMap(noted(kKubeletAnnotation),
                                           [](std::string_view key, api::Json) { return CheckKubeletKey(key); });
  profile.sysctls = ReadOwnSettings(noted("berth.dev/sysctls"), CheckSysctlName);
  profile.sysfs = ReadOwnSettings(noted("berth.dev/sysfs"), CheckSysfsPath);
  return all;
}

}  // namespace berth::tuning
