#include "tools/doctor/doctor.h"

#include <fmt/format.h>

#include <span>

#include "base/text.h"
#include "k8s/api/meta.h"
#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

Result<> CheckVersion(Examination& exam) {
  constexpr int64_t kOldestMinor = 32;
  constexpr int64_t kNewestMinor = 36;
  const kube::Reply reply = exam.client().Call({.path = "/version"});
  if (!reply.ok()) return Fail("asking the API server for its version: " + reply.Describe());
  api::JsonParser parser;
  const api::Json json = parser.Parse(reply.body).value_or(api::Json());
  if (!json.is_object() || !json["gitVersion"].is_string()) return Fail("the server is not a Kubernetes API server");
  const std::string version = json["gitVersion"].String();
  const std::vector<std::string_view> parts = SplitAt(version, '.');
  const int64_t minor = parts.size() > 1 ? ParseWholeNumber(parts[1]).value_or(0) : 0;
  if (minor >= kOldestMinor && minor <= kNewestMinor) {
    exam.Add("version", Finding::Level::kOk, "Kubernetes " + version);
  } else {
    exam.Add("version", Finding::Level::kWarning, fmt::format("Kubernetes {} is not supported", version),
             fmt::format("Use 1.{} to 1.{}.", kOldestMinor, kNewestMinor));
  }
  return {};
}

}  // namespace

void Examination::Add(std::string_view check, Finding::Level level, std::string message, std::string advice) {
  findings_.push_back({.check = check, .level = level, .message = std::move(message), .advice = std::move(advice)});
}

bool Examination::List(std::string_view check, const kube::Resource& resource, const kube::Selection& selection,
                       const std::function<void(api::Json)>& visit) {
  const Result<> listed = client_.List(resource, selection, visit);
  if (!listed) {
    Add(check, Finding::Level::kUnknown, "not checked: " + listed.error().message,
        fmt::format("Run this as someone who may list {}.", resource.Name()));
  }
  return listed.has_value();
}

bool Examination::ListIfServed(std::string_view check, const kube::Resource& resource,
                               const std::function<void(api::Json)>& visit) {
  return client_.Call({.path = resource.Path() + "?limit=1"}).code == 404 || List(check, resource, {}, visit);
}

std::string KeyIn(api::Json object) {
  return api::KeyOf(object["metadata"]["namespace"].View(), object["metadata"]["name"].View());
}

std::string Few(const std::vector<std::string>& names, size_t most) {
  if (names.size() <= most) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(most), ", "), names.size() - most);
}

Result<Findings> Examine(kube::Client& client, const std::string& service_account) {
  Examination exam(client);
  if (const Result<> reached = CheckVersion(exam); !reached) return std::unexpected(reached.error());
  const std::string dra_version = CheckDra(exam);
  if (!dra_version.empty()) CheckFeatureGates(exam);
  CheckCrds(exam);
  CheckVolcano(exam);
  CheckPermissions(exam, service_account);
  CheckGpuPlugins(exam, dra_version);
  CheckQuotas(exam, dra_version);
  CheckChangedDefaults(exam, dra_version);
  CheckScrapers(exam);
  return std::move(exam.findings());
}

}  // namespace berth::doctor
