#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "model/jobs/job.h"
#include "model/tuning/yaml_output.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"
#include "model/workload/membership.h"
#include "model/workload/sharing.h"
#include "model/workload/steering.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

struct ExportOptions {
  cmdline::KubeFlags kube;
  std::string output = "yaml";
};

// The queues that berth gives to work which names none, or names "default".
struct ImpliedQueues {
  StringMap<std::string> by_namespace;
  // That of each PodGroup, by its controller's uid.
  StringMap<std::string> by_owner;

  [[nodiscard]] std::string Of(const api::Meta& meta) const {
    const std::string* queue = Find(by_owner, meta.uid);
    if (queue == nullptr) queue = Find(by_namespace, meta.ns);
    return queue != nullptr ? *queue : "default";
  }
};

void SpellOutGroupQueue(api::Json json, ImpliedQueues& implied, nlohmann::json& spec) {
  const api::Meta meta = api::DecodeMeta(json["metadata"], "default");
  std::string queue = json["spec"]["queue"].String();
  if (queue.empty()) queue = workload::QueueNamedBy(meta);
  if (queue.empty() || queue == "default") {
    const std::string_view started_in = workload::Setting(meta, workload::kChargedTo);
    queue = started_in.empty() ? implied.Of(meta) : std::string(started_in);
  }
  if (queue != "default") spec["queue"] = queue;
  if (meta.controller) implied.by_owner[meta.controller->uid] = queue;
}

// For a JobTemplate, or a CronJob's.
void SpellOutTemplateQueue(api::Json json, ImpliedQueues& implied, nlohmann::json& spec) {
  const api::Json scheduled = json["spec"]["jobTemplate"]["spec"];
  const std::string_view named = (scheduled ? scheduled : json["spec"])["queue"].View();
  const std::string queue = implied.Of(api::DecodeMeta(json["metadata"], "default"));
  if (queue == "default" || (!named.empty() && named != "default")) return;
  (scheduled ? spec["jobTemplate"]["spec"] : spec)["queue"] = queue;
}

void SetIfUnset(nlohmann::json& object, const std::string& field, const nlohmann::json& value) {
  nlohmann::json& present = object[field];
  if (present.is_null() || (present.is_string() && present.get_ref<const std::string&>().empty())) present = value;
}

// What Volcano's webhook and controller would have written into the spec.
void AddVolcanoDefaults(api::Json json, ImpliedQueues& implied, nlohmann::json& spec) {
  const jobs::Job job = jobs::ReadJob(json);
  if (job.unusable) {
    cmdline::ReportWarning(fmt::format("Job {} is left as it is: {}", job.meta.key(), job.problem));
    return;
  }
  if (job.scheduler_name == "berth" && !json["status"]["runningDuration"]) {
    cmdline::ReportWarning(
        fmt::format("Job {} has schedulerName berth, so its new pods wait until Volcano's scheduler has that name too",
                    job.meta.key()));
  }
  spec["schedulerName"] = job.scheduler_name;
  spec["queue"] = job.queue == "default" ? implied.Of(job.meta) : job.queue;
  spec["maxRetry"] = job.max_retry;
  spec["minAvailable"] = job.min_available;
  for (const std::string& plugin : job.plugins.names()) SetIfUnset(spec["plugins"], plugin, nlohmann::json::array());
  for (size_t i = 0; i < job.tasks.size(); ++i) {
    nlohmann::json& task = spec["tasks"][i];
    task["name"] = job.tasks[i].name;
    task["maxRetry"] = job.tasks[i].max_retry;
    task["minAvailable"] = job.tasks[i].min_available;
    nlohmann::json& pod = task["template"]["spec"];
    if (pod.contains("hostNetwork") && pod["hostNetwork"] == true)
      SetIfUnset(pod, "dnsPolicy", "ClusterFirstWithHostNet");
  }
  for (const auto& [key, made] : api::DecodeLabels(json["status"]["controlledResources"])) {
    for (size_t i = 0; i < job.volumes.size(); ++i) {
      if (job.volumes[i].claim_name == made) spec["volumes"][i]["volumeClaimName"] = made;
    }
  }
}

void WarnOfLostRules(const api::Meta& queue, const ImpliedQueues& implied) {
  for (const std::string_view key :
       {workload::kAllowedNamespaces, workload::kMaxPriority, workload::kMaxRunTime, workload::kMaxGpusPerUser,
        workload::kMonthlyGpuHours, workload::kYieldAfter, workload::kMovable, workload::kDefaultRunTime,
        workload::kDefaultPreemptable, workload::kDefaultNotice, workload::kEvictionMode, workload::kLocalQueues}) {
    if (workload::Setting(queue, key).empty()) continue;
    cmdline::ReportWarning(fmt::format("Queue {}: Volcano ignores {}", queue.name, key));
  }
  const auto owner =
      std::ranges::find_if(implied.by_namespace, [&](const auto& each) { return each.second == queue.name; });
  if (owner == implied.by_namespace.end() || queue.name == "default" || queue.name == "root") return;
  cmdline::ReportWarning(fmt::format("Queue {}: namespace {} names it, but Volcano lets every namespace submit to it",
                                     queue.name, owner->first));
}

void WarnOfLostAmounts(std::string_view queue, const nlohmann::json& spec) {
  for (const auto& [bound, path] : {std::pair("capability", "/capability"), std::pair("deserved amount", "/deserved"),
                                    std::pair("guarantee", "/guarantee/resource")}) {
    const nlohmann::json::json_pointer at(path);
    if (!spec.contains(at)) continue;
    for (const auto& amount : spec.at(at).items()) {
      const bool no_devices = std::string_view(bound) == "capability" && amount.key().starts_with("deviceclass/") &&
                              (amount.value() == 0 || amount.value() == "0");
      if (!no_devices && !amount.key().starts_with("gpu/")) continue;
      cmdline::ReportWarning(fmt::format("Queue {}: Volcano does not enforce {} {}", queue,
                                         no_devices ? "a capability of 0 for" : fmt::format("the {}", bound),
                                         amount.key()));
    }
  }
}

