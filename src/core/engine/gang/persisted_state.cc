#include "core/engine/gang/persisted_state.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/standing.h"

namespace berth::core {
namespace {

constexpr std::array kStateKeys = {workload::kRoomFreedFor, workload::kShortSince, workload::kMinimumMet,
                                   workload::kFinishing,    workload::kChargedTo,  workload::kAdmittedAt,
                                   workload::kEvictions};
using AnnotationValues = std::array<std::string, kStateKeys.size()>;

constexpr std::array kCounts = {std::pair("all=", &Evictions::all), std::pair("rebalanced=", &Evictions::rebalanced),
                                std::pair("yielded=", &Evictions::yielded), std::pair("moved=", &Evictions::moved)};

// Such as "all=3 rebalanced=1".
std::string Spell(const Evictions& evictions) {
  std::string text;
  for (const auto& [name, count] : kCounts) {
    if (evictions.*count > 0) text += (text.empty() ? "" : " ") + (name + std::to_string(evictions.*count));
  }
  return text;
}

Evictions ReadEvictions(std::string_view text) {
  Evictions evictions;
  for (const auto& [name, count] : kCounts) {
    if (const size_t at = text.find(name); at != std::string_view::npos) {
      const std::string_view rest = text.substr(text.find('=', at) + 1);
      evictions.*count = std::clamp(workload::ReadInt(rest.substr(0, rest.find(' '))).value_or(0), 0, INT32_MAX / 2);
    }
  }
  return evictions;
}

AnnotationValues Spell(const GangInfo& gang) {
  const PersistedState& persisted = gang.persisted;
  AnnotationValues values;
  // The count is not rewritten as each pod starts.
  if (persisted.room_freed_for > 0) {
    values[0] =
        gang.stored.annotations[0].empty() ? std::to_string(persisted.room_freed_for) : gang.stored.annotations[0];
  }
  if (persisted.short_since) values[1] = FormatTime(*persisted.short_since);
  if (persisted.minimum_met > 0 && persisted.minimum_met < gang.spec.min_member) {
    values[2] = std::to_string(persisted.minimum_met);
  }
  if (persisted.finishing && gang.live > 0 && !gang.whole()) values[3] = "true";
  values[4] = persisted.charged_to;
  if (persisted.admitted_at) values[5] = FormatTime(*persisted.admitted_at);
  // A pod that is on its way out is not worth a write.
  const bool lasts = gang.object || (!gang.members.empty() && !(*gang.members.begin())->object.meta.deleted);
  values[6] = lasts ? Spell(gang.evictions) : gang.stored.annotations[6];
  return values;
}

bool AnchorStands(const GangInfo& gang, const Anchor& anchor) {
  if (gang.object) return anchor.ref == gang.object->meta.ref();
  return std::ranges::any_of(gang.members, [&](const Pod* pod) {
    return pod->name() == anchor.ref.name && pod->object.meta.uid == anchor.ref.uid;
  });
}

}  // namespace

bool IsStateKey(std::string_view annotation) {
  return std::ranges::count(kStateKeys, annotation) > 0 || annotation == workload::kStartedUnder ||
         annotation == workload::kEvictAt || annotation == workload::kBackfilledUntil;
}

void ReadPersisted(GangInfo& gang, Anchor::Kind kind, const api::Meta& meta, bool trusted) {
  if (gang.stored.anchor || meta.annotations.empty()) return;
  AnnotationValues values;
  for (size_t i = 0; i < kStateKeys.size(); ++i) {
    if (const std::string* value = Find(meta.annotations, kStateKeys[i])) values[i] = *value;
  }
  if (values == AnnotationValues()) return;
  gang.stored.anchor = kind == Anchor::Kind::kPod ? Anchor{.ref = meta.ref()} : gang.NaturalAnchor();
  gang.stored.annotations = values;
  if (!trusted) return;
  gang.persisted.room_freed_for = workload::ReadInt(values[0]).value_or(0);
  if (const Result<Instant> since = ParseTime(values[1])) gang.persisted.short_since = *since;
  gang.persisted.minimum_met = workload::ReadInt(values[2]).value_or(0);
  gang.persisted.finishing = gang.persisted.finishing || !values[3].empty();
  gang.persisted.charged_to = values[4];
  if (const Result<Instant> at = ParseTime(values[5])) gang.persisted.admitted_at = *at;
  gang.evictions = ReadEvictions(values[6]);
}

void WipePersisted(const api::Meta& pod, std::vector<Annotation>& annotations) {
  for (const std::string_view key : kStateKeys) {
    if (pod.annotations.contains(key)) annotations.push_back({.on = {.ref = pod.ref()}, .key = std::string(key)});
  }
}

Annotation AnnotateRoomFreed(GangInfo& gang) {
  if (!gang.stored.anchor) gang.stored.anchor = gang.NaturalAnchor();
  gang.stored.annotations[0] = std::to_string(gang.persisted.room_freed_for);
  return {.on = *gang.stored.anchor, .key = std::string(kStateKeys[0]), .value = gang.stored.annotations[0]};
}

void WritePersisted(GangInfo& gang, std::vector<Annotation>& annotations) {
  if (gang.stored.anchor && !AnchorStands(gang, *gang.stored.anchor)) {
    gang.stored.anchor.reset();
    gang.stored.annotations = {};
  }
  const AnnotationValues values = Spell(gang);
  if (values == gang.stored.annotations || (!gang.object && gang.members.empty())) return;
  if (!gang.stored.anchor) gang.stored.anchor = gang.NaturalAnchor();
  for (size_t i = 0; i < kStateKeys.size(); ++i) {
    if (values[i] != gang.stored.annotations[i]) {
      annotations.push_back({.on = *gang.stored.anchor, .key = std::string(kStateKeys[i]), .value = values[i]});
    }
  }
  gang.stored.annotations = values;
  if (values == AnnotationValues()) gang.stored.anchor.reset();
}

}  // namespace berth::core
