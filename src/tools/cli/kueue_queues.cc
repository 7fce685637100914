#include "tools/cli/kueue_queues.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"

namespace berth::cli {
namespace {

// Each ancestor costs a frame of the stack.
constexpr size_t kDeepestCohort = 64;

std::optional<Quantity> KueueAmount(api::Json json) {
  if (!json) return std::nullopt;
  if (json.AsQuantity() < Quantity()) json.Reject("must not be negative");
  return json.AsQuantity();
}

bool IsSet(api::Json json) { return json && json.Dump() != "{}" && json.Dump() != "[]"; }
bool IsModelKey(std::string_view key) { return key.starts_with("gpu/"); }

nlohmann::json AsAmounts(const api::ResourceList& amounts) {
  nlohmann::json json = nlohmann::json::object();
  for (const auto& [key, amount] : amounts) json[key] = amount.ToString();
  return json;
}

}  // namespace

void KueueImport::Add(std::string_view kind, api::Json object) {
  const bool holds = kind == "ClusterQueue" || kind == "Cohort";
  if (!holds && kind != "ResourceFlavor" && kind != "LocalQueue" && kind != "WorkloadPriorityClass") return;
  const api::Meta meta = api::DecodeMeta(object["metadata"], kind == "LocalQueue" ? "default" : "");
  if (meta.name.empty()) object["metadata"]["name"].Reject("is required");
  const api::Json spec = object["spec"];
  if (holds) {
    Holder& holder = (kind == "Cohort" ? cohorts_ : cluster_queues_)[meta.name];
    holder = {.name = meta.name, .cohort = kind == "Cohort"};
    AddHolder(holder, spec);
  } else if (kind == "ResourceFlavor") {
    AddFlavor(meta.name, spec);
  } else if (kind == "LocalQueue") {
    if (!spec["clusterQueue"]) spec["clusterQueue"].Reject("is required");
    local_queues_[spec["clusterQueue"].String()].insert(meta.key());
    if (spec["stopPolicy"].View("None") != "None" || IsSet(spec["fairSharing"])) {
      losses_.insert(fmt::format("LocalQueue {}: spec.stopPolicy and spec.fairSharing are left out", meta.key()));
    }
  } else {
    losses_.insert(fmt::format("WorkloadPriorityClass {}: berth reads the pods' PriorityClass alone", meta.name));
  }
}

void KueueImport::AddHolder(Holder& holder, api::Json spec) {
  // v1beta1 spells the first two without "Name".
  for (const char* field : {"cohort", "parent", "cohortName", "parentName"})
    holder.parent = spec[field].String(holder.parent);
  for (const api::Json& group : spec["resourceGroups"].Items()) {
    for (const api::Json& flavor : group["flavors"].Items()) {
      for (const api::Json& each : flavor["resources"].Items()) {
        for (const char* field : {"name", "nominalQuota"}) {
          if (!each[field]) each[field].Reject("is required");
        }
        holder.quotas.push_back({.flavor = flavor["name"].String(),
                                 .resource = each["name"].String(),
                                 .nominal = each["nominalQuota"].AsQuantity(),
                                 .borrowing = KueueAmount(each["borrowingLimit"]),
                                 .lending = KueueAmount(each["lendingLimit"])});
        if (holder.quotas.back().nominal < Quantity()) each["nominalQuota"].Reject("must not be negative");
      }
    }
  }
  if (const std::optional<Quantity> weight = KueueAmount(spec["fairSharing"]["weight"])) {
    holder.weight = std::clamp<int64_t>(weight->Value(), 1, INT32_MAX);
    if (Quantity::Units(holder.weight) != *weight) {
      losses_.insert(
          fmt::format("{}: spec.fairSharing.weight {} becomes {}", holder.title(), weight->ToString(), holder.weight));
    }
  }
  holder.fifo = spec["queueingStrategy"].View() == "StrictFIFO";
  if (!holder.cohort) NoteLostPolicies(holder, spec);
}

void KueueImport::NoteLostPolicies(const Holder& holder, api::Json spec) {
  const auto lose = [&](std::string_view text) { losses_.insert(fmt::format("{}: {}", holder.title(), text)); };
  if (!holder.parent.empty() && spec["preemption"]["reclaimWithinCohort"].View("Never") != "Any") {
    lose(
        "spec.preemption.reclaimWithinCohort is not Any, but berth takes back what was lent unless its configuration "
        "has reclaim: off");
  }
  if (spec["preemption"]["withinClusterQueue"].View("Never") != "LowerPriority") {
    lose(
        "spec.preemption.withinClusterQueue is not LowerPriority; in berth, the configuration's preemption decides "
        "that for all queues");
  }
  if (spec["preemption"]["borrowWithinCohort"]["policy"].View("Never") != "Never") {
    lose("spec.preemption.borrowWithinCohort is left out: a queue never evicts in order to borrow");
  }
  if (!spec["namespaceSelector"] || IsSet(spec["namespaceSelector"])) {
    lose("spec.namespaceSelector is left out: the Queue takes work from each namespace that has a LocalQueue for it");
  }
  if (spec["stopPolicy"].View("None") != "None") lose("spec.stopPolicy is left out: close the Queue with a Command");
  for (const char* field : {"admissionChecks", "admissionChecksStrategy", "admissionScope"}) {
    if (IsSet(spec[field])) lose(fmt::format("spec.{} is left out", field));
  }
  const auto tries_others = [&](const api::Json& group) { return group["flavors"].Items().size() > 1; };
  if (std::ranges::any_of(spec["resourceGroups"].Items(), tries_others)) {
    lose("the order of its flavors and spec.flavorFungibility are left out");
  }
}

void KueueImport::AddFlavor(const std::string& name, api::Json spec) {
  std::string& model = models_[name];
  for (const auto& [label, value] : api::DecodeLabels(spec["nodeLabels"])) {
    if (label.ends_with("gpu.product") || label.ends_with("gpu.product-name") || label.ends_with("instance-gpu-name") ||
        label.ends_with("accelerator") || label.ends_with("gpu-model") || label.ends_with("gpu-type")) {
      model = value;
      for (char& letter : model) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    } else {
      losses_.insert(
          fmt::format("ResourceFlavor {}: pods are not kept to the nodes with {}={}; give them a nodeSelector", name,
                      label, value));
    }
  }
  for (const char* field : {"nodeTaints", "tolerations"}) {
    if (IsSet(spec[field]))
      losses_.insert(
          fmt::format("ResourceFlavor {}: spec.{} is left out; pods need tolerations of their own", name, field));
  }
}

std::vector<std::string> KueueImport::KeysOf(const Quota& quota) const {
  const std::string* model = Find(models_, quota.flavor);
  if (model == nullptr || model->empty() || !quota.resource.ends_with("/gpu")) return {quota.resource};
  return {quota.resource, "gpu/" + *model};
}

// deserved = nominal, guarantee = nominal - lendingLimit, capability = nominal + borrowingLimit, where a Cohort's
// nominal includes its members'. With no parent there is nobody to borrow from.
void KueueImport::Sum(Holder& holder) {
  for (Holder* child : holder.children) {
    Sum(*child);
    for (const auto& [key, amount] : child->deserved) holder.deserved[key] += amount;
    for (const auto& [key, amount] : child->guarantee) holder.guarantee[key] += amount;
  }
  api::ResourceList borrowing;
  api::ResourceList lending;
  std::set<std::string> unbounded;
  std::set<std::string> keeps;
  StringMap<int> flavors;
  for (const Quota& quota : holder.quotas) {
    if (!models_.contains(quota.flavor))
      losses_.insert(fmt::format("{}: there is no ResourceFlavor {}", holder.title(), quota.flavor));
    const std::vector<std::string> keys = KeysOf(quota);
    if (keys.size() == 1 && ++flavors[quota.resource] == 2) {
      losses_.insert(
          fmt::format("{}: its quotas of {} in several flavors are added up", holder.title(), quota.resource));
    }
    for (const std::string& key : keys) {
      // Kueue counts pods only in a ClusterQueue that lists them.
      if (key != "pods") keys_.insert(key);
      holder.deserved[key] += quota.nominal;
      quota.borrowing ? void(borrowing[key] += *quota.borrowing) : void(unbounded.insert(key));
      lending[key] += quota.lending.value_or(quota.nominal);
      if (quota.lending) keeps.insert(key);
    }
  }
  for (const auto& [key, deserved] : holder.deserved) {
    if (holder.parent.empty() || (borrowing.contains(key) && !unbounded.contains(key))) {
      holder.capability[key] = holder.parent.empty() ? deserved : deserved + borrowing[key];
    }
    if (keeps.contains(key) && deserved > lending[key])
      holder.guarantee[key] = std::max(holder.guarantee[key], deserved - lending[key]);
  }
}

// Kueue gives a ClusterQueue nothing of what it does not list, whereas a key that a Queue lacks is unlimited.
void KueueImport::ForbidUncovered(Holder& holder) const {
  const bool any_model = std::ranges::any_of(
      holder.quotas, [&](const Quota& quota) { return quota.resource.ends_with("/gpu") && KeysOf(quota).size() == 1; });
  for (const std::string& key : keys_) {
    if (!holder.deserved.contains(key) && !(any_model && IsModelKey(key))) holder.capability[key] = {};
  }
}

std::string KueueImport::QueueNameOf(const Holder& holder) const {
  const bool taken =
      holder.name == "root" || (holder.cohort && (holder.name == "default" || cluster_queues_.contains(holder.name)));
  if (!taken) return holder.name;
  const std::string stem = holder.name + (holder.cohort ? "-cohort" : "-queue");
  std::string name = stem;
  for (int number = 2; cluster_queues_.contains(name) || cohorts_.contains(name); ++number) {
    name = fmt::format("{}-{}", stem, number);
  }
  return name;
}

void KueueImport::Emit(Holder& holder, const Holder* parent, std::vector<nlohmann::json>& queues) const {
  if (!holder.cohort) ForbidUncovered(holder);
  nlohmann::json queue = {{"apiVersion", "scheduling.volcano.sh/v1beta1"}, {"kind", "Queue"}};
  nlohmann::json& spec = queue["spec"];
  queue["metadata"]["name"] = QueueNameOf(holder);
  if (parent != nullptr) {
    spec["parent"] = QueueNameOf(*parent);
    for (auto& [key, most] : holder.capability) {
      if (const Quantity* above = Find(parent->capability, key)) most = std::min(most, *above);
    }
  }
  spec["weight"] = holder.weight;
  if (holder.fifo) spec["dequeueStrategy"] = "fifo";
  if (!holder.deserved.empty()) spec["deserved"] = AsAmounts(holder.deserved);
  if (!holder.capability.empty()) spec["capability"] = AsAmounts(holder.capability);
  if (!holder.guarantee.empty()) spec["guarantee"]["resource"] = AsAmounts(holder.guarantee);
  if (const std::set<std::string>* local = holder.cohort ? nullptr : Find(local_queues_, holder.name)) {
    std::set<std::string> namespaces;
    for (const std::string& key : *local) namespaces.insert(key.substr(0, key.find('/')));
    nlohmann::json& annotations = queue["metadata"]["annotations"];
    annotations[std::string(workload::kLocalQueues)] = fmt::format("{}", fmt::join(*local, ","));
    annotations[std::string(workload::kAllowedNamespaces)] = fmt::format("{}", fmt::join(namespaces, ","));
  }
  queues.push_back(std::move(queue));
  if (parent != nullptr) holder.capability.insert(parent->capability.begin(), parent->capability.end());
  for (Holder* child : holder.children) Emit(*child, &holder, queues);
}

Result<std::vector<nlohmann::json>> KueueImport::TakeQueues() {
  if (cluster_queues_.empty()) return Fail("there is no ClusterQueue of kueue.x-k8s.io");
  std::vector<Holder*> holders;
  for (StringMap<Holder>* kind : {&cohorts_, &cluster_queues_}) {
    for (auto& [name, holder] : *kind) holders.push_back(&holder);
  }
  // A Cohort needs no object of its own.
  for (size_t i = 0; i < holders.size(); ++i) {
    const std::string& name = holders[i]->parent;
    if (name.empty()) continue;
    const auto [parent, added] = cohorts_.try_emplace(name, Holder{.name = name, .cohort = true});
    if (added) holders.push_back(&parent->second);
    parent->second.children.push_back(holders[i]);
  }
  for (const Holder* holder : holders) {
    size_t depth = 0;
    for (const Holder* each = holder; !each->parent.empty(); each = &cohorts_.at(each->parent)) {
      if (++depth > kDeepestCohort)
        return Fail(fmt::format("{}: its parents form a cycle, or are more than {}", holder->title(), kDeepestCohort));
    }
    if (const std::string name = QueueNameOf(*holder); name != holder->name) {
      losses_.insert(fmt::format("{}: another Queue has that name, so it becomes Queue {}", holder->title(), name));
    } else if (name == "default") {
      losses_.insert(holder->title() + ": it replaces berth's Queue default, which takes the jobs that name no queue");
    }
    if (!holder->cohort && !local_queues_.contains(holder->name)) {
      losses_.insert(holder->title() + ": no LocalQueue was given for it, so its Queue is open to every namespace");
    }
  }
  for (const auto& [name, local] : local_queues_) {
    if (!cluster_queues_.contains(name))
      losses_.insert(fmt::format("LocalQueue {}: there is no ClusterQueue {}", *local.begin(), name));
  }
  std::erase_if(holders, [](const Holder* holder) { return !holder->parent.empty(); });
  for (Holder* top : holders) Sum(*top);
  std::vector<nlohmann::json> queues;
  for (Holder* top : holders) Emit(*top, nullptr, queues);
  return queues;
}

}  // namespace berth::cli
