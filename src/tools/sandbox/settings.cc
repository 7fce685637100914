#include "tools/sandbox/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace berth::sandbox {
namespace {

constexpr auto kKnownModels = std::to_array<GpuModel>({
    {.name = "B200", .architecture = "Blackwell", .compute_capability = "10.0.0", .memory = "180Gi"},
    {.name = "H200", .architecture = "Hopper", .compute_capability = "9.0.0", .memory = "141Gi"},
    {.name = "H100", .architecture = "Hopper", .compute_capability = "9.0.0", .memory = "80Gi"},
    {.name = "A100", .architecture = "Ampere", .compute_capability = "8.0.0", .memory = "40Gi"},
    {.name = "L40S", .architecture = "Ada Lovelace", .compute_capability = "8.9.0", .memory = "48Gi"},
    {.name = "L4", .architecture = "Ada Lovelace", .compute_capability = "8.9.0", .memory = "24Gi"},
    {.name = "T4", .architecture = "Turing", .compute_capability = "7.5.0", .memory = "16Gi"},
});

// As Kubernetes names a namespace. Such a name is safe in a path and in the file of tokens too.
bool IsPlainName(std::string_view name) {
  constexpr size_t kLongest = 63;
  return !name.empty() && name.size() <= kLongest && !name.starts_with('-') && !name.ends_with('-') &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

}  // namespace

Result<std::vector<GpuModel>> ParseModels(std::string_view text) {
  const auto same = [](unsigned char a, unsigned char b) { return std::toupper(a) == b; };
  std::vector<GpuModel> models;
  for (const std::string_view word : SplitAt(text, ',')) {
    const auto matches = [&](const GpuModel& model) { return std::ranges::equal(Trimmed(word), model.name, same); };
    const auto* model = std::ranges::find_if(kKnownModels, matches);
    if (model == kKnownModels.end()) {
      std::string names;
      for (const GpuModel& each : kKnownModels) names += fmt::format("{}{}", names.empty() ? "" : ", ", each.name);
      return Fail(fmt::format("\"{}\" is not one of {}", word, names));
    }
    models.push_back(*model);
  }
  if (models.empty()) return Fail("name at least one model");
  return models;
}

Result<std::vector<Tenant>> ParseTenants(const std::vector<std::string>& words) {
  std::vector<Tenant> tenants;
  for (const std::string& word : words) {
    const size_t at = word.find('@');
    Tenant tenant{.user = word.substr(0, at), .ns = word.substr(at + 1)};
    if (!IsPlainName(tenant.user) || !IsPlainName(tenant.ns)) {
      return Fail(fmt::format("\"{}\" is not NAME or USER@NAMESPACE, in small letters, digits and dashes", word));
    }
    if (tenant.ns.starts_with("kube-")) return Fail(fmt::format("the namespace {} is Kubernetes' own", tenant.ns));
    if (std::ranges::count(tenants, tenant.user, &Tenant::user) > 0) {
      return Fail(fmt::format("the user {} is given twice", tenant.user));
    }
    tenants.push_back(std::move(tenant));
  }
  return tenants;
}

}  // namespace berth::sandbox
