#include "agent/report/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "agent/node/keeper.h"
#include "base/text.h"
#include "k8s/runtime/write.h"

namespace berth::agent {
namespace {

// Words joined by dashes, with only what a label's value may hold.
std::string LabelValue(std::string text) {
  constexpr size_t kLongestValue = 63;
  std::erase_if(text,
                [](unsigned char each) { return !std::isalnum(each) && !std::string_view(" -_.").contains(each); });
  text = fmt::to_string(fmt::join(WordsIn(text), "-"));
  text.erase(0, text.find_first_not_of("-_."));
  text.resize(std::min(text.size(), kLongestValue));
  return text.substr(0, text.find_last_not_of("-_.") + 1);
}

api::Labels VersionLabels(const nvml::Versions& versions) {
  std::vector<std::string_view> driver = SplitAt(versions.driver, '.');
  driver.resize(3);
  api::Labels labels = {{"cuda.driver-version.full", versions.driver},
                        {"cuda.runtime-version.full", fmt::format("{}.{}", versions.cuda_major, versions.cuda_minor)}};
  // The second of each pair is the older spelling.
  labels["cuda.driver-version.major"] = labels["cuda.driver.major"] = driver[0];
  labels["cuda.driver-version.minor"] = labels["cuda.driver.minor"] = driver[1];
  labels["cuda.driver-version.revision"] = labels["cuda.driver.rev"] = driver[2];
  labels["cuda.runtime-version.major"] = labels["cuda.runtime.major"] = std::to_string(versions.cuda_major);
  labels["cuda.runtime-version.minor"] = labels["cuda.runtime.minor"] = std::to_string(versions.cuda_minor);
  return labels;
}

api::Labels HardwareLabels(const NodeState& state) {
  const NodeGpu& gpu = state.gpus.front();
  std::string family = gpu.architecture;
  std::ranges::transform(family, family.begin(), [](unsigned char each) { return std::tolower(each); });
  const int replicas = std::ranges::max(state.gpus, {}, &NodeGpu::replicas).replicas;
  const char* strategy = std::ranges::any_of(state.gpus, &NodeGpu::single_strategy) ? "single" : "mixed";
  return {{"gpu.product", gpu.product + (replicas > 1 ? " SHARED" : "")},
          {"gpu.count", std::to_string(state.gpus.size())},
          {"gpu.memory", std::to_string(gpu.memory_bytes >> 20U)},
          {"gpu.family", family},
          {"gpu.machine", state.machine.product.empty() ? "unknown" : state.machine.product},
          {"gpu.compute.major", std::to_string(gpu.compute_major)},
          {"gpu.compute.minor", std::to_string(gpu.compute_minor)},
          {"gpu.replicas", std::to_string(replicas)},
          {"gpu.sharing-strategy", replicas > 1 ? "time-slicing" : "none"},
          // "true" would draw the MPS daemon of NVIDIA's device plugin to the node.
          {"mps.capable", "false"},
          {"mig.capable", fmt::to_string(std::ranges::any_of(state.gpus, &NodeGpu::mig_capable))},
          {"mig.strategy", std::ranges::any_of(state.gpus, &NodeGpu::mig_enabled) ? strategy : "none"}};
}

api::Labels ProfileLabels(const NodeGpu& gpu, const nvml::MigProfile& profile, int count) {
  std::string product = fmt::format("{} MIG {}", gpu.product, profile.name);
  std::ranges::replace(product, '+', '.');
  return {{"count", std::to_string(count)},
          {"product", product},
          {"memory", std::to_string(profile.memory_bytes >> 20U)},
          {"multiprocessors", std::to_string(profile.multiprocessors)},
          {"slices.gi", std::to_string(profile.compute_slices)},
          {"slices.ci", std::to_string(profile.compute_slices)},
          {"engines.copy", std::to_string(profile.copy_engines)},
          {"engines.decoder", std::to_string(profile.decoders)},
          {"engines.encoder", std::to_string(profile.encoders)},
          {"engines.jpeg", std::to_string(profile.jpeg_engines)},
          {"engines.ofa", std::to_string(profile.ofa_engines)},
          {"replicas", "1"},
          {"sharing-strategy", "none"}};
}

// For each profile that has an instance. With the single strategy they describe the GPUs, by the first profile.
void AddMigLabels(const NodeState& state, StringMap<std::optional<std::string>>& labels) {
  if (state.node) {
    for (const auto& [key, value] : state.node->labels) {
      const bool of_instances = key.starts_with("nvidia.com/mig-") || key.starts_with("nvidia.com/gpu.slices.") ||
                                key.starts_with("nvidia.com/gpu.engines.") || key == "nvidia.com/gpu.multiprocessors";
      if (of_instances) labels[key] = std::nullopt;
    }
  }
  StringMap<int> counts;
  std::string first;
  for (const NodeGpu& gpu : state.gpus) {
    for (const nvml::MigInstance& instance : gpu.instances) {
      const auto profile = std::ranges::find(gpu.mig_profiles, instance.profile_id, &nvml::MigProfile::id);
      if (profile == gpu.mig_profiles.end() || instance.uuid.empty() || !instance.subdivisions.empty()) continue;
      if (first.empty()) first = profile->name;
      if (gpu.single_strategy && profile->name != first) continue;
      for (const auto& [key, value] : ProfileLabels(gpu, *profile, ++counts[profile->name])) {
        labels[(gpu.single_strategy ? "nvidia.com/gpu" : profile->resource()) + "." + key] = LabelValue(value);
      }
    }
  }
}

class Labeller final : public Part {
 public:
  explicit Labeller(const Context& context)
      : state_(context.state), keeper_(context.services, {.what = "labels", .plan = [this] { return Plan(); }}) {}