// Volcano's CRD has no spec.dra, and wants a guarantee one level down.
void RespellQuota(api::Json json, ImpliedQueues& implied, nlohmann::json& spec) {
  const api::Meta meta = api::DecodeMeta(json["metadata"], "");
  WarnOfLostRules(meta, implied);
  json["spec"]["guarantee"].ForEachField([&](std::string_view key, api::Json /*amount*/) {
    if (key == "resource") return;
    const nlohmann::json amount = spec["guarantee"][std::string(key)];
    spec["guarantee"].erase(std::string(key));
    SetIfUnset(spec["guarantee"]["resource"], std::string(key), amount);
  });
  json["spec"]["dra"].ForEachField([&](std::string_view bound, api::Json classes) {
    const auto set = [&](const std::string& key, api::Json amount) {
      nlohmann::json& amounts = bound == "guarantee" ? spec["guarantee"]["resource"] : spec[std::string(bound)];
      SetIfUnset(amounts, key, amount.AsQuantity().ToString());
    };
    classes.ForEachField([&](std::string_view device_class, api::Json quota) {
      if (quota["count"]) set(fmt::format("deviceclass/{}", device_class), quota["count"]);
      quota["capacity"].ForEachField([&](std::string_view dimension, api::Json amount) {
        set(fmt::format("{}.deviceclass/{}", dimension, device_class), amount);
      });
    });
  });
  spec.erase("dra");
  WarnOfLostAmounts(meta.name, spec);
}

struct ExportedKind {
  api::Type type;
  const char* plural = nullptr;
  void (*rewrite)(api::Json json, ImpliedQueues& implied, nlohmann::json& spec) = nullptr;
};

Result<> AddRewritten(kube::Client& client, const ExportedKind& kind, ImpliedQueues& implied,
                      std::vector<nlohmann::json>& changed) {
  const kube::Resource resource{.api_version = std::string(kind.type.api_version), .plural = kind.plural};
  if (client.Call({.path = resource.Path() + "?limit=1"}).code == 404) return {};
  return client.List(resource, {}, [&](api::Json json) {
    nlohmann::json object = nlohmann::json::parse(json.Dump());
    if (!json["spec"].is_object()) object["spec"] = nlohmann::json::object();
    nlohmann::json spec = object["spec"];
    try {
      kind.rewrite(json, implied, spec);
    } catch (const api::FieldError& error) {
      cmdline::ReportWarning(api::DescribeError(kind.type.kind, json, error) + "; it is left as it is");
      return;
    }
    if (spec == object["spec"]) return;
    object["apiVersion"] = kind.type.api_version;
    object["kind"] = kind.type.kind;
    object["spec"] = std::move(spec);
    object["metadata"].erase("managedFields");
    // Older CRDs of Volcano's have no subresource for a PodGroup's status, so it would be replaced too.
    if (kind.type.kind != "PodGroup") object.erase("status");
    changed.push_back(std::move(object));
  });
}

int RunExportVolcano(const ExportOptions& options) {
  Result<kube::Client> client = options.kube.Connect();
  if (!client) return cmdline::ReportFailure(client.error());
  ImpliedQueues implied;
  const Result<> listed = client->List({.api_version = "v1", .plural = "namespaces"}, {}, [&](api::Json json) {
    const api::Meta meta = api::DecodeMeta(json["metadata"], "");
    if (const std::string_view queue = workload::QueueNamedBy(meta); !queue.empty())
      implied.by_namespace[meta.name] = queue;
  });
  if (!listed) return cmdline::ReportFailure(listed.error());
  std::vector<nlohmann::json> changed;
  for (const ExportedKind& kind :
       {ExportedKind{{"scheduling.volcano.sh/v1beta1", "Queue"}, "queues", RespellQuota},
        ExportedKind{{"scheduling.volcano.sh/v1beta1", "PodGroup"}, "podgroups", SpellOutGroupQueue},
        ExportedKind{jobs::kJobType, "jobs", AddVolcanoDefaults},
        ExportedKind{{"batch.volcano.sh/v1alpha1", "CronJob"}, "cronjobs", SpellOutTemplateQueue},
        ExportedKind{{"flow.volcano.sh/v1alpha1", "JobTemplate"}, "jobtemplates", SpellOutTemplateQueue}}) {
    if (const Result<> read = AddRewritten(*client, kind, implied, changed); !read)
      return cmdline::ReportFailure(read.error());
  }
  if (changed.empty()) cmdline::ReportWarning("no object needs a change, so there is nothing to replace");
  if (options.output == "json") {
    return cmdline::Print(nlohmann::json{{"apiVersion", "v1"}, {"kind", "List"}, {"items", changed}}.dump(2) + "\n");
  }
  std::string text;
  for (const nlohmann::json& object : changed) text += (text.empty() ? "" : "---\n") + tuning::ToYaml(object);
  return cmdline::Print(text);
}

}  // namespace

void AddExport(cmdline::Command berth) {
  cmdline::Command command =
      berth.AddGroup("export", "Translate objects for another scheduler")
          .Add("volcano", "Print the objects that Volcano needs spelt otherwise; changes nothing");
  ExportOptions& options = command.Runs(RunExportVolcano);
  options.kube.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"yaml", "json"}).ShowDefault();
  command.Examples({"berth export volcano | kubectl replace -f -"});
}

}  // namespace berth::cli
