#include "tools/jobs/submission.h"

#include <nlohmann/json.hpp>

#include "model/workload/steering.h"

namespace berth::workloads {
namespace {

using nlohmann::json;

// The kubelet replaces $(NAME) with a variable, and $$ with $.
std::string Literal(std::string_view word) {
  std::string escaped;
  for (size_t i = 0; i < word.size(); ++i) {
    escaped += word[i];
    if (word.substr(i).starts_with("$(") || word.substr(i).starts_with("$$")) escaped += '$';
  }
  return escaped;
}

std::string TemplateName(const Submission& submission) { return submission.name + "-gpus"; }

void AskForGpus(const Submission& submission, const core::Quote& quote, json& container, json& spec) {
  if (!quote.device_class.empty()) {
    spec["resourceClaims"].push_back({{"name", "gpus"}, {"resourceClaimTemplateName", TemplateName(submission)}});
    container["resources"]["claims"].push_back({{"name", "gpus"}});
  } else {
    container["resources"]["limits"][quote.resource] = std::to_string(submission.size.gpus);
    spec["tolerations"].push_back({{"key", quote.resource}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  }
  for (const auto& [label, values] : quote.labels) {
    json term;
    term["matchExpressions"].push_back({{"key", label}, {"operator", "In"}, {"values", values}});
    spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].push_back(
        term);
  }
}

json PodTemplate(const Submission& submission, const core::Quote& quote) {
  json container = {{"name", "main"}, {"image", submission.image}};
  json spec = {{"restartPolicy", "Never"}};
  for (const std::string& word : submission.command) container["command"].push_back(Literal(word));
  for (const auto& [name, value] : submission.environment)
    container["env"].push_back({{"name", name}, {"value", Literal(value)}});
  for (const auto& [name, amount] : submission.size.requests)
    container["resources"]["requests"][name] = amount.ToString();
  if (submission.size.gpus > 0) AskForGpus(submission, quote, container, spec);
  // NCCL and data loaders need more than a container's 64 MiB.
  spec["volumes"].push_back({{"name", "shm"}, {"emptyDir", {{"medium", "Memory"}}}});
  container["volumeMounts"].push_back({{"name", "shm"}, {"mountPath", "/dev/shm"}});
  if (submission.size.pods > 1) {
    json apart = {{"topologyKey", "kubernetes.io/hostname"}};
    apart["labelSelector"]["matchLabels"]["volcano.sh/job-name"] = submission.name;
    spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].push_back(apart);
  }
  spec["containers"].push_back(container);
  return {{"spec", spec}};
}

}  // namespace

json JobFor(const Submission& submission, const core::Quote& quote) {
  json job = {{"apiVersion", "batch.volcano.sh/v1alpha1"}, {"kind", "Job"}};
  json& meta = job["metadata"] = {{"name", submission.name}, {"namespace", submission.size.ns}};
  if (!submission.user.empty()) meta["annotations"]["berth.dev/user"] = submission.user;
  if (submission.held) meta["annotations"][std::string(workload::kHold)] = "true";
  json& spec = job["spec"] = {{"schedulerName", quote.scheduler_name}};
  if (!quote.queue.empty()) spec["queue"] = quote.queue;
  if (!submission.priority_class.empty()) spec["priorityClassName"] = submission.priority_class;
  if (submission.size.run_time) spec["runningEstimate"] = FormatDuration(*submission.size.run_time);
  spec["plugins"]["pytorch"] = json::array();
  const json pod = PodTemplate(submission, quote);
  spec["tasks"].push_back({{"name", "master"}, {"replicas", 1}, {"template", pod}});
  if (submission.size.pods == 1) return job;
  spec["tasks"].push_back({{"name", "worker"}, {"replicas", submission.size.pods - 1}, {"template", pod}});
  // One pod's failure ends the job, whose other pods would hang. An interruption restarts all, and costs no retry.
  spec["maxRetry"] = 1;
  spec["policies"].push_back({{"events", json::array({"PodFailed", "PodEvicted"})}, {"action", "RestartJob"}});
  return job;
}

json ClaimTemplateFor(const Submission& submission, const core::Quote& quote) {
  json source = {{"apiVersion", "resource.k8s.io/v1"}, {"kind", "ResourceClaimTemplate"}};
  source["metadata"] = {{"name", TemplateName(submission)}, {"namespace", submission.size.ns}};
  source["spec"]["spec"]["devices"]["requests"].push_back(
      {{"name", "gpus"}, {"exactly", {{"deviceClassName", quote.device_class}, {"count", submission.size.gpus}}}});
  return source;
}

}  // namespace berth::workloads