  void Changed() override { keeper_.Touch(); }
  void Stop() override { keeper_.Stop(); }

 private:
  [[nodiscard]] std::optional<kube::Request> Plan() const {
    if (!state_.node || !state_.inspected) return std::nullopt;
    // NVIDIA's feature discovery, which leaves this mark, runs beside NVIDIA's plugin.
    const bool has_rival = !std::ranges::all_of(state_.gpus, &std::string::empty, &NodeGpu::rival);
    if (has_rival && state_.node->labels.contains("nvidia.com/gfd.timestamp")) return std::nullopt;
    nlohmann::json patch;
    for (const auto& [key, wanted] : GpuLabels(state_)) {
      const std::string* now = Find(state_.node->labels, key);
      if (now ? wanted == *now : !wanted) continue;
      patch["metadata"]["labels"][key] = wanted ? nlohmann::json(*wanted) : nlohmann::json();
    }
    if (patch.is_null()) return std::nullopt;
    return live::Write{.body = patch.dump(), .last = true}.To({"v1", "nodes"}, state_.node->ref());
  }

  const NodeState& state_;
  Keeper keeper_;
};

}  // namespace

StringMap<std::optional<std::string>> GpuLabels(const NodeState& state) {
  StringMap<std::optional<std::string>> labels;
  if (!state.gpus.empty() || !state.machine.gpus.empty()) labels["nvidia.com/gpu.present"] = "true";
  if (state.gpus.empty()) return labels;
  for (const api::Labels& group : {HardwareLabels(state), VersionLabels(state.versions)}) {
    for (const auto& [key, value] : group) labels["nvidia.com/" + key] = LabelValue(value);
  }
  AddMigLabels(state, labels);
  const std::string layout_state = fmt::format("{}.state", kMigLayoutLabel);
  if (!state.layout_state.empty()) labels[layout_state] = state.layout_state;
  if (state.node && !state.node->labels.contains(kMigLayoutLabel)) labels[layout_state] = std::nullopt;
  const std::string& clique = state.gpus.front().clique;
  const bool agreed = std::ranges::count(state.gpus, clique, &NodeGpu::clique) == std::ssize(state.gpus);
  labels["nvidia.com/gpu.clique"] = agreed && !clique.empty() ? std::optional(clique) : std::nullopt;
  return labels;
}

std::unique_ptr<Part> MakeLabeller(const Context& context) { return std::make_unique<Labeller>(context); }

}  // namespace berth::agent
