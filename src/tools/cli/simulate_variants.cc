#include "tools/cli/simulate_variants.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <string_view>
#include <utility>

#include "model/jobs/offline.h"

namespace berth::cli {
namespace {

struct NamedPolicy {
  std::string_view name;
  std::string_view config;
  bool partitioned = false;
};

constexpr auto kNamedPolicies = std::to_array<NamedPolicy>({
    {.name = "berth"},
    {.name = "static", .config = "reclaim: off\nplacement: bestFit", .partitioned = true},
    {.name = "no-reclaim", .config = "reclaim: off"},
    {.name = "strict", .config = "reclaim: strict"},
    {.name = "best-fit", .config = "placement: bestFit"},
    {.name = "spread", .config = "placement: spread"},
});

Result<> AddConfig(Variant& variant, const Result<std::string>& text, std::string_view file) {
  if (!text) return std::unexpected(text.error());
  Result<scheduler::Config> config = scheduler::ParseConfig(*text, file);
  if (!config) return std::unexpected(config.error());
  variant.configs.push_back(*std::move(config));
  return {};
}

bool IsTableFile(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& each : extension) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  return extension == ".csv" || extension == ".tsv" || extension == ".txt";
}

// `change` is the name of a policy, or else a file: quotas or nodes, a configuration, or more manifests.
Result<> Alter(Variant& variant, const std::string& change) {
  if (const auto* named = std::ranges::find(kNamedPolicies, change, &NamedPolicy::name);
      named != kNamedPolicies.end()) {
    variant.name = change;
    variant.partitioned = named->partitioned;
    return AddConfig(variant, std::string(named->config), change);
  }
  if (std::error_code error; !std::filesystem::exists(change, error)) {
    return Fail(fmt::format("--compare {}: there is no such file, and the policies are {}", change,
                            fmt::join(PolicyNames(), ", ")));
  }
  const std::filesystem::path path = change;
  variant.name = path.has_filename() ? path.filename().string() : change;
  SimulateOptions& options = variant.options;
  if (options.files.empty() && IsTableFile(path)) {
    (options.jobs.empty() ? options.nodes : options.quotas) = change;
    return {};
  }
  Result<> configured = AddConfig(variant, scheduler::ReadConfigText(change), change);
  if (configured || options.files.empty()) return configured;
  if (const Result<api::Manifests> manifests = jobs::ReadManifests({change}); !manifests) {
    return Fail(
        fmt::format("{}; nor is it a configuration: {}", manifests.error().message, configured.error().message));
  }
  options.files.push_back(change);
  return {};
}

// A report of one run would have nothing to set it against.
std::vector<std::string> ComparisonsOf(const SimulateOptions& options) {
  if (!options.compare.empty() || options.report.empty() || options.faults == "-") return options.compare;
  if (options.policy != "berth") return {"berth"};
  if (!options.jobs.empty() && options.jobs != "-" && options.quotas != "-") return {"static"};
  if (!options.pods.empty() && options.pods != "-" && options.nodes != "-") return {"best-fit", "spread"};
  return {};
}

}  // namespace

core::Policy Variant::PolicyOver(core::Policy defaults) const {
  for (const scheduler::Config& config : configs) defaults = config.Over(std::move(defaults));
  return defaults;
}

std::vector<std::string> PolicyNames() {
  std::vector<std::string> names(kNamedPolicies.size());
  std::ranges::transform(kNamedPolicies, names.begin(), &NamedPolicy::name);
  return names;
}

Result<std::vector<Variant>> VariantsOf(const SimulateOptions& options) {
  Variant plain{.options = options};
  if (!options.config.empty()) {
    const Result<> added = AddConfig(plain, scheduler::ReadConfigText(options.config), options.config);
    if (!added) return std::unexpected(added.error());
  }
  std::vector<Variant> variants = {plain};
  if (Result<> altered = Alter(variants.front(), options.policy); !altered) return std::unexpected(altered.error());
  for (const std::string& change : ComparisonsOf(options)) {
    // A policy takes the place of the first run's, and a file is tried under it.
    Variant variant = std::ranges::count(kNamedPolicies, change, &NamedPolicy::name) > 0 ? plain : variants.front();
    if (Result<> altered = Alter(variant, change); !altered) return std::unexpected(altered.error());
    variants.push_back(std::move(variant));
  }
  return variants;
}

}  // namespace berth::cli
