// Each group of a LeaderWorkerSet is one gang for each revision. Its pods' labels say which, and how large it is.

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/hash.h"
#include "k8s/api/decode.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/adapters/templates.h"
#include "model/workload/annotations.h"

namespace berth::workload {
namespace lws {
namespace {

constexpr const char* kName = "leaderworkerset.sigs.k8s.io/name";
constexpr const char* kGroup = "leaderworkerset.sigs.k8s.io/group-index";
constexpr const char* kWorker = "leaderworkerset.sigs.k8s.io/worker-index";
constexpr const char* kSize = "leaderworkerset.sigs.k8s.io/size";
constexpr const char* kExclusive = "leaderworkerset.sigs.k8s.io/exclusive-topology";
constexpr const char* kSubgroup = "leaderworkerset.sigs.k8s.io/subgroup-index";
constexpr const char* kSubgroupSize = "leaderworkerset.sigs.k8s.io/subgroup-size";
constexpr const char* kSubgroupExclusive = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology";

struct Templates {
  api::Pod leader;
  api::Pod worker;
  // Workers are made only once their leader is ready.
  bool leader_first = false;
};

api::Json LeaderTemplate(api::Json group) {
  return group["leaderTemplate"] ? group["leaderTemplate"] : group["workerTemplate"];
}

api::Object Decode(api::Json json, api::Meta meta, api::Type type) {
  const api::Json group = json["spec"]["leaderWorkerTemplate"];
  if (!group["workerTemplate"]) group["workerTemplate"].Doubt("is required");
  if (api::DecodeCount(group["size"], 1) < 1) group["size"].Doubt("must be at least 1, since it counts the leader");
  Templates templates{.leader = DecodeTemplate(LeaderTemplate(group), meta),
                      .worker = DecodeTemplate(group["workerTemplate"], meta),
                      .leader_first = api::DecodeChoice(json["spec"]["startupPolicy"], "LeaderCreated",
                                                        {"LeaderCreated", "LeaderReady"}) == "LeaderReady"};
  const uint64_t digest = Fingerprint(fmt::format("{} {}", group ? group.Dump() : "", templates.leader_first));
  return api::Workload{
      .meta = std::move(meta),
      .kind = std::string(type.kind),
      .detail = std::make_shared<const std::any>(Detail{.digest = digest, .value = std::move(templates)})};
}

std::vector<std::string> Expand(api::Json json, const api::Meta& meta) {
  const api::Json group = json["spec"]["leaderWorkerTemplate"];
  const int64_t size = std::max(1, api::DecodeCount(group["size"], 1));
  const int64_t count = size * api::DecodeCount(json["spec"]["replicas"], 1);
  RejectTooManyPods(json["spec"], count, group ? group.Dump().size() : 0);
  api::Labels annotations = {{kSize, std::to_string(size)}};
  for (const char* key : {kExclusive, kSubgroupExclusive}) {
    if (const std::string* value = Find(meta.annotations, key)) annotations[key] = *value;
  }
  const int64_t subgroup = api::DecodeCount(group["subGroupPolicy"]["subGroupSize"]);
  const bool leader_apart = group["subGroupPolicy"]["subGroupPolicyType"].View() == "LeaderExcluded";
  if (subgroup > 0) annotations[kSubgroupSize] = std::to_string(subgroup);
  std::vector<std::string> pods;
  for (int64_t n = 0; n < count; ++n) {
    const int64_t worker = n % size;
    api::Labels labels = {{kName, meta.name}, {kGroup, std::to_string(n / size)}, {kWorker, std::to_string(worker)}};
    if (subgroup > 0 && (worker > 0 || !leader_apart)) {
      // Where the workers alone fill the subgroups, the leader is an extra in the first.
      labels[kSubgroup] =
          std::to_string(((size - 1) % subgroup == 0 ? std::max<int64_t>(worker - 1, 0) : worker) / subgroup);
    }
    const std::string name = fmt::format("{}-{}", meta.name, n / size) + (worker > 0 ? fmt::format("-{}", worker) : "");
    pods.push_back(PodFromTemplate(worker > 0 ? group["workerTemplate"] : LeaderTemplate(group), "LeaderWorkerSet",
                                   meta, name, std::move(labels), annotations));
  }
  return pods;
}

void Mutate(api::Pod& pod) {
  if (const std::string label(Setting(pod.meta, kExclusive)); !label.empty())
    RepelOtherGroups(pod, label, {kName, kGroup});
  if (const std::string label(Setting(pod.meta, kSubgroupExclusive));
      !label.empty() && pod.meta.labels.contains(kSubgroup)) {
    RepelOtherGroups(pod, label, {kName, kGroup, kSubgroup});
  }
}

std::optional<Affiliation> Affiliate(const api::Meta& pod) {
  const std::string* name = Find(pod.labels, kName);
  const std::string* group = name != nullptr ? Find(pod.labels, kGroup) : nullptr;
  if (group == nullptr) return std::nullopt;
  return Affiliation{.workload = *name,
                     .gang = *name + "-" + *group,
                     .revision = std::string(Setting(pod, "leaderworkerset.sigs.k8s.io/template-revision-hash"))};
}

bool IsLeader(const api::Meta& pod) { return Setting(pod, kWorker) == "0"; }
std::string PartOf(const api::Meta& pod) { return IsLeader(pod) ? "leader" : "worker"; }

// Without their LeaderWorkerSet, workers are taken to be like their leader.
std::vector<PodSet> SetsOf(const api::Pod& leader, const Templates* templates, int32_t size) {
  api::Pod first{.meta = {.ns = leader.meta.ns, .labels = leader.meta.labels, .annotations = leader.meta.annotations},
                 .spec = leader.spec};
  first.spec.node_name.clear();
  first.spec.volumes.clear();
  first.spec.gates.clear();
  for (api::PodClaim& claim : first.spec.claims) {
    if (!claim.template_name.empty()) claim = {.name = claim.name, .template_name = claim.template_name};
  }
  api::Pod worker = templates != nullptr ? templates->worker : first;
  for (const char* key : {kName, kGroup}) worker.meta.labels[key] = Setting(leader.meta, key);
  worker.meta.labels[kWorker] = "1";
  // The leader's place keeps other groups out of the domain, and the gang's topology keeps the workers in it.
  return {{.count = 1, .pod = std::move(first)}, {.count = size - 1, .pod = std::move(worker)}};
}

void Describe(const GangView& gang, const api::Workload* workload, GangSpec& spec) {
  if (gang.spokesman == nullptr) return;
  const api::Meta& member = gang.spokesman->meta;
  // The one that LeaderWorkerSet makes for Volcano is NAME-INDEX-REVISION. Any other is the user's own.
  const std::string prefix = fmt::format("{}-{}-", Setting(member, kName), Setting(member, kGroup));
  if (gang.group != nullptr && !gang.group->meta.name.starts_with(prefix)) return;
  const std::optional<int32_t> size = ReadInt(Setting(member, kSize));
  if (!size) {
    if (gang.group == nullptr)
      spec.incomplete = fmt::format("{} is \"{}\", which is not a whole number", kSize, Setting(member, kSize));
    return;
  }
  const auto* templates = DetailOf<Templates>(workload);
  if (templates != nullptr && gang.ours(templates->leader) != gang.ours(templates->worker)) {
    spec.group.min_member = IsLeader(member) ? 1 : std::max(1, *size - 1);
    return;
  }
  spec.group.min_member = std::max(1, *size);
  const std::string_view exclusive = Setting(member, kExclusive);
  if (!exclusive.empty()) spec.group.topology = api::NetworkTopology{.node_label = std::string(exclusive)};
  if (templates != nullptr && !spec.group.topology)
    spec.group.topology = ForeignTopologyOf(templates->worker.meta).value_or(std::nullopt);
  const bool staged = *size > 1 && (!exclusive.empty() || (templates != nullptr && templates->leader_first));
  if (const std::string_view label = Setting(member, kSubgroupExclusive); !label.empty()) {
    spec.group.sub_groups = {{.name = "subgroup",
                              .match_label_keys = {kSubgroup},
                              .size = staged ? 1 : std::max(1, ReadInt(Setting(member, kSubgroupSize)).value_or(1)),
                              .topology = api::NetworkTopology{.node_label = std::string(label)}}};
  }
  if (!staged) return;

  const api::Pod* leader = nullptr;
  int32_t workers = 0;
  int32_t placed = 0;
  for (const api::Pod* pod : gang.members()) {
    if (!CountsTowardsAMinimum(*pod)) continue;
    IsLeader(pod->meta) ? void(leader = pod) : void(++workers);
    placed += pod->spec.node_name.empty() ? 0 : 1;
  }
  if (leader == nullptr || placed >= *size) return;
  spec.late = {.due = workers > 0 ? *size : 1,
               .revision = fmt::format("{} {}", workload != nullptr ? DigestOf(*workload) : 0, leader->meta.uid),
               .waves = [=] { return std::vector<std::vector<PodSet>>{SetsOf(*leader, templates, *size)}; },
               .part_of = PartOf};
}

}  // namespace
}  // namespace lws

Adapter LeaderWorkerSetAdapter() {
  return {.kind = "LeaderWorkerSet",
          .plural = "leaderworkersets",
          .versions = {"leaderworkerset.x-k8s.io/v1"},
          .decode = lws::Decode,
          .expand = lws::Expand,
          .mutate = lws::Mutate,
          .affiliate = lws::Affiliate,
          .describe = lws::Describe};
}

}  // namespace berth::workload
