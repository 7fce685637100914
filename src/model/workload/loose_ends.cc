#include "model/workload/loose_ends.h"

#include <fmt/core.h>

#include <set>
#include <string>

#include "model/workload/adapters/kueue.h"
#include "model/workload/foreign_labels.h"
#include "model/workload/membership.h"

namespace berth::workload {
namespace {

class LooseEnds {
 public:
  explicit LooseEnds(const api::Manifests& manifests) {
    for (const api::Object& object : manifests.objects) {
      const api::Meta& meta = api::MetaOf(object);
      has_nodes_ = has_nodes_ || std::holds_alternative<api::Node>(object);
      if (std::holds_alternative<api::Queue>(object)) aliases_.Put(meta, true);
      if (std::holds_alternative<api::PriorityClass>(object)) classes_.insert(meta.name);
      if (std::holds_alternative<api::Namespace>(object)) namespace_queues_[meta.name] = QueueNamedBy(meta);
      if (const auto* workload = std::get_if<api::Workload>(&object))
        workloads_[workload->kind + "/" + meta.key()] = workload;
    }
  }

  void Check(const api::PodGroup& group) {
    const std::string& name = group.spec.priority_class;
    if (name.empty() || group.spec.priority || classes_.contains(name) || !group.meta.resource_version.empty()) return;
    found_.insert(fmt::format(
        R"(PodGroup {}: spec.priorityClassName: there is no PriorityClass "{}", so its pods' own priority is used)",
        group.meta.key(), name));
  }

  // `controller` may be null.
  void Check(const api::Pod& pod, const api::Workload* controller) {
    const api::Meta& meta = pod.meta;
    if (!meta.resource_version.empty() || !pod.spec.node_name.empty()) return;
    const FindWorkload find = [&](std::string_view kind, std::string_view name) {
      const api::Workload** found = Find(workloads_, fmt::format("{}/{}", kind, api::KeyOf(meta.ns, name)));
      return found != nullptr ? *found : nullptr;
    };
    if (controller == nullptr && meta.controller) controller = find(meta.controller->kind, meta.controller->name);
    const Membership member = MembershipOf(pod, controller != nullptr ? &controller->meta : nullptr, {}, find);
    const std::string* own = Find(namespace_queues_, meta.ns);
    const std::string used = own != nullptr && !own->empty() ? *own : "default";
    if (member.foreign_queue.empty() || !member.queue.empty() || member.foreign_queue == used ||
        member.gang.source == GangKey::Source::kPodGroup || !aliases_.Resolve(meta.ns, member.foreign_queue).empty()) {
      return;
    }
    const api::Owner owner = meta.controller.value_or(api::Owner{.kind = "Pod", .name = meta.name});
    found_.insert(fmt::format("{} {}: {}", owner.kind, api::KeyOf(meta.ns, owner.name),
                              DescribeUnknownQueue(member.foreign_queue, used)));
  }

  [[nodiscard]] bool has_nodes() const { return has_nodes_; }
  [[nodiscard]] const std::set<std::string>& found() const { return found_; }

 private:
  bool has_nodes_ = false;
  QueueAliases aliases_;
  std::set<std::string> classes_ = {"system-cluster-critical", "system-node-critical"};
  StringMap<std::string> namespace_queues_;
  StringMap<const api::Workload*> workloads_;
  std::set<std::string> found_;
};

}  // namespace

void WarnOfLooseEnds(api::Manifests& manifests) {
  LooseEnds ends(manifests);
  if (!ends.has_nodes()) return;
  for (const api::Object& object : manifests.objects) {
    if (const auto* group = std::get_if<api::PodGroup>(&object)) ends.Check(*group);
    if (const auto* pod = std::get_if<api::Pod>(&object)) ends.Check(*pod, nullptr);
  }
  for (const api::PodBatch& batch : manifests.batches) {
    if (!batch.pods.empty()) ends.Check(batch.pods.front(), &batch.workload);
  }
  manifests.warnings.insert(manifests.warnings.end(), ends.found().begin(), ends.found().end());
}

}  // namespace berth::workload
