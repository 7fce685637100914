// The nodes and pods that the agent treats differently than its first release did.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

void Warn(Examination& exam, std::string_view check, const std::vector<std::string>& affected, std::string_view what,
          std::string advice) {
  if (affected.empty()) return;
  exam.Add(check, Finding::Level::kWarning, fmt::format("{}: {}", what, Few(affected, kMostAffected)),
           std::move(advice));
}

// Returns the nodes whose GPUs an earlier agent lists. A later one reports on their upkeep too.
std::set<std::string> CheckAgentsNodes(Examination& exam) {
  std::set<std::string> nodes;
  std::vector<std::string> failed;
  std::vector<std::string> laid_out;
  std::vector<std::string> released;
  exam.List("upgrade-agent", {"v1", "nodes"}, {.metadata_only = true}, [&](api::Json node) {
    const api::Json annotations = node["metadata"]["annotations"];
    const api::Json labels = node["metadata"]["labels"];
    const std::string_view gpus = annotations["berth.dev/gpus"].View();
    if (gpus.empty() || annotations["berth.dev/gpu-upkeep"]) return;
    const std::string name = KeyIn(node);
    if (gpus.contains(R"("state":"failed")")) failed.push_back(name);
    if (labels["nvidia.com/gpu.deploy.client"].View("true") != "true") released.push_back(name);
    if (gpus.contains(R"("state":"foreign")")) return;
    nodes.insert(name);
    if (const api::Json layout = labels["nvidia.com/mig.config"])
      laid_out.push_back(fmt::format("{} ({})", name, layout.View()));
  });
  Warn(exam, "upgrade-failed-gpus", failed, "nodes have a failed GPU",
       "Its pods that have a controller are evicted, and it is reset once it is free. To keep it as it is, set the "
       "agent's evictOnFailure and repair.reset to false.");
  Warn(exam, "upgrade-mig-layout", laid_out, "nodes name a MIG layout in the label nvidia.com/mig.config",
       "Each GPU that differs takes no new pod, and gets that layout once it is free. Remove the label where it is "
       "out of date.");
  Warn(exam, "upgrade-driver-client", released, "nodes have nvidia.com/gpu.deploy.client set to other than true",
       "The agent lets go of the driver there, and offers no GPU. Remove the label where it is out of date.");
  return nodes;
}

// Whether it can have GPUs only through NVIDIA's runtime, and shows that it means to.
bool ReliesOnVisibleDevices(api::Json spec, api::Json container) {
  bool asks = !container["resources"]["claims"].Items().empty();
  container["resources"]["limits"].ForEachField(
      [&](std::string_view name, api::Json) { asks = asks || name.starts_with("nvidia.com/"); });
  if (asks || container["securityContext"]["privileged"].Bool()) return false;
  for (const api::Json variable : container["env"].Items()) {
    if (variable["name"].View() != "NVIDIA_VISIBLE_DEVICES") continue;
    const std::string_view value = variable["value"].View();
    return variable["valueFrom"] || (!value.empty() && value != "void" && value != "none");
  }
  return spec["runtimeClassName"].View().starts_with("nvidia");
}

bool IsChartsDriver(api::Json object) {
  const api::Json labels = object["metadata"]["labels"];
  return labels["app.kubernetes.io/name"].View() == "berth" && labels["app.kubernetes.io/component"].View() == "driver";
}

void CheckAgentsPods(Examination& exam, const std::set<std::string>& nodes) {
  const auto image_of = [](api::Json spec) { return spec["containers"].Items().at(0)["image"].String(); };
  StringMap<std::string> driver_images;
  exam.List("upgrade-driver", {"apps/v1", "daemonsets"}, {}, [&](api::Json each) {
    if (IsChartsDriver(each))
      driver_images[each["metadata"]["namespace"].String()] = image_of(each["spec"]["template"]["spec"]);
  });
  std::vector<std::string> relying;
  std::vector<std::string> outdated;
  exam.List("upgrade-agent", {"v1", "pods"}, {}, [&](api::Json pod) {
    const api::Json spec = pod["spec"];
    const std::string_view phase = pod["status"]["phase"].View();
    if (!nodes.contains(spec["nodeName"].String()) || phase == "Succeeded" || phase == "Failed") return;
    const auto relies = [&](api::Json container) { return ReliesOnVisibleDevices(spec, container); };
    if (std::ranges::any_of(spec["containers"].Items(), relies)) relying.push_back(KeyIn(pod));
    const std::string* image = Find(driver_images, pod["metadata"]["namespace"].View());
    if (image != nullptr && IsChartsDriver(pod) && image_of(spec) != *image)
      outdated.push_back(spec["nodeName"].String());
  });
  Warn(exam, "upgrade-visible-devices", relying, "pods ask for no GPU, but may get some through NVIDIA_VISIBLE_DEVICES",
       "When their containers next start, they get none. Have them ask for a GPU, or set the agent's guardToolkit to "
       "false.");
  Warn(exam, "upgrade-driver", outdated, "nodes run another driver image than their DaemonSet names",
       "They are drained and get the new one in turn. To choose the time, set profiles.paused or "
       "agent.driver.autoUpgrade=false.");
}

void CheckTunedObjects(Examination& exam) {
  std::vector<std::string> unseen;
  exam.ListIfServed("upgrade-tuned", {"tuned.openshift.io/v1", "tuneds"}, [&](api::Json tuned) {
    const std::string_view ns = tuned["metadata"]["namespace"].View();
    const bool counts = ns == "kube-system" || ns == "openshift-cluster-node-tuning-operator";
    if (counts && !tuned["status"]["observedGeneration"]) unseen.push_back(KeyIn(tuned));
  });
  Warn(exam, "upgrade-tuned", unseen, "the agent will apply these Tuned objects",
       "If another operator applies them, turn off the agent's parts.tuning and the scheduler's controllers.profiles.");
}

}  // namespace

void CheckAgentDefaults(Examination& exam) {
  if (const std::set<std::string> nodes = CheckAgentsNodes(exam); !nodes.empty()) CheckAgentsPods(exam, nodes);
  CheckTunedObjects(exam);
}

}  // namespace berth::doctor
