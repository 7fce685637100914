#include "tools/doctor/tenancy.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "k8s/api/decode.h"
#include "k8s/api/yaml.h"
#include "model/workload/annotations.h"
#include "model/workload/endings.h"

namespace berth::doctor {
namespace {

using workload::Setting;

constexpr int64_t kLongestHonouredGraceSeconds = 600;

api::Meta MetaIn(api::Json object) {
  return api::DecodeMeta(object["metadata"], object["metadata"]["namespace"].View());
}

api::Meta MetaOfTemplate(api::Json pod) {
  return {.labels = api::DecodeLabels(pod["metadata"]["labels"]),
          .annotations = api::DecodeLabels(pod["metadata"]["annotations"])};
}

std::string QueueIn(const api::Meta& meta) {
  const std::string_view queue = Setting(meta, workload::kQueueName);
  return std::string(queue.empty() ? Setting(meta, "volcano.sh/queue-name") : queue);
}

api::ResourceList RequestsIn(api::Json spec) {
  api::ResourceList sum;
  for (const api::Json container : spec["containers"].Items()) {
    for (const auto& [name, amount] : api::DecodeResourceList(container["resources"]["requests"])) sum[name] += amount;
  }
  for (const api::Json container : spec["initContainers"].Items()) {
    const bool sidecar = container["restartPolicy"].View() == "Always";
    for (const auto& [name, amount] : api::DecodeResourceList(container["resources"]["requests"])) {
      sum[name] = sidecar ? sum[name] + amount : std::max(sum[name], amount);
    }
  }
  std::erase_if(sum, [](const auto& entry) { return !entry.second.positive(); });
  return sum;
}

api::ResourceList AmountsIn(api::Json spec, std::string_view field) {
  api::ResourceList amounts = api::DecodeResourceList(spec[field]);
  spec["dra"][field].ForEachField([&](std::string_view device_class, api::Json quota) {
    if (quota["count"]) amounts["deviceclass/" + std::string(device_class)] = quota["count"].AsQuantity();
  });
  return amounts;
}

// The class of each request and of each alternative, by the name that an allocation gives it.
StringMap<std::string> ClassesIn(api::Json claim) {
  StringMap<std::string> classes;
  for (const api::Json request : claim["spec"]["devices"]["requests"].Items()) {
    const std::string name = request["name"].String();
    classes[name] = request["exactly"]["deviceClassName"].String(request["deviceClassName"].View());
    for (const api::Json each : request["firstAvailable"].Items()) {
      classes[name + "/" + each["name"].String()] = each["deviceClassName"].String();
    }
  }
  return classes;
}

class TenancyReader {
 public:
  explicit TenancyReader(Examination& exam) : exam_(exam) {}

  // Each collection is read before those that refer to it.
  std::optional<Tenancy> Read(const std::string& dra_version) {
    using Self = TenancyReader;
    const bool listed =
        List({"scheduling.volcano.sh/v1beta1", "queues"}, &Self::AddQueue) &&
        List({"v1", "namespaces"}, &Self::AddNamespace) &&
        List({"scheduling.volcano.sh/v1beta1", "podgroups"}, &Self::AddGroup) &&
        List({"policy/v1", "poddisruptionbudgets"}, &Self::AddBudget) &&
        (dra_version.empty() || (List({dra_version, "deviceclasses"}, &Self::AddClass) &&
                                 List({dra_version, "resourceclaims"}, &Self::AddClaim))) &&
        List({"apps/v1", "replicasets"}, &Self::AddOwner) && List({"apps/v1", "statefulsets"}, &Self::AddOwner) &&
        List({"apps/v1", "daemonsets"}, &Self::AddOwner) && List({"batch/v1", "jobs"}, &Self::AddBatchJob) &&
        List({"batch.volcano.sh/v1alpha1", "jobs"}, &Self::AddVolcanoJob) &&
        List({"ray.io/v1", "rayjobs"}, &Self::AddRayJob) && List({"ray.io/v1", "rayclusters"}, &Self::AddRayCluster) &&
        List({"v1", "pods"}, &Self::AddPod);
    return listed ? std::optional(std::move(tenancy_)) : std::nullopt;
  }

 private:
  bool List(const kube::Resource& resource, void (TenancyReader::*add)(api::Json)) {
    return exam_.ListIfServed("upgrade", resource, [&](api::Json object) { (this->*add)(object); });
  }

  [[nodiscard]] std::string QueueOfNamespace(std::string_view ns) const {
    const std::string* queue = Find(tenancy_.queue_of_namespace, ns);
    return queue != nullptr ? *queue : "default";
  }

  // A PodGroup or Volcano Job in `default` follows its namespace.
  [[nodiscard]] std::string QueueInSpec(api::Json object) const {
    const std::string queue = object["spec"]["queue"].String();
    return queue.empty() || queue == "default" ? QueueOfNamespace(object["metadata"]["namespace"].View()) : queue;
  }

