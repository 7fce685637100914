// Makes stand-ins, and does away with them.

#include "core/engine/rehearsal.h"

#include <fmt/core.h>

#include <string>
#include <utility>

namespace berth::core {
namespace {

// No object's name has one, so the names of stand-ins and of their claims are theirs alone.
constexpr char kStandInMark = ':';

}  // namespace

Rehearsal::Rehearsal(Roster& roster, Entrant& gang) : roster_(roster), gang_(gang) {
  roster_.Expect(gang_, false);
  // This may refile real pods that share a claim with a stand-in, so it comes while they are in place.
  roster_.MakeStandIns(gang_);
  SwapCast();
  for (Pod& pod : gang_.outline->stand_ins) {
    gang_.members.insert(gang_.members.end(), &pod);
    roster_.AttachPending(pod);
  }
}

Rehearsal::~Rehearsal() {
  for (Pod& pod : gang_.outline->stand_ins) {
    if (!pod.seat && !pod.blocker) roster_.Delist(pod);
  }
  SwapCast();
  if (gang_.held.empty()) roster_.DismissStandIns(gang_);
  roster_.Expect(gang_, gang_.held.empty());
}

void Rehearsal::SwapCast() {
  gang_.outline->rehearsing = !gang_.outline->rehearsing;
  std::swap(gang_.members, members_);
  std::swap(gang_.waiting, waiting_);
  std::swap(gang_.blocked, blocked_);
  std::swap(gang_.obstacle, obstacle_);
}

void Roster::MakeStandIns(Entrant& gang) {
  std::deque<Pod>& stand_ins = gang.outline->stand_ins;
  for (const workload::PodSet& set : gang.outline->sets) {
    for (int32_t i = 0; i < set.count; ++i) {
      Pod& pod = stand_ins.emplace_back();
      pod.object = set.pod;
      api::Meta& meta = pod.object.meta;
      meta.name = meta.uid = fmt::format("{}{}{}", gang.key.name, kStandInMark, stand_ins.size());
      if (!set.partition_label.empty()) meta.labels[set.partition_label] = std::to_string(i / set.partition_size);
      pod.gang = &gang;
      pod.position = workload::PositionOf(pod.object, gang.spec);
      pod.traits = workload::TraitsOf(pod.object, &gang.object->meta);
      pod.traits.essential = pod.traits.essential || IsGuest(pod.object);
      pod.started = now_;
      for (api::PodClaim& entry : pod.object.spec.claims) LinkStandInClaim(pod, entry);
    }
  }
}

void Roster::LinkStandInClaim(Pod& pod, api::PodClaim& entry) {
  const api::Meta& meta = pod.object.meta;
  const devices::DemandPtr* demand = Find(templates_, api::KeyOf(meta.ns, std::exchange(entry.template_name, {})));
  if (demand != nullptr) entry.claim_name = meta.name + kStandInMark + entry.name;
  if (entry.claim_name.empty()) return;
  Claim& claim = LinkClaim(pod, entry.claim_name);
  if (demand == nullptr) return;
  claim.demand = *demand;
  claim.object = std::make_unique<api::ResourceClaim>();
  claim.object->meta = {.ns = meta.ns, .name = entry.claim_name, .uid = entry.claim_name};
}

void Roster::DismissStandIns(Entrant& gang) {
  for (Pod& pod : gang.outline->stand_ins) {
    for (Claim* claim : pod.claims) {
      std::erase(claim->named_by, &pod);
      Refresh(*claim);
      if (!claim->key.contains(kStandInMark)) continue;
      claim->object.reset();
      claim->demand.reset();
    }
  }
  gang.outline->stand_ins.clear();
}

void Roster::StandDown(Entrant& gang) {
  if (gang.holds_stand_ins()) DropHold(gang);
  Expect(gang, false);
}

}  // namespace berth::core
