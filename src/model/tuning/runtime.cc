#include "model/tuning/runtime.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <vector>

namespace berth::tuning {

std::string RuntimeClassName(std::string_view profile) { return fmt::format("performance-{}", profile); }

nlohmann::json RuntimeClassOf(const Profile& profile, std::string_view handler) {
  nlohmann::json object;
  object["apiVersion"] = "node.k8s.io/v1";
  object["kind"] = "RuntimeClass";
  object["metadata"]["name"] = RuntimeClassName(profile.name);
  object["handler"] = handler;
  object["scheduling"]["nodeSelector"] = profile.node_selector;
  return object;
}

std::string CrioConfigOf(const Profile& profile) {
  std::vector<std::string_view> controls = {"cpu-load-balancing", "cpu-quota", "irq-load-balancing", "cpu-c-states",
                                            "cpu-freq-governor"};
  std::string text = fmt::format("[crio.runtime]\ninfra_ctr_cpuset = \"{}\"\n", profile.reserved.ToList());
  if (profile.mixed_cpus) {
    text += fmt::format("shared_cpuset = \"{}\"\n", profile.shared.ToList());
    controls.emplace_back("cpu-shared");
  }
  text += "min_injected_gomaxprocs = 4\n\n";
  text += fmt::format("[crio.runtime.runtimes.{}]\ninherit_default_runtime = true\n", kCrioHandler);
  if (profile.exec_affinity) text += "exec_cpu_affinity = \"first\"\n";
  text += "default_annotations = {\"run.oci.systemd.subgroup\" = \"\"}\n";
  return text + fmt::format("allowed_annotations = [\"{}.crio.io\"]\n", fmt::join(controls, ".crio.io\", \""));
}

}  // namespace berth::tuning
