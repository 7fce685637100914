#include "core/engine/engine.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/context.h"
#include "core/engine/decider.h"
#include "core/engine/overseer.h"
#include "core/engine/reporter.h"

namespace berth::core {
namespace {

// 1 s, doubling to about a minute.
Duration PauseAfter(int32_t failures) { return std::chrono::seconds(1 << std::min(failures - 1, 6)); }

}  // namespace

struct Engine::State {
  Context context;
  Reporter reporter{context};
  Decider decider{context, reporter};
  // Reports are made from settled state alone, and hold back what changed since.
  bool settled = false;
};

Engine::Engine(Policy policy) : state_(std::make_unique<State>()) {
  state_->context.policy = std::move(policy);
  state_->context.roster.PolicyChanged(state_->context.policy);
}

Engine::~Engine() = default;

void Engine::SetPolicy(Policy policy) {
  if (policy == state_->context.policy) return;
  state_->settled = false;
  const Policy before = std::exchange(state_->context.policy, std::move(policy));
  state_->context.roster.PolicyChanged(before);
}

void Engine::Put(api::Object object) {
  state_->settled = false;
  state_->context.roster.Put(std::move(object));
}

void Engine::Erase(const api::Object& object) {
  state_->settled = false;
  state_->context.roster.Erase(object);
}

void Engine::BindingFailed(const Binding& binding, std::string cause, Instant now) {
  state_->settled = false;
  Roster& roster = state_->context.roster;
  if (Pod* pod = roster.FindPod(binding.pod); pod != nullptr && pod->assumed) {
    roster.Refresh(*pod);
    pod->assumed.reset();
    pod->started = {};
    pod->failure = std::move(cause);
    pod->rest_until = now + PauseAfter(++pod->failures);
  }
  for (const ClaimUse& use : binding.claims) {
    Claim* claim = roster.FindClaim(use.claim.key());
    // Another pod that shares the claim may still be writing it.
    const auto assumed = [](const Pod* pod) { return pod->assumed != nullptr; };
    if (claim != nullptr && std::ranges::none_of(claim->named_by, assumed) && claim->grant &&
        claim->grant->tenure == Tenure::kAssumed && claim->grant->allocation == use.allocation) {
      roster.Revoke(*claim);
    }
  }
}

std::optional<std::string> Engine::ObjectionTo(const Binding& binding) const {
  Roster& roster = state_->context.roster;
  const Pod* pod = roster.FindPod(binding.pod);
  if (pod == nullptr || !pod->assumed) return std::nullopt;
  for (const ClaimUse& use : binding.claims) {
    const Claim* claim = roster.FindClaim(use.claim.key());
    if (claim == nullptr || !claim->grant || claim->grant->allocation != use.allocation) {
      return "ResourceClaim " + use.claim.key() + " lost its devices meanwhile";
    }
  }
  return state_->decider.arbiter().ObjectionTo(*pod);
}

void Engine::EvictionFailed(const api::Ref& pod, bool refused, Instant now) {
  state_->settled = false;
  if (Pod* victim = state_->context.roster.FindPod(pod)) state_->decider.evictor().Failed(*victim, refused, now);
}

Effects Engine::Decide(Instant now) {
  state_->settled = true;
  return state_->decider.Decide(now);
}

Report Engine::TakeReport() { return state_->settled ? state_->reporter.Take() : Report(); }

Overview Engine::Describe(Instant now) {
  Context& context = state_->context;
  if (!state_->settled) context.roster.Settle(now, context.moment + 1);
  return OverviewOf(context);
}

std::vector<QueueView> Engine::DescribeQueues(Instant now) {
  Context& context = state_->context;
  if (!state_->settled) context.roster.Settle(now, context.moment + 1);
  return QueueViewsOf(context);
}

std::optional<Diagnosis> Engine::Diagnose(const workload::GangKey& gang) {
  const Entrant* entrant = state_->settled ? state_->context.roster.FindGang(gang) : nullptr;
  return entrant != nullptr ? DiagnosisOf(state_->context, *entrant) : std::nullopt;
}

const api::Pod* Engine::FindPod(std::string_view key) const {
  const Pod* pod = state_->context.roster.FindPod(key);
  return pod != nullptr ? &pod->object : nullptr;
}

const api::ResourceClaim* Engine::FindClaim(std::string_view key) const {
  const Claim* claim = state_->context.roster.FindClaim(key);
  return claim != nullptr ? claim->object.get() : nullptr;
}

const api::PersistentVolumeClaim* Engine::FindVolumeClaim(std::string_view key) const {
  return state_->context.ledger.volumes().FindClaim(key);
}

const api::PersistentVolume* Engine::FindVolume(std::string_view name) const {
  return state_->context.ledger.volumes().FindVolume(name);
}

std::vector<std::string> Engine::Audit() const { return state_->context.roster.Audit(); }

}  // namespace berth::core
