#include "core/engine/memory.h"

#include <algorithm>
#include <array>
#include <string>

#include "model/workload/annotations.h"

namespace berth::core {
namespace {

constexpr std::array kMarkKeys = {workload::kRoomFreedFor, workload::kShortSince, workload::kMinimumMet,
                                  workload::kFinishing,    workload::kChargedTo,  workload::kAdmittedAt};
using MarkValues = std::array<std::string, kMarkKeys.size()>;

MarkValues Spell(const Entrant& gang) {
  const Memory& memory = gang.memory;
  MarkValues values;
  // The count is not rewritten as each pod starts.
  if (memory.room_freed_for > 0) {
    values[0] = gang.marks[0].empty() ? std::to_string(memory.room_freed_for) : gang.marks[0];
  }
  if (memory.short_since) values[1] = FormatTime(*memory.short_since);
  if (memory.minimum_met > 0 && memory.minimum_met < gang.spec.min_member) {
    values[2] = std::to_string(memory.minimum_met);
  }
  if (memory.finishing && gang.live > 0 && !gang.whole()) values[3] = "true";
  values[4] = memory.charged_to;
  if (memory.admitted_at) values[5] = FormatTime(*memory.admitted_at);
  return values;
}

bool AnchorStands(const Entrant& gang, const Anchor& anchor) {
  if (gang.object) return anchor.ref == gang.object->meta.ref();
  return std::ranges::any_of(gang.members, [&](const Pod* pod) {
    return pod->name() == anchor.ref.name && pod->object.meta.uid == anchor.ref.uid;
  });
}

}  // namespace

bool IsMarkKey(std::string_view annotation) { return std::ranges::find(kMarkKeys, annotation) != kMarkKeys.end(); }

void ReadMarks(Entrant& gang, Anchor::Kind kind, const api::Meta& meta, bool trusted) {
  if (gang.anchor || meta.annotations.empty()) return;
  MarkValues values;
  for (size_t i = 0; i < kMarkKeys.size(); ++i) {
    if (const std::string* value = Find(meta.annotations, kMarkKeys[i])) values[i] = *value;
  }
  if (values == MarkValues()) return;
  gang.anchor = {.kind = kind, .ref = meta.ref()};
  gang.marks = values;
  if (!trusted) return;
  gang.memory.room_freed_for = workload::ReadInt(values[0]).value_or(0);
  if (const Result<Instant> since = ParseTime(values[1])) gang.memory.short_since = *since;
  gang.memory.minimum_met = workload::ReadInt(values[2]).value_or(0);
  gang.memory.finishing = gang.memory.finishing || !values[3].empty();
  gang.memory.charged_to = values[4];
  if (const Result<Instant> at = ParseTime(values[5])) gang.memory.admitted_at = *at;
}

Mark MarkRoomFreed(Entrant& gang) {
  if (!gang.anchor) gang.anchor = gang.NaturalAnchor();
  gang.marks[0] = std::to_string(gang.memory.room_freed_for);
  return {.on = *gang.anchor, .key = std::string(kMarkKeys[0]), .value = gang.marks[0]};
}

void WriteMarks(Entrant& gang, std::vector<Mark>& marks) {
  if (gang.anchor && !AnchorStands(gang, *gang.anchor)) {
    gang.anchor.reset();
    gang.marks = {};
  }
  const MarkValues values = Spell(gang);
  if (values == gang.marks || (!gang.object && gang.members.empty())) return;
  if (!gang.anchor) gang.anchor = gang.NaturalAnchor();
  for (size_t i = 0; i < kMarkKeys.size(); ++i) {
    if (values[i] != gang.marks[i]) {
      marks.push_back({.on = *gang.anchor, .key = std::string(kMarkKeys[i]), .value = values[i]});
    }
  }
  gang.marks = values;
  if (values == MarkValues()) gang.anchor.reset();
}

}  // namespace berth::core
