#include "sim/census.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/text.h"

namespace berth::sim {
namespace {

constexpr int kNoCeiling = 1000;

int NumberIn(std::string_view text) { return static_cast<int>(ParseWholeNumber(text).value_or(0)); }

const Json& FirstOf(const Json& list) {
  static const Json kNothing;
  return list.empty() ? kNothing : list.front();
}

void ReadPod(const Json& object, Census::Pod& pod) {
  const Json& meta = At(object, "metadata");
  const Json& status = At(object, "status");
  pod.pinned = Census::IsPinned(object);
  pod.trespasses = At(FirstOf(At(object, "spec", "containers")), "resources", "requests").contains("memory");
  pod.wants_notice = At(meta, "annotations").contains("berth.dev/eviction-notice");
  pod.checkpointed = At(meta, "annotations").contains("berth.dev/checkpointed-at");
  pod.evict_at.reset();
  if (const Json& due = At(meta, "annotations", "berth.dev/evict-at"); !due.is_null())
    pod.evict_at = ParseTime(TextIn(due)).value();
  if (pod.uid.empty()) {
    pod.uid = fake::UidOf(object);
    pod.born_pinned = pod.pinned;
    pod.owner = OwnerOf(object);
    pod.work = TextIn(At(meta, "labels", "work"));
    pod.gang = TextIn(At(meta, "annotations", "scheduling.k8s.io/group-name"));
    if (pod.gang.empty()) pod.gang = TextIn(At(meta, "annotations", "berth.dev/group"));
    if (pod.gang.empty()) pod.gang = TextIn(At(meta, "name"));
    pod.queue = TextIn(At(meta, "annotations", "scheduling.volcano.sh/queue-name"));
    pod.ask = Census::Ask::Of(At(object, "spec"));
  }
  pod.node = TextIn(At(object, "spec", "nodeName"));
  pod.phase = TextIn(At(status, "phase"));
  pod.deleted = fake::IsDeleted(object);
  const Json& made = pod.ask.claim_template.empty() ? At(status, "extendedResourceClaimStatus")
                                                    : FirstOf(At(status, "resourceClaimStatuses"));
  pod.claim = pod.ask.shared_claim.empty() ? TextIn(At(made, "resourceClaimName")) : pod.ask.shared_claim;
  pod.why.clear();
  for (const Json& condition : At(status, "conditions")) {
    if (TextIn(At(condition, "type")) == "PodScheduled") pod.why = TextIn(At(condition, "message"));
  }
}

Census::Claim ClaimIn(const Json& object) {
  Census::Claim claim{.owner = std::string(OwnerOf(object)),
                      .count = IntIn(At(FirstOf(At(object, "spec", "devices", "requests")), "exactly", "count")),
                      .deleted = fake::IsDeleted(object)};
  for (const Json& result : At(object, "status", "allocation", "devices", "results")) {
    claim.node = TextIn(At(result, "pool"));
    claim.devices.push_back(fmt::format("{}/{}", claim.node, TextIn(At(result, "device"))));
  }
  for (const Json& user : At(object, "status", "reservedFor")) claim.users.emplace_back(TextIn(At(user, "uid")));
  return claim;
}

void ReadGroup(const Json& object, Census::Group& group) {
  const int minimum = IntIn(At(object, "spec", "minMember"));
  if (group.minimum > 0 && group.minimum < minimum) group.raised_from = group.minimum;
  group.minimum = minimum;
}

void ReadNode(const Json& object, bool exists, Census::Node& node) {
  node.exists = exists;
  node.cordoned = At(object, "spec").contains("unschedulable");
  node.silent = At(object, "spec").contains("taints");
  node.ever_silent = node.ever_silent || node.silent;
  const Amounts allocatable = AmountsIn(At(object, "status", "allocatable"));
  for (const Resource each : {kCpus, kGpus}) {
    node.offers[each] = allocatable[each];
    node.most[each] = std::max(node.most[each], allocatable[each]);
  }
}

void ReadSlice(const Json& object, bool exists, const std::string& name, Census::Node& node) {
  node.devices.clear();
  for (const Json& device : At(object, "spec", "devices")) {
    if (exists) node.devices.push_back(fmt::format("{}/{}", name, TextIn(At(device, "name"))));
  }
  node.offers[kDevices] = static_cast<int>(node.devices.size());
  node.most[kDevices] = std::max(node.most[kDevices], node.offers[kDevices]);
}

}  // namespace

Amounts AmountsIn(const Json& list, int absent) {
  Amounts amounts{};
  for (size_t i = 0; i < amounts.size(); ++i) {
    const Json& amount = At(list, kResourceNames[i]);
    amounts[i] = amount.is_null() ? absent : NumberIn(TextIn(amount));
  }
  return amounts;
}

void AddTo(Amounts& sum, const Amounts& more, int times) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i] * times;
}

std::string_view OwnerOf(const Json& object) {
  return TextIn(At(FirstOf(At(object, "metadata", "ownerReferences")), "uid"));
}

