#include "core/engine/engine.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/actions/context.h"
#include "core/engine/pipeline.h"
#include "core/engine/report/job_views.h"
#include "core/engine/report/reporter.h"
#include "core/engine/report/use.h"
#include "core/engine/report/views.h"

namespace berth::core {
namespace {

constexpr Duration kBarAfterFailure = std::chrono::minutes(5);

int32_t PauseFactor(int32_t failures) { return 1 << std::min(failures - 1, 6); }

}  // namespace

struct Engine::Parts {
  Context context;
  Reporter reporter{context};
  Pipeline pipeline{context, reporter};
  // Reports are made from settled state alone, and hold back what changed since.
  bool settled = false;
};

Engine::Engine(Policy policy) : parts_(std::make_unique<Parts>()) {
  parts_->context.policy = std::move(policy);
  parts_->context.cache.PolicyChanged(parts_->context.policy);
}

Engine::~Engine() = default;

void Engine::SetPolicy(Policy policy) {
  if (policy == parts_->context.policy) return;
  parts_->settled = false;
  const Policy before = std::exchange(parts_->context.policy, std::move(policy));
  parts_->context.cache.PolicyChanged(before);
}

void Engine::Recall(const Past& past) {
  parts_->settled = false;
  parts_->context.history.SetHalfLife(parts_->context.policy.usage_half_life);
  parts_->context.history.Recall(past);
  parts_->pipeline.fairness().LeanAgain();
  parts_->context.cache.gangs().TouchAll();
}

void Engine::Put(api::Object object) {
  parts_->settled = false;
  parts_->context.cache.Put(std::move(object));
}

void Engine::Erase(const api::Object& object) {
  parts_->settled = false;
  parts_->context.cache.Erase(object);
}

void Engine::BindingFailed(const Binding& binding, std::string cause, Instant now) {
  parts_->settled = false;
  Cache& cache = parts_->context.cache;
  if (Pod* pod = cache.pods().Find(binding.pod); pod != nullptr && pod->assumed) {
    // Whatever refuses its binding will do so again, and others would be evicted for nothing each time.
    // Its claims are no guide, since undoing the start may have freed them already.
    if (!parts_->pipeline.conflict_resolver().ObjectionTo(*pod) && (pod->won_eviction || pod->failures > 0))
      pod->evicts_from = now + (kBarAfterFailure * PauseFactor(pod->failures + 1));
    cache.pods().Refresh(*pod);
    pod->assumed.reset();
    pod->leave_by.reset();
    pod->started = {};
    pod->failure = std::move(cause);
    pod->rest_until = now + std::chrono::seconds(PauseFactor(++pod->failures));
  }
  for (const ClaimUse& use : binding.claims) {
    Claim* claim = cache.claims().Find(use.claim.key());
    // Another pod that shares the claim may still be writing it.
    const auto assumed = [](const Pod* pod) { return pod->assumed != nullptr; };
    if (claim != nullptr && std::ranges::none_of(claim->named_by, assumed) && claim->allocation &&
        claim->allocation->state == State::kAssumed && claim->allocation->result == use.allocation) {
      cache.claims().Deallocate(*claim);
    }
  }
}

std::optional<std::string> Engine::ObjectionTo(const Binding& binding) const {
  Cache& cache = parts_->context.cache;
  const Pod* pod = cache.pods().Find(binding.pod);
  if (pod == nullptr || !pod->assumed) return std::nullopt;
  for (const ClaimUse& use : binding.claims) {
    const Claim* claim = cache.claims().Find(use.claim.key());
    if (claim == nullptr || !claim->allocation || claim->allocation->result != use.allocation) {
      return "ResourceClaim " + use.claim.key() + " lost its devices meanwhile";
    }
  }
  return parts_->pipeline.conflict_resolver().ObjectionTo(*pod);
}

void Engine::EvictionFailed(const api::Ref& pod, bool refused, Instant now) {
  parts_->settled = false;
  if (Pod* victim = parts_->context.cache.pods().Find(pod)) parts_->pipeline.evictor().Failed(*victim, refused, now);
}

Effects Engine::Decide(Instant now, std::optional<int64_t> steps) {
  parts_->settled = true;
  return parts_->pipeline.Decide(now, steps);
}

Report Engine::TakeReport() { return parts_->settled ? parts_->reporter.Take() : Report(); }

Overview Engine::Describe(Instant now) {
  Context& context = parts_->context;
  if (!parts_->settled) context.cache.Settle(now, context.moment + 1);
  if (parts_->settled) parts_->reporter.Forecast();
  return OverviewOf(context);
}

void Engine::ApplyBudgets(Instant now) {
  Context& context = parts_->context;
  parts_->settled = false;
  context.now = now;
  context.cache.Settle(now, context.moment + 1);
  (void)parts_->pipeline.fairness().Review();
}

std::vector<QueueView> Engine::DescribeQueues(Instant now) {
  Context& context = parts_->context;
  if (!parts_->settled) context.cache.Settle(now, context.moment + 1);
  return QueueViewsOf(context);
}

std::vector<JobView> Engine::DescribeJobs(Instant now) {
  Context& context = parts_->context;
  if (!parts_->settled) context.cache.Settle(now, context.moment + 1);
  return JobViewsOf(context);
}

std::optional<Diagnosis> Engine::Diagnose(const workload::GangKey& gang) {
  GangInfo* found = parts_->settled ? parts_->context.cache.gangs().Find(gang) : nullptr;
  if (found == nullptr) return std::nullopt;
  parts_->reporter.Forecast();
  return DiagnosisOf(parts_->context, *found);
}

NamespaceView Engine::DescribeNamespace(const std::string& ns, Instant now) {
  Context& context = parts_->context;
  parts_->settled ? parts_->reporter.Forecast() : context.cache.Settle(now, context.moment + 1);
  return NamespaceViewOf(context, ns);
}

Quote Engine::QuoteFor(const Proposal& proposal) { return core::QuoteFor(parts_->context, proposal); }

std::optional<PodUse> Engine::UseOf(const api::Ref& pod) const { return core::UseOf(parts_->context.cache, pod); }

std::vector<OpenJob> Engine::OpenJobs(const std::string& ns, const std::string& group) const {
  return core::OpenJobs(parts_->context.cache, ns, group);
}

StringMap<int64_t> Engine::FairGpus() const { return core::FairGpus(parts_->context.ledger, parts_->context.policy); }

const api::Pod* Engine::FindPod(std::string_view key) const {
  const Pod* pod = parts_->context.cache.pods().Find(key);
  return pod != nullptr ? &pod->object : nullptr;
}

const api::ResourceClaim* Engine::FindClaim(std::string_view key) const {
  const Claim* claim = parts_->context.cache.claims().Find(key);
  return claim != nullptr ? claim->object.get() : nullptr;
}

const api::PersistentVolumeClaim* Engine::FindVolumeClaim(std::string_view key) const {
  return parts_->context.ledger.volumes().FindClaim(key);
}

const api::PersistentVolume* Engine::FindVolume(std::string_view name) const {
  return parts_->context.ledger.volumes().FindVolume(name);
}

std::vector<std::string> Engine::Audit() const { return parts_->context.cache.Audit(); }

}  // namespace berth::core
