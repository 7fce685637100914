#include "tools/why/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "tools/why/snapshot.h"

namespace berth::inspect {
namespace {

using Source = workload::GangKey::Source;

std::optional<workload::GangKey> GangOfGroup(const api::Object& object) {
  const auto* group = std::get_if<api::PodGroup>(&object);
  return group != nullptr ? std::optional(workload::KeyOfGroup(*group)) : std::nullopt;
}

// One namespace's workloads and groups.
class Family {
 public:
  Family(const std::vector<api::Object>& objects, const Target& target) : name_(target.name) {
    for (const api::Object& object : objects) {
      const api::Meta& meta = api::MetaOf(object);
      if (meta.ns != target.ns) continue;
      if (const auto* each = std::get_if<api::Workload>(&object)) workloads_[each->kind + "/" + meta.name] = each;
      if (const std::optional<workload::GangKey> gang = GangOfGroup(object)) groups_[*gang] = &object;
    }
  }

  [[nodiscard]] workload::Membership MembershipOf(const api::Pod& pod) const {
    return workload::MembershipOf(pod, WorkloadOf(pod), {},
                                  [this](std::string_view kind, std::string_view name) { return Named(kind, name); });
  }
  [[nodiscard]] workload::GangKey GangOf(const api::Pod& pod) const { return MembershipOf(pod).gang; }
  [[nodiscard]] const api::Object* GroupOf(const workload::GangKey& gang) const {
    const api::Object* const* group = Find(groups_, gang);
    return group != nullptr ? *group : nullptr;
  }

  [[nodiscard]] bool Includes(const api::Pod& pod) const {
    const workload::Membership member = MembershipOf(pod);
    const workload::GangKey& gang = member.gang;
    const api::Meta* workload = WorkloadOf(pod);
    const api::Object* group = GroupOf(gang);
    return IsOwned(pod.meta) || member.workload == name_ || (workload != nullptr && IsOwned(*workload)) ||
           (gang.source != Source::kLonePod && gang.name == name_) ||
           (group != nullptr && IsOwned(api::MetaOf(*group)));
  }

  [[nodiscard]] const api::Object* Group() const {
    for (const auto& [gang, group] : groups_) {
      if (gang.name == name_ || IsOwned(api::MetaOf(*group))) return group;
    }
    return nullptr;
  }

 private:
  [[nodiscard]] bool IsOwned(const api::Meta& meta) const { return meta.controller && meta.controller->name == name_; }
  [[nodiscard]] const api::Meta* WorkloadOf(const api::Pod& pod) const {
    const std::optional<api::Owner>& owner = pod.meta.controller;
    const api::Workload* found = owner ? Named(owner->kind, owner->name) : nullptr;
    return found != nullptr ? &found->meta : nullptr;
  }
  [[nodiscard]] const api::Workload* Named(std::string_view kind, std::string_view name) const {
    const api::Workload* const* found = Find(workloads_, fmt::format("{}/{}", kind, name));
    return found != nullptr ? *found : nullptr;
  }