Census::Ask Census::Ask::Of(const Json& pod_spec) {
  const Json& requests = At(FirstOf(At(pod_spec, "containers")), "resources", "requests");
  const Json& claim = FirstOf(At(pod_spec, "resourceClaims"));
  Ask ask{.amounts = AmountsIn(requests),
          .claim_template = std::string(TextIn(At(claim, "resourceClaimTemplateName"))),
          .shared_claim = std::string(TextIn(At(claim, "resourceClaimName")))};
  // A template's name ends with its count.
  ask.amounts[kDevices] =
      ask.claim_template.empty() ? NumberIn(TextIn(At(requests, "example.com/gpu"))) : ask.claim_template.back() - '0';
  return ask;
}

bool Census::IsPinned(const Json& pod) {
  return At(pod, "metadata", "annotations").contains("volcano.sh/preemptable") ||
         TextIn(At(pod, "spec", "priorityClassName")).starts_with("system-");
}

void Census::Note(std::string_view key, const Json& object, Change change) {
  const std::string_view collection = fake::CollectionIn(key);
  const std::string name(fake::NameIn(key));
  const bool exists = change != Change::kDeleted;
  if (collection == "pods") {
    exists ? ReadPod(object, pods[name]) : void(pods.erase(name));
    if (exists && pods[name].phase == "Succeeded") finishing.insert(pods[name].gang);
  } else if (collection == "resourceclaims") {
    exists ? void(claims[name] = ClaimIn(object)) : void(claims.erase(name));
  } else if (collection == "podgroups") {
    exists ? ReadGroup(object, groups[name]) : void(groups.erase(name));
  } else if (collection == "nodes") {
    ReadNode(object, exists, nodes[name]);
  } else if (collection == "resourceslices") {
    ReadSlice(object, exists, name, nodes[name]);
  } else if (collection == "queues") {
    queues[name] = {.exists = exists,
                    .parent = std::string(TextIn(At(object, "spec", "parent"))),
                    .ceiling = AmountsIn(At(object, "spec", "capability"), kNoCeiling),
                    .deserved = AmountsIn(At(object, "spec", "deserved"))};
  }
}

const Census::Pod* Census::PodWithUid(std::string_view uid) const {
  for (const auto& [name, pod] : pods) {
    if (pod.uid == uid) return &pod;
  }
  return nullptr;
}

std::vector<std::string> Census::Lineage(const std::string& queue) const {
  std::vector<std::string> lineage;
  for (const std::string* name = &queue; queues.contains(*name) && *name != "root"; name = &queues.at(*name).parent) {
    lineage.push_back(*name);
  }
  return lineage;
}

Census::Use Census::InUse() const {
  Use use;
  std::set<const Claim*> counted;
  for (const auto& [name, pod] : pods) {
    if (!pod.holds_room()) continue;
    Amounts held = pod.ask.amounts;
    const Claim* claim = Find(claims, pod.claim);
    held[kDevices] = claim != nullptr && counted.insert(claim).second ? static_cast<int>(claim->devices.size()) : 0;
    AddTo(use.by_node[pod.node], held);
    if (pod.deleted && nodes.at(pod.node).ever_silent) continue;
    for (const std::string& queue : Lineage(pod.queue)) AddTo(use.by_queue[queue], held);
  }
  return use;
}

std::string Census::Describe(std::string_view key, const Json& object) const {
  const std::string_view collection = fake::CollectionIn(key);
  const std::string_view name = fake::NameIn(key);
  std::string text = fmt::format("{}{}", fake::UidOf(object), fake::IsDeleted(object) ? " terminating" : "");
  const Json& annotations = At(object, "metadata", "annotations");
  for (auto each = annotations.begin(); each != annotations.end(); ++each) {
    const std::string_view value = TextIn(*each);
    if (each.key().starts_with("berth.dev/") && value.size() < 30) text += fmt::format(" {}={}", each.key(), value);
  }
  if (const Pod* pod = collection == "pods" ? Find(pods, name) : nullptr) {
    return fmt::format("{} {}{}{} queue={} asks={} node={} claim={} {}", text, pod->phase, pod->pinned ? " pinned" : "",
                       pod->trespasses ? " trespasses" : "", pod->queue, pod->ask.amounts, pod->node, pod->claim,
                       pod->why);
  }
  if (const Claim* claim = collection == "resourceclaims" ? Find(claims, name) : nullptr) {
    return fmt::format("{}{} count={} devices={} users={}", text,
                       At(object, "metadata", "finalizers").empty() ? "" : " protected", claim->count, claim->devices,
                       claim->users);
  }
  if (const Node* node = collection == "nodes" || collection == "resourceslices" ? Find(nodes, name) : nullptr) {
    return fmt::format("{}{}{} offers={} {}", text, node->cordoned ? " cordoned" : "", node->silent ? " silent" : "",
                       node->offers, node->devices);
  }
  Json brief = At(object, "status").empty() ? At(object, "spec") : At(object, "status");
  if (collection == "jobs") brief.erase("conditions");
  if (collection == "commands") brief = object;
  return fmt::format("{} {:.600}", text, brief.dump());
}

}  // namespace berth::sim
