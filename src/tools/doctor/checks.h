#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/client/client.h"
#include "tools/doctor/finding.h"

// The parts of Examine, for this folder alone.
namespace berth::doctor {

class Examination {
 public:
  explicit Examination(kube::Client& client) : client_(client) {}

  [[nodiscard]] kube::Client& client() const { return client_; }
  [[nodiscard]] Findings& findings() { return findings_; }

  void Add(std::string_view check, Finding::Level level, std::string message, std::string advice = {});
  // Visits a collection. If that fails, it adds a finding that says so and returns false.
  bool List(std::string_view check, const kube::Resource& resource, const kube::Selection& selection,
            const std::function<void(api::Json)>& visit);
  // The same, but a collection that is not served is empty.
  bool ListIfServed(std::string_view check, const kube::Resource& resource,
                    const std::function<void(api::Json)>& visit);

 private:
  kube::Client& client_;
  Findings findings_;
};

std::string KeyIn(api::Json object);
// The first few, and how many more there are.
std::string Few(const std::vector<std::string>& names, size_t most = 4);
// For what an administrator must go through one by one.
inline constexpr size_t kMostAffected = 100;

// Returns the version of resource.k8s.io that berth would use, or empty.
std::string CheckDra(Examination& exam);
void CheckFeatureGates(Examination& exam);
void CheckCrds(Examination& exam);
void CheckVolcano(Examination& exam);
void CheckPermissions(Examination& exam, const std::string& service_account);
void CheckGpuPlugins(Examination& exam, const std::string& dra_version);
void CheckQuotas(Examination& exam, const std::string& dra_version);
// These list what the defaults that CHANGELOG.md names as changed would affect.
void CheckChangedDefaults(Examination& exam, const std::string& dra_version);
void CheckAgentDefaults(Examination& exam);
void CheckScrapers(Examination& exam);

}  // namespace berth::doctor