  [[nodiscard]] bool IsOurs(api::Json pod) const {
    return std::ranges::count(schedulers_, pod["spec"]["schedulerName"].View()) > 0;
  }

  void ReadSchedulerNames(std::string_view config) {
    const Result<api::Documents> file = api::ParseDocuments(config, "config");
    if (!file || file->documents.empty()) return;
    api::JsonParser parser;
    const api::Json names = parser.Parse(file->documents.front().json).value_or(api::Json())["schedulerNames"];
    if (names) schedulers_ = names.Strings();
  }

  void AddQueue(api::Json json) {
    const api::Meta meta = MetaIn(json);
    Tenancy::Queue& queue = tenancy_.queues[meta.name];
    queue.deserved = AmountsIn(json["spec"], "deserved");
    queue.capability = AmountsIn(json["spec"], "capability");
    for (const std::string_view name : SplitAt(Setting(meta, workload::kAllowedNamespaces), ',')) {
      queue.allowed_namespaces.emplace(Trimmed(name));
    }
    if (meta.name == "root") return ReadSchedulerNames(Setting(meta, "berth.dev/scheduler-config"));
    queue.parent = api::DecodeString(json["spec"]["parent"], "root");
  }

  void AddNamespace(api::Json json) {
    const api::Meta meta = MetaIn(json);
    if (std::string queue = QueueIn(meta); !queue.empty()) tenancy_.queue_of_namespace[meta.name] = std::move(queue);
  }

  void AddGroup(api::Json json) {
    tenancy_.groups[KeyIn(json)] = {.meta = MetaIn(json),
                                    .queue = QueueInSpec(json),
                                    .completed = json["status"]["phase"].View() == "Completed",
                                    .has_min_resources = !api::DecodeResourceList(json["spec"]["minResources"]).empty(),
                                    .min_resources = api::DecodeResourceList(json["spec"]["minResources"])};
  }

  void AddBudget(api::Json json) {
    if (std::optional<api::LabelSelector> selector = api::DecodeLabelSelector(json["spec"]["selector"])) {
      budgets_[json["metadata"]["namespace"].String()].push_back(*std::move(selector));
    }
  }

  void AddClass(api::Json json) {
    const std::string resource = json["spec"]["extendedResourceName"].String();
    if (!resource.empty()) tenancy_.resource_of_class[KeyIn(json)] = resource;
  }

  void AddWaitingClaim(api::Json json) {
    const api::Meta meta = MetaIn(json);
    if (!meta.controller) return;
    for (const api::Json request : json["spec"]["devices"]["requests"].Items()) {
      const std::vector<api::Json> alternatives = request["firstAvailable"].Items();
      const api::Json plain = request["exactly"] ? request["exactly"] : request;
      const api::Json first = alternatives.empty() ? plain : alternatives.front();
      awaited_by_pod_[meta.controller->uid]["deviceclass/" + first["deviceClassName"].String()] +=
          Quantity::Units(std::max<int64_t>(1, first["count"].Int()));
    }
  }

  // A shared claim counts for its first user.
  void AddClaim(api::Json json) {
    const std::vector<api::Json> users = json["status"]["reservedFor"].Items();
    if (users.empty()) return AddWaitingClaim(json);
    api::ResourceList& devices = devices_of_pod_[users.front()["uid"].String()];
    StringMap<std::string> classes = ClassesIn(json);
    // The pod's own requests already count those.
    const bool for_extended_resource =
        static_cast<bool>(json["metadata"]["annotations"]["resource.kubernetes.io/extended-resource-claim"]);
    for (const api::Json result : json["status"]["allocation"]["devices"]["results"].Items()) {
      if (result["adminAccess"].Bool()) continue;
      const std::string& device_class = classes[result["request"].String()];
      devices["deviceclass/" + device_class] += Quantity::Units(1);
      const std::string* resource = Find(tenancy_.resource_of_class, device_class);
      if (resource != nullptr && !for_extended_resource) devices[*resource] += Quantity::Units(1);
    }
  }

  void AddOwner(api::Json json) {
    const api::Meta meta = MetaIn(json);
    if (std::string queue = QueueIn(meta); !queue.empty()) queue_of_owner_[meta.uid] = std::move(queue);
  }

  void AddJob(const char* kind, api::Json json, api::Json pod) {
    Tenancy::Job job{.kind = kind, .meta = MetaIn(json), .suspended = json["spec"]["suspend"].Bool()};
    job.queue = QueueIn(job.meta);
    if (job.queue.empty()) job.queue = QueueIn(MetaOfTemplate(pod));
    job.names_queue = !job.queue.empty();
    if (!job.names_queue && IsOurs(pod)) job.queue = QueueOfNamespace(job.meta.ns);
    tenancy_.jobs.push_back(std::move(job));
  }

