#include "scheduler/binder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "scheduler/meters.h"
#include "scheduler/pod_steps.h"
#include "scheduler/volume_steps.h"

namespace berth::scheduler {
namespace {

// Looking costs no request: the watches keep the objects up to date.
constexpr Duration kReadinessPoll = std::chrono::milliseconds(100);

std::unexpected<Error> Blame(std::string_view kind, const api::Ref& object, const Error& error) {
  return Fail(fmt::format("{} {}: {}", kind, object.key(), error.message));
}

Attempt Blaming(std::string_view kind, api::Ref object, Attempt attempt) {
  const Result<> result = co_await attempt;
  if (!result) co_return Blame(kind, object, result.error());
  co_return result;
}

}  // namespace

Binder::Binder(Context context, OnFailed on_failed)
    : context_(context), on_failed_(std::move(on_failed)), turns_(context.loop) {}

void Binder::Add(core::Start start) {
  if (start.bindings.empty()) return;
  backlog_ += start.bindings.size();
  const std::string flow = WriteQueue::FlowOf(start.bindings.front().pod.ns, start.queue);
  pending_[flow].push_back(std::move(start));
  context_.writes.Begin(flow, [this, flow] { OpenNext(flow); });
}

void Binder::Release(core::ClaimRelease release) { running_.Start(Free(std::move(release))); }

void Binder::Stop() {
  stopping_ = true;
  for (const auto& [flow, starts] : pending_) {
    for (const core::Start& start : starts) backlog_ -= start.bindings.size();
  }
  pending_.clear();
}

void Binder::OpenNext(const std::string& flow) {
  const auto starts = pending_.find(flow);
  if (starts == pending_.end()) return;
  core::Start start = std::move(starts->second.front());
  starts->second.pop_front();
  if (starts->second.empty()) pending_.erase(starts);
  if (const Result<> wanted = CheckPods(start)) {
    running_.Start(Run(std::move(start), flow));
  } else {
    backlog_ -= start.bindings.size();
    for (const core::Binding& binding : start.bindings) on_failed_(binding, wanted.error().message);
  }
}

Task<> Binder::Run(core::Start start, std::string flow) {
  Job job;
  job.start = std::move(start);
  job.claims = ClaimWorkOf(job.start);
  job.begun = context_.loop.Now();
  job.flow = std::move(flow);

  const Result<> prepared = co_await Prepare(&job);
  std::vector<Result<>> outcomes(job.start.bindings.size(), prepared);
  if (prepared) {
    std::vector<Attempt> bindings;
    bindings.reserve(job.start.bindings.size());
    for (const core::Binding& binding : job.start.bindings) bindings.push_back(Bind(&binding, job.flow));
    outcomes = co_await All(&context_.loop, std::move(bindings));
  }
  if (!std::ranges::all_of(outcomes, &Result<>::has_value)) co_await Undo(&job, std::move(outcomes));
  backlog_ -= job.start.bindings.size();
}

Result<> Binder::CheckPods(const core::Start& start) const {
  for (const core::Binding& binding : start.bindings) {
    if (Result<> wanted = CheckPod(binding); !wanted) return wanted;
  }
  return {};
}

Result<> Binder::CheckPod(const core::Binding& binding) const {
  const auto* pod = context_.editor.Find<api::Pod>(binding.pod);
  if (const Result<> bindable = CheckBindable(pod, binding.node); !bindable) {
    return Blame("pod", binding.pod, bindable.error());
  }
  if (!context_.AnswersTo(pod->spec.scheduler_name)) {
    return Fail("berth no longer answers to the scheduler name " + pod->spec.scheduler_name);
  }
  if (const std::optional<std::string> objection = context_.editor.engine().ObjectionTo(binding))
    return Fail(*objection);
  return {};
}

Attempt Binder::Prepare(Job* job) {
  std::vector<Attempt> claims;
  claims.reserve(job->claims.size());
  for (ClaimWork& work : job->claims) claims.push_back(turns_.Take(work.use.claim.key(), Reserve(&work, job->flow)));
  Result<> result = co_await AllOrError(&context_.loop, std::move(claims));
  // Volumes come second because they cannot be undone.
  if (result) result = co_await AllOrError(&context_.loop, RequestVolumes(job->start));
  if (result) result = co_await AwaitReadiness(job);
  if (!result) co_return result;

  std::vector<Attempt> checks;
  for (const core::Binding& binding : job->start.bindings) {
    for (const core::VolumeBinding& plan : binding.volumes) {
      checks.push_back(Blaming("volume claim", plan.claim, CheckReach(&binding, &plan)));
    }
  }
  co_return co_await AllOrError(&context_.loop, std::move(checks));
}

Attempt Binder::Reserve(ClaimWork* work, std::string_view flow) {
  Editor& editor = context_.editor;
  const auto* found = editor.Find<api::ResourceClaim>(work->use.claim);
  work->found_reserved = found != nullptr && !found->reserved_for.empty();
  const auto reserve = [this, work](const api::ResourceClaim* claim) -> Step {
    // If the claim was deleted or freed under this edit, the engine may have given its devices to another.
    if (claim == nullptr || !claim->allocation) {
      if (const Result<> wanted = CheckPod(*work->binding); !wanted) return std::unexpected(wanted.error());
    }
    return ReserveClaim(claim, *work, context_.editor.claim_version(), context_.loop.Now());
  };
  const Result<> reserved = co_await editor.Edit<api::ResourceClaim>(work->use.claim, reserve, flow);
  if (!reserved) co_return Blame("claim", work->use.claim, reserved.error());
  if (!work->use.create) co_return reserved;

  const auto name = [work](const api::Pod* pod) { return NameExtendedClaim(pod, work->use); };
  const Result<> named = co_await editor.Edit<api::Pod>(work->pods.front(), name, flow);
  if (!named) co_return Blame("pod", work->pods.front(), named.error());
  co_return named;
}

std::vector<Attempt> Binder::RequestVolumes(const core::Start& start) {
  Editor& editor = context_.editor;
  std::vector<Attempt> attempts;
  std::set<api::Ref> requested;
  for (const core::Binding& binding : start.bindings) {
    for (const core::VolumeBinding& plan : binding.volumes) {
      if (!requested.insert(plan.claim).second) continue;
      const auto select = [&plan](const auto* claim) { return SelectNode(claim, plan.selected_node); };
      const auto reserve = [&plan](const auto* volume) { return ReserveVolume(volume, plan.claim); };
      attempts.push_back(Blaming("volume claim", plan.claim,
                                 plan.volume.empty()
                                     ? editor.Edit<api::PersistentVolumeClaim>(plan.claim, select)
                                     : editor.Edit<api::PersistentVolume>({.name = plan.volume}, reserve)));
    }
  }
  return attempts;
}

Attempt Binder::AwaitReadiness(Job* job) {
  while (true) {
    if (Result<> wanted = CheckPods(job->start); !wanted) co_return wanted;
    const Result<bool> devices = ClaimsAreReady(*job);
    if (!devices) co_return std::unexpected(devices.error());
    const Result<bool> volumes = VolumesAreBound(*job);
    if (!volumes) co_return std::unexpected(volumes.error());
    if (*devices && *volumes) co_return Result<>();
    if (stopping_) co_return Fail("the scheduler is shutting down");
    co_await Sleep(&context_.loop, kReadinessPoll);
  }
}

Result<bool> Binder::ClaimsAreReady(Job& job) const {
  const Duration timeout = context_.policy.binding_timeout;
  bool all = true;
  for (ClaimWork& work : job.claims) {
    const auto* claim = context_.editor.Find<api::ResourceClaim>(work.use.claim);
    Result<bool> ready = DevicesAreReady(claim, work);
    if (ready && !*ready) {
      // The stamp, in whole seconds, is what is left of the wait's beginning after a restart.
      const Instant since = work.use.fresh ? job.begun : claim->allocation->timestamp.value_or(job.begun);
      if (context_.loop.Now() - since >= timeout) {
        ready = Fail("its devices did not meet their binding conditions within " + FormatDuration(timeout));
      }
    }
    if (!ready) {
      work.spoilt = true;
      return Blame("claim", work.use.claim, ready.error());
    }
    all = all && *ready;
  }
  return all;
}

Result<bool> Binder::VolumesAreBound(const Job& job) const {
  const Duration timeout = context_.policy.binding_timeout;
  const Editor& editor = context_.editor;
  bool all = true;
  for (const core::Binding& binding : job.start.bindings) {
    for (const core::VolumeBinding& plan : binding.volumes) {
      Result<bool> bound = VolumeIsBound(editor.Find<api::PersistentVolumeClaim>(plan.claim),
                                         editor.Find<api::PersistentVolume>({.name = plan.volume}), plan);
      if (bound && !*bound && context_.loop.Now() - job.begun >= timeout) {
        bound = Fail("it was not bound within " + FormatDuration(timeout));
      }
      if (!bound) return Blame("volume claim", plan.claim, bound.error());
      all = all && *bound;
    }
  }
  return all;
}

// The engine has not seen a volume that was provisioned, or that the controller chose in place of the planned one.
Attempt Binder::CheckReach(const core::Binding* binding, const core::VolumeBinding* plan) {
  const auto* claim = context_.editor.Find<api::PersistentVolumeClaim>(plan->claim);
  if (claim == nullptr) co_return Fail("it was deleted");
  if (claim->volume == plan->volume) co_return Result<>();

  api::Ref ref;
  ref.name = claim->volume;
  const Result<api::Object> volume = co_await context_.editor.Fetch(Kind::kVolume, ref);
  if (!volume) co_return std::unexpected(volume.error());
  const std::optional<api::NodeSelector>& affinity = std::get<api::PersistentVolume>(*volume).node_affinity;
  if (!affinity) co_return Result<>();

  ref.name = binding->node;
  const Result<api::Object> node = co_await context_.editor.Fetch(Kind::kNode, ref);
  if (!node) co_return std::unexpected(node.error());
  if (api::Matches(*affinity, binding->node, api::MetaOf(*node).labels)) co_return Result<>();
  co_return Fail(fmt::format("node {} cannot reach its volume {}", binding->node, api::MetaOf(*volume).name));
}

Attempt Binder::Bind(const core::Binding* binding, std::string_view flow) {
  const auto bind = [binding](const api::Pod* pod) { return BindPod(pod, binding->node); };
  const Result<> bound = co_await context_.editor.Edit<api::Pod>(binding->pod, bind, flow);
  if (!bound) co_return Fail(fmt::format("binding to node {} failed: {}", binding->node, bound.error().message));
  const auto* seen = context_.editor.Find<api::Pod>(binding->pod);
  MeterBound(seen != nullptr ? context_.loop.Now() - seen->meta.created : Duration::zero());
  Event event;
  event.about = binding->pod;
  event.reason = "Scheduled";
  event.message = fmt::format("Successfully assigned {} to {}", binding->pod.key(), binding->node);
  context_.events.Add(std::move(event));
  co_return bound;
}

Task<> Binder::Undo(Job* job, std::vector<Result<>> outcomes) {
  const std::vector<core::Binding>& bindings = job->start.bindings;
  // A pod that something else has bound keeps its claims.
  std::set<api::Ref> keeping;
  for (size_t i = 0; i < bindings.size(); ++i) {
    const auto* pod = context_.editor.Find<api::Pod>(bindings[i].pod);
    if (outcomes[i] || (pod != nullptr && !pod->spec.node_name.empty())) keeping.insert(bindings[i].pod);
  }
  std::vector<Attempt> undoing;
  for (ClaimWork& work : job->claims) {
    std::erase_if(work.pods, [&keeping](const api::Ref& pod) { return keeping.contains(pod); });
    if (!work.pods.empty()) undoing.push_back(turns_.Take(work.use.claim.key(), Unreserve(work)));
  }
  const Result<> undone = co_await AllOrError(&context_.loop, std::move(undoing));
  if (!undone) LogError("could not undo a start: " + undone.error().message);

  for (size_t i = 0; i < bindings.size(); ++i) {
    if (outcomes[i]) continue;
    LogWarning(fmt::format("pod {} did not start: {}", bindings[i].pod.key(), outcomes[i].error().message));
    on_failed_(bindings[i], outcomes[i].error().message);
  }
}

Attempt Binder::Unreserve(ClaimWork work) {
  const auto unreserve = [&work](const api::ResourceClaim* claim) { return UnreserveClaim(claim, work); };
  Result<> result;
  if (work.use.create) result = co_await Disown(work.pods.front(), work.use.claim.name);
  if (result) result = co_await context_.editor.Edit<api::ResourceClaim>(work.use.claim, unreserve);
  if (!result) co_return Blame("claim", work.use.claim, result.error());
  co_return result;
}

// The engine asks again while the claim stays in the way.
Task<> Binder::Free(core::ClaimRelease release) {
  const Result<> freed = co_await turns_.Take(release.claim.key(), TryToFree(release));
  if (!freed) LogWarning(fmt::format("could not release claim {}: {}", release.claim.key(), freed.error().message));
}

Attempt Binder::TryToFree(core::ClaimRelease release) {
  const auto* found = context_.editor.Find<api::ResourceClaim>(release.claim);
  if (found == nullptr || found->meta.resource_version != release.resource_version) co_return Result<>();
  api::Ref owner;
  if (const std::optional<api::Owner>& controller = found->meta.controller) {
    owner = {.ns = release.claim.ns, .name = controller->name, .uid = controller->uid};
  }
  if (release.remove && !owner.name.empty()) {
    const Result<> disowned = co_await Disown(owner, release.claim.name);
    if (!disowned) co_return disowned;
  }
  const auto free = [&release](const api::ResourceClaim* claim) -> Step {
    if (claim == nullptr || !claim->allocation) return TidyClaim(claim, release.remove);
    if (claim->meta.resource_version != release.resource_version) return std::nullopt;
    return Deallocate(*claim);
  };
  co_return co_await context_.editor.Edit<api::ResourceClaim>(release.claim, free);
}

// Comes before the claim is deleted, so that a crash never leaves a pod naming a claim that is gone.
Attempt Binder::Disown(const api::Ref& pod, std::string claim) {
  return context_.editor.Edit<api::Pod>(
      pod, [name = std::move(claim)](const api::Pod* seen) { return ForgetExtendedClaim(seen, name); });
}

}  // namespace berth::scheduler
