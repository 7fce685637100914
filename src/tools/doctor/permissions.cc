// Whether the scheduler may do all that the chart's role grants it.

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/string_map.h"
#include "k8s/api/yaml.h"
#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

constexpr std::string_view kPermissionsCheck = "permissions";
constexpr auto kPermissionFiles = std::to_array<std::string_view>({
#include "scheduler_permissions.inc"
});

struct Permission {
  // "scheduling", or the name of a controller.
  std::string part;
  std::string verb;
  // "pods/status", or "jobs.batch".
  std::string resource;
  nlohmann::json attributes;
};

void AddRule(std::string_view part, api::Json rule, std::vector<Permission>& permissions) {
  const std::string group = rule["apiGroups"].Strings().at(0);
  const std::vector<std::string> names = rule["resourceNames"].Strings();
  for (const std::string& resource : rule["resources"].Strings()) {
    const size_t slash = std::min(resource.find('/'), resource.size());
    for (const std::string& verb : rule["verbs"].Strings()) {
      permissions.push_back(
          {.part = std::string(part),
           .verb = verb,
           .resource = resource.substr(0, slash) + (group.empty() ? "" : "." + group) + resource.substr(slash),
           .attributes = {{"group", group},
                          {"resource", resource.substr(0, slash)},
                          {"subresource", resource.substr(std::min(slash + 1, resource.size()))},
                          {"name", names.empty() ? "" : names.front()},
                          {"namespace", rule["namespace"].String()},
                          {"verb", verb}}});
    }
  }
}

std::vector<Permission> NeededPermissions() {
  const api::Documents file = api::ParseDocuments(kPermissionFiles.front(), "scheduler.yaml").value();
  api::JsonParser parser;
  std::vector<Permission> permissions;
  parser.Parse(file.documents.at(0).json).value().ForEachField([&](std::string_view part, api::Json rules) {
    for (const api::Json rule : rules.Items()) AddRule(part, rule, permissions);
  });
  return permissions;
}

kube::Request ReviewOf(const Permission& permission, const std::string& service_account) {
  nlohmann::json spec = {{"resourceAttributes", permission.attributes}};
  if (!service_account.empty()) {
    const size_t slash = service_account.find('/');
    const std::string ns = service_account.substr(0, slash);
    spec["user"] = fmt::format("system:serviceaccount:{}:{}", ns, service_account.substr(slash + 1));
    spec["groups"] = {"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + ns};
  }
  const kube::Resource reviews{.api_version = "authorization.k8s.io/v1",
                               .plural = service_account.empty() ? "selfsubjectaccessreviews" : "subjectaccessreviews"};
  return {.method = kube::Method::kPost, .path = reviews.Path(), .body = nlohmann::json({{"spec", spec}}).dump()};
}

}  // namespace

void CheckPermissions(Examination& exam, const std::string& service_account) {
  const std::vector<Permission> needed = NeededPermissions();
  std::vector<kube::Request> reviews;
  reviews.reserve(needed.size());
  for (const Permission& each : needed) reviews.push_back(ReviewOf(each, service_account));
  const std::vector<kube::Reply> replies = exam.client().CallAll(std::move(reviews));

  // The verbs, by part and resource.
  StringMap<StringMap<std::vector<std::string>>> missing;
  api::JsonParser parser;
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!replies[i].ok()) {
      return exam.Add(kPermissionsCheck, Finding::Level::kUnknown, "not checked: " + replies[i].Describe(),
                      "Run this as someone who may create access reviews.");
    }
    if (parser.Parse(replies[i].body).value_or(api::Json())["status"]["allowed"].Bool()) continue;
    missing[needed[i].part][needed[i].resource].push_back(needed[i].verb);
  }
  const std::string who = service_account.empty() ? "this identity" : "service account " + service_account;
  if (missing.empty()) exam.Add(kPermissionsCheck, Finding::Level::kOk, who + " has every permission of the scheduler");
  for (const auto& [part, resources] : missing) {
    std::vector<std::string> grants;
    for (const auto& [resource, verbs] : resources)
      grants.push_back(fmt::format("{} {}", fmt::join(verbs, ","), resource));
    const bool core = part == "scheduling";
    exam.Add(kPermissionsCheck, core ? Finding::Level::kProblem : Finding::Level::kWarning,
             fmt::format("{} lacks permissions that {} needs", who, core ? part : "the controller " + part),
             fmt::format("{}: {}", core ? "Grant" : fmt::format("Set controllers.{} to false, or grant", part),
                         fmt::join(grants, "; ")));
  }
}

}  // namespace berth::doctor