  void AddBatchJob(api::Json json) {
    AddOwner(json);
    if (!workload::BatchJobIsOver(json["status"])) AddJob("Job", json, json["spec"]["template"]);
  }

  void AddRayJob(api::Json json) {
    if (workload::RayJobIsOver(json["status"])) return;
    AddJob("RayJob", json, json["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]);
  }

  void AddRayCluster(api::Json json) { AddJob("RayCluster", json, json["spec"]["headGroupSpec"]["template"]); }

  void AddVolcanoJob(api::Json json) {
    const std::string_view phase = json["status"]["state"]["phase"].View();
    if (phase == "Completed" || phase == "Failed" || phase == "Terminated") return;
    tenancy_.jobs.push_back(
        {.kind = "Volcano Job", .meta = MetaIn(json), .queue = QueueInSpec(json), .names_queue = true});
  }

  [[nodiscard]] std::string QueueOfPod(const api::Meta& pod, const Tenancy::Group* group) const {
    if (group != nullptr) return group->queue;
    if (std::string own = QueueIn(pod); !own.empty()) return own;
    const std::string* owners = pod.controller ? Find(queue_of_owner_, pod.controller->uid) : nullptr;
    return owners != nullptr ? *owners : QueueOfNamespace(pod.ns);
  }

  void ReadProtections(api::Json spec, const Tenancy::Group* group, Tenancy::Pod& pod) const {
    static constexpr std::array<std::string_view, 7> kYes = {"", "1", "t", "T", "true", "True", "TRUE"};
    const auto setting = [&](std::string_view key) {
      const std::string_view own = Setting(pod.meta, key);
      return own.empty() && group != nullptr ? Setting(group->meta, key) : own;
    };
    const auto covers = [&](const api::LabelSelector& selector) { return api::Matches(selector, pod.meta.labels); };
    const auto* budgets = Find(budgets_, pod.meta.ns);
    pod.preemptable = std::ranges::count(kYes, setting("volcano.sh/preemptable")) > 0;
    if (!pod.preemptable) pod.protections.emplace_back("not preemptable");
    if (!setting("volcano.sh/cooldown-time").empty()) pod.protections.emplace_back("a cool-down");
    if (budgets != nullptr && std::ranges::any_of(*budgets, covers))
      pod.protections.emplace_back("a disruption budget");
    if (spec["terminationGracePeriodSeconds"].Int() > kLongestHonouredGraceSeconds) {
      pod.protections.emplace_back("a long grace period");
    }
    if (spec["priorityClassName"].View().starts_with("system-"))
      pod.protections.emplace_back("a system priority class");
  }

  void AddPod(api::Json json) {
    Tenancy::Pod pod{.meta = MetaIn(json), .ours = IsOurs(json), .bound = !json["spec"]["nodeName"].View().empty()};
    Tenancy::Group* group =
        Find(tenancy_.groups, api::KeyOf(pod.meta.ns, Setting(pod.meta, "scheduling.k8s.io/group-name")));
    if (group != nullptr) group->has_pods = true;
    const std::string_view phase = json["status"]["phase"].View();
    if (phase == "Succeeded" || phase == "Failed") return;
    pod.queue = QueueOfPod(pod.meta, group);
    pod.uses = RequestsIn(json["spec"]);
    if (const api::ResourceList* devices = Find(devices_of_pod_, pod.meta.uid)) {
      for (const auto& [name, amount] : *devices) pod.uses[name] += amount;
    }
    if (const api::ResourceList* awaited = Find(awaited_by_pod_, pod.meta.uid)) pod.awaits = *awaited;
    pod.started = json["status"]["startTime"].Time();
    ReadProtections(json["spec"], group, pod);
    if (pod.ours && pod.bound) {
      for (const std::string& queue : tenancy_.PathFrom(pod.queue)) {
        for (const auto& [name, amount] : pod.uses) tenancy_.queues.at(queue).used[name] += amount;
      }
    }
    tenancy_.pods.push_back(std::move(pod));
  }

  Examination& exam_;
  Tenancy tenancy_;
  std::vector<std::string> schedulers_ = {"berth", "volcano"};
  // By namespace.
  StringMap<std::vector<api::LabelSelector>> budgets_;
  // All by uid.
  StringMap<std::string> queue_of_owner_;
  StringMap<api::ResourceList> devices_of_pod_;
  StringMap<api::ResourceList> awaited_by_pod_;
};

}  // namespace

std::vector<std::string> Tenancy::PathFrom(const std::string& queue) const {
  std::vector<std::string> path;
  for (std::string name = queue; queues.contains(name) && std::ranges::count(path, name) == 0;) {
    path.push_back(name);
    name = queues.at(name).parent;
  }
  return path;
}

std::optional<Tenancy> ReadTenancy(Examination& exam, const std::string& dra_version) {
  return TenancyReader(exam).Read(dra_version);
}

}  // namespace berth::doctor
