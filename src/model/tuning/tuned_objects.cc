#include "model/tuning/tuned_objects.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/encode.h"
#include "k8s/api/settings.h"
#include "model/tuning/safety.h"

namespace berth::tuning {
namespace {

using MatchRule = Recommendation::Rule;

constexpr int64_t kPriorityOfProfiles = 20;
constexpr size_t kDeepestInclude = 32;

// Runs `read`, and keeps the object's first mistake.
void Noting(TunedObject& tuned, const std::function<void()>& read) {
  try {
    read();
  } catch (const api::FieldError& error) {
    if (tuned.problem.empty()) tuned.problem = error.what();
  }
}

// A rule that cannot be read is left out. A nested one then narrows nothing, so the nodes stay selected.
std::vector<MatchRule> ReadRules(api::Json list, TunedObject& tuned) {
  std::vector<MatchRule> rules;
  for (const api::Json item : list.Items()) {
    Noting(tuned, [&] {
      api::RejectUnknownKeys(item, {"label", "value", "type", "match"});
      if (item["type"].View("node") != "node") item["type"].Reject("must be node, since a pod's labels tune no node");
      if (item["label"].View().empty()) item["label"].Reject("is required");
      MatchRule rule{.label = item["label"].String(), .nested = ReadRules(item["match"], tuned)};
      if (item["value"]) rule.value = item["value"].String();
      rules.push_back(std::move(rule));
    });
  }
  return rules;
}

void ReadRecommendation(api::Json item, bool paused, TunedObject& tuned) {
  Recommendation& each = tuned.recommendations.emplace_back();
  each = {.object = tuned.ref.key(), .profile = item["profile"].String(), .paused = paused};
  each.rules = ReadRules(item["match"], tuned);
  // By convention, the pool of a role has the nodes of that role.
  item["machineConfigLabels"].ForEachField([&](std::string_view key, api::Json value) {
    if (key != "machineconfiguration.openshift.io/role") value.Reject("has no counterpart on a node; use match");
    each.rules.push_back({.label = "node-role.kubernetes.io/" + value.String()});
  });
  api::RejectUnknownKeys(item, {"profile", "priority", "match", "machineConfigLabels", "operand"});
  each.everywhere = each.rules.empty() && item["match"].Items().empty();
  if (each.profile.empty()) item["profile"].Reject("is required");
  if (!item["priority"]) item["priority"].Reject("is required");
  each.priority = api::ReadAtLeast(item["priority"], 0);
}

void ReadNamedProfile(api::Json item, TunedObject& tuned) {
  const std::string name = item["name"].String();
  if (name.empty() || !IsMadeOf(name, "_.-")) item["name"].Reject("must be made of letters, digits and _.-");
  if (!tuned.profiles.emplace(name, ParseTunedConf(item["data"].View())).second) item["name"].Reject("is given twice");
  api::RejectUnknownKeys(item, {"name", "data"});
}

bool AnyHolds(const std::vector<MatchRule>& rules, const api::Labels& labels) {
  return std::ranges::any_of(rules, [&](const MatchRule& rule) {
    const std::string* value = Find(labels, rule.label);
    return value != nullptr && rule.value.value_or(*value) == *value &&
           (rule.nested.empty() || AnyHolds(rule.nested, labels));
  });
}

bool IsOpenShiftsDefault(std::string_view name) {
  return name == "openshift" || name == "openshift-node" || name == "openshift-control-plane";
}

}  // namespace

bool IsTunedNamespace(std::string_view ns) {
  return ns == "kube-system" || ns == "openshift-cluster-node-tuning-operator";
}

TunedObject DecodeTuned(api::Json object) {
  const api::Meta meta = api::DecodeMeta(object["metadata"], "default");
  TunedObject tuned{.ref = meta.ref(),
                    .generation = object["metadata"]["generation"].Int(),
                    .origin = fmt::format("{} {}", kTunedKind, meta.key()),
                    .status = object["status"] ? object["status"].Dump() : "{}"};
  Noting(tuned, [&] {
    const api::Json spec = object["spec"];
    const std::string_view state = spec["managementState"].View();
    if (state == "Removed") return;
    for (const api::Json item : spec["recommend"].Items())
      Noting(tuned, [&] { ReadRecommendation(item, state == "Unmanaged", tuned); });
    for (const api::Json item : spec["profile"].Items()) Noting(tuned, [&] { ReadNamedProfile(item, tuned); });
    api::RejectUnknownKeys(spec, {"profile", "recommend", "managementState"});
    const api::Json deferred = object["metadata"]["annotations"]["tuned.openshift.io/deferred"];
    if (deferred.View("never") != "never") deferred.Reject("is not supported; a change is applied at once");
  });
  return tuned;
}

void TunedObjects::Put(TunedObject object) {
  const std::string key = object.ref.key();
  objects_.insert_or_assign(key, std::move(object));
  Rank();
}

void TunedObjects::Erase(const std::string& key) {
  if (objects_.erase(key) > 0) Rank();
}

void TunedObjects::Rank() {
  ranked_.clear();
  for (const auto& [key, object] : objects_) {
    for (const Recommendation& each : object.recommendations) {
      ranked_.emplace_back(each).custom = Resolve(each.profile);
      if (!object.problem.empty()) ranked_.back().custom = Fail(object.origin + ": " + object.problem);
    }
  }
  std::ranges::stable_sort(ranked_, {}, &Recommendation::priority);
}

std::vector<const Recommendation*> TunedObjects::Candidates(bool has_profile) const {
  std::vector<const Recommendation*> candidates;
  for (const Recommendation& each : ranked_) {
    if (!has_profile || each.priority < kPriorityOfProfiles) candidates.push_back(&each);
  }
  return candidates;
}

const Recommendation* TunedObjects::For(const api::Labels& labels, bool has_profile) const {
  for (const Recommendation* each : Candidates(has_profile)) {
    if (each->everywhere || AnyHolds(each->rules, labels)) return each;
  }
  return nullptr;
}

std::string TunedObjects::ProblemOf(const TunedObject& object) const {
  if (!object.problem.empty()) return object.origin + ": " + object.problem;
  std::vector<std::string> names;
  names.reserve(object.profiles.size() + object.recommendations.size());
  for (const auto& [name, conf] : object.profiles) names.push_back(name);
  for (const Recommendation& each : object.recommendations) names.push_back(each.profile);
  for (const std::string& name : names) {
    if (const Result<CustomTuning> custom = Resolve(name); !custom) return custom.error().message;
  }
  return "";
}

Result<CustomTuning> TunedObjects::Resolve(const std::string& name) const {
  TunedConf merged;
  std::vector<std::string> path;
  std::vector<std::string> done;
  if (const Result<> included = Include(name, path, done, merged); !included) return std::unexpected(included.error());
  CustomTuning custom = CustomTuningOf(name, merged);
  for (const std::string& each : done) {
    const auto defines = [&](const auto& entry) { return entry.second.profiles.contains(each); };
    if (IsOpenShiftsDefault(each) && std::ranges::none_of(objects_, defines))
      custom.warnings.push_back(fmt::format("no Tuned object defines the profile {}, so it sets nothing", each));
  }
  return custom;
}

Result<> TunedObjects::Include(const std::string& name, std::vector<std::string>& path, std::vector<std::string>& done,
                               TunedConf& merged) const {
  const bool optional = !path.empty() && name.starts_with('-');
  const std::string wanted = name.substr(optional ? 1 : 0);
  if (std::ranges::count(done, wanted) > 0) return {};
  if (std::ranges::count(path, wanted) > 0 || path.size() >= kDeepestInclude)
    return Fail(fmt::format("profile {} includes {} in a circle, or too deep", path.back(), wanted));
  const TunedObject* owner = nullptr;
  const TunedConf* conf = nullptr;
  for (const auto& [key, object] : objects_) {
    const Result<TunedConf>* found = Find(object.profiles, wanted);
    if (found == nullptr) continue;
    if (!*found) return Fail(fmt::format("{}: profile {}: {}", object.origin, wanted, found->error().message));
    if (conf != nullptr && *conf != **found)
      return Fail(fmt::format("{} and {} define the profile {} differently", owner->origin, object.origin, wanted));
    owner = &object;
    conf = &**found;
  }
  // What OpenShift makes of a PerformanceProfile is always underneath here.
  if (conf == nullptr && !optional && !IsOpenShiftsDefault(wanted) &&
      !wanted.starts_with("openshift-node-performance-")) {
    return Fail(fmt::format("no Tuned object defines the profile {}{}, and berth has none of TuneD's own",
                            api::Quote(wanted), path.empty() ? "" : fmt::format(", which {} includes", path.back())));
  }
  if (conf != nullptr) {
    path.push_back(wanted);
    for (const std::string& included : conf->includes) {
      if (Result<> added = Include(included, path, done, merged); !added) return added;
    }
    path.pop_back();
    merged.Merge(*conf);
  }
  done.push_back(wanted);
  return {};
}

}  // namespace berth::tuning