  std::string name_;
  StringMap<const api::Workload*> workloads_;
  std::map<workload::GangKey, const api::Object*> groups_;
};

const api::Pod* FocusOf(const std::vector<const api::Pod*>& pods, const Family& family, const Prospects& prospects) {
  const api::Pod* starts = nullptr;
  const api::Pod* evicts = nullptr;
  std::set<workload::GangKey> evicting;
  for (const api::Pod* pod : pods) {
    if (!AwaitsNode(*pod)) continue;
    if (prospects.starting.contains(pod->meta.ref())) {
      if (starts == nullptr) starts = pod;
      continue;
    }
    const workload::GangKey gang = family.GangOf(*pod);
    if (evicting.contains(gang)) continue;
    if (!prospects.makes_room || !prospects.makes_room(gang)) return pod;
    evicting.insert(gang);
    if (evicts == nullptr) evicts = pod;
  }
  return evicts != nullptr ? evicts : starts;
}

std::string AdviceOnKind(std::string_view kind, std::string_view name) {
  if (kind == "cronjob" || kind == "cj" || kind == "cronvcjob" || kind == "jobflow" || kind == "jf")
    return "that only makes jobs; find them with berth jobs, and ask about one as job/NAME";
  return fmt::format("not pod/NAME or job/NAME; ask about a workload of any kind as job/{}", name);
}

}  // namespace

std::string Target::Describe() const { return fmt::format("{} {}/{}", kind.empty() ? "pod or job" : kind, ns, name); }

Result<Target> ParseTarget(std::string_view text, std::string_view ns) {
  static const std::set<std::string_view> workloads = {
      "job",    "vcjob",      "vj", "podgroup",    "pg",  "rayjob",     "raycluster", "trainjob",        "deployment",
      "deploy", "replicaset", "rs", "statefulset", "sts", "pytorchjob", "jobset",     "leaderworkerset", "lws"};
  const size_t slash = text.find('/');
  Target target{.ns = std::string(ns), .name = std::string(text.substr(slash + 1))};
  if (target.name.empty() || target.name.contains('/')) {
    return Fail(fmt::format("{}: not pod/NAME or job/NAME; a namespace goes after -n, and not in the name", text));
  }
  if (slash == std::string_view::npos) return target;
  std::string kind(text.substr(0, std::min(slash, text.find('.'))));
  for (char& letter : kind) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (kind.ends_with('s') && !workloads.contains(kind)) kind.pop_back();
  if (kind != "pod" && kind != "po" && !workloads.contains(kind)) {
    return Fail(fmt::format("{}: {}", text, AdviceOnKind(kind, target.name)));
  }
  target.kind = workloads.contains(kind) ? "job" : "pod";
  return target;
}

bool AwaitsNode(const api::Pod& pod) { return pod.spec.node_name.empty() && !pod.finished() && !pod.meta.deleted; }

Party FindParty(const std::vector<api::Object>& objects, const Target& target, const Prospects& prospects) {
  const Family family(objects, target);
  std::vector<const api::Pod*> neighbours;
  ForEach<api::Pod>(objects, [&](const api::Pod& pod) {
    if (pod.meta.ns == target.ns) neighbours.push_back(&pod);
  });
  std::ranges::sort(neighbours, [](const api::Pod* a, const api::Pod* b) {
    return workload::NaturallyBefore(a->meta.name, b->meta.name);
  });

  Party party;
  for (const api::Pod* pod : neighbours) {
    if (target.kind != "job" && pod->meta.name == target.name) party.pods.push_back(pod);
  }
  party.is_pod = !party.pods.empty() || target.kind == "pod";
  for (const api::Pod* pod : neighbours) {
    if (!party.is_pod && family.Includes(*pod)) party.pods.push_back(pod);
  }

  // A pod that nothing owns is a job by itself.
  const auto bare = std::ranges::find(neighbours, target.name,
                                      [](const api::Pod* pod) -> const std::string& { return pod->meta.name; });
  if (party.pods.empty() && family.Group() == nullptr && bare != neighbours.end() && !(*bare)->meta.controller) {
    party.pods.push_back(*bare);
    party.is_pod = true;
  }

  party.focus = FocusOf(party.pods, family, prospects);
  if (party.focus != nullptr) {
    for (const api::Pod* pod : party.pods) {
      if (prospects.starting.contains(pod->meta.ref())) party.starting.insert(pod->meta.ref());
    }
    party.gang = family.GangOf(*party.focus);
    party.group = family.GroupOf(*party.gang);
    for (const api::Pod* pod : neighbours) {
      if (!AwaitsNode(*pod) || family.GangOf(*pod) != party.gang) continue;
      if (prospects.starting.contains(pod->meta.ref())) {
        party.starting.insert(pod->meta.ref());
      } else {
        party.waiting.push_back(pod);
      }
    }
  } else if (!party.is_pod) {
    party.group = family.Group();
    if (party.group != nullptr) party.gang = GangOfGroup(*party.group);
  } else if (!party.pods.empty()) {
    party.group = family.GroupOf(family.GangOf(*party.pods.front()));
  }
  return party;
}

}  // namespace berth::inspect
