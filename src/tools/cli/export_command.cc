#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "model/jobs/job.h"
#include "model/tuning/yaml_output.h"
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

void SetIfUnset(nlohmann::json& object, const std::string& field, const nlohmann::json& value) {
  nlohmann::json& present = object[field];
  if (present.is_null() || (present.is_string() && present.get_ref<const std::string&>().empty())) present = value;
}

// What Volcano's webhook and controller would have written into the spec.
void AddVolcanoDefaults(api::Json json, nlohmann::json& spec) {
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
  spec["queue"] = job.queue;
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

// Volcano's CRD has no spec.dra, and wants a guarantee one level down.
void RespellQuota(api::Json json, nlohmann::json& spec) {
  const std::string name = json["metadata"]["name"].String();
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
  if (!spec.contains("capability")) return;
  for (const auto& ceiling : spec["capability"].items()) {
    const bool no_devices =
        ceiling.key().starts_with("deviceclass/") && (ceiling.value() == 0 || ceiling.value() == "0");
    if (!no_devices && !ceiling.key().starts_with("gpu/")) continue;
    cmdline::ReportWarning(fmt::format("Queue {}: Volcano does not enforce {} {}", name,
                                       no_devices ? "a capability of 0 for" : "the capability", ceiling.key()));
  }
}

struct ExportedKind {
  api::Type type;
  const char* plural = nullptr;
  void (*rewrite)(api::Json json, nlohmann::json& spec) = nullptr;
};

Result<> AddRewritten(kube::Client& client, const ExportedKind& kind, std::vector<nlohmann::json>& changed) {
  const kube::Resource resource{.api_version = std::string(kind.type.api_version), .plural = kind.plural};
  if (client.Call({.path = resource.Path() + "?limit=1"}).code == 404) return {};
  return client.List(resource, {}, [&](api::Json json) {
    if (!json["spec"].is_object()) return;
    nlohmann::json object = nlohmann::json::parse(json.Dump());
    nlohmann::json spec = object["spec"];
    try {
      kind.rewrite(json, spec);
    } catch (const api::FieldError& error) {
      cmdline::ReportWarning(api::DescribeError(kind.type.kind, json, error) + "; it is left as it is");
      return;
    }
    if (spec == object["spec"]) return;
    object["apiVersion"] = kind.type.api_version;
    object["kind"] = kind.type.kind;
    object["spec"] = std::move(spec);
    object["metadata"].erase("managedFields");
    object.erase("status");
    changed.push_back(std::move(object));
  });
}

int RunExportVolcano(const ExportOptions& options) {
  Result<kube::Client> client = options.kube.Connect();
  if (!client) return cmdline::ReportFailure(client.error());
  std::vector<nlohmann::json> changed;
  for (const ExportedKind& kind : {ExportedKind{{"scheduling.volcano.sh/v1beta1", "Queue"}, "queues", RespellQuota},
                                   ExportedKind{jobs::kJobType, "jobs", AddVolcanoDefaults}}) {
    if (const Result<> read = AddRewritten(*client, kind, changed); !read) return cmdline::ReportFailure(read.error());
  }
  if (changed.empty()) cmdline::ReportWarning("no Queue or Job needs a change, so there is nothing to replace");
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
          .Add("volcano", "Print the Queues and Jobs that Volcano needs spelt otherwise; changes nothing");
  ExportOptions& options = command.Runs(RunExportVolcano);
  options.kube.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"yaml", "json"}).ShowDefault();
  command.Examples({"berth export volcano | kubectl replace -f -"});
}

}  // namespace berth::cli
