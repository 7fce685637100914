#include "core/engine/cache/shapes.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/engine/cache/cache.h"
#include "model/workload/gates.h"
#include "model/workload/requests.h"

namespace berth::core {
namespace {

int64_t CountAccelerators(const Shape::Key& shape, const Pod& pod, const ResourceNames& names) {
  Quantity count;
  for (const auto& [key, value] : shape.requests) {
    if (names.IsAccelerator(key) || std::ranges::count(shape.served, key) > 0) count += value;
  }
  for (const Claim* claim : pod.claims) {
    if (claim->demand && claim != pod.extended) count += Quantity::Units(devices::NominalDevices(*claim->demand));
  }
  // No real pod comes near the bound, which keeps sums in range.
  return std::min(count, Quantity::Units(1'000'000)).MilliValue();
}

const std::string* ClassServing(Cache& cache, ResourceId key) {
  return key > workload::kPods ? cache.ledger().inventory().ClassServing(cache.ledger().names().Name(key)) : nullptr;
}

std::optional<std::string> ClaimProblem(Cache& cache, const Pod& pod) {
  const api::Meta& meta = pod.object.meta;
  for (const api::PodClaim& entry : pod.object.spec.claims) {
    if (entry.skipped) continue;
    if (entry.claim_name.empty()) {
      return fmt::format("no claim has been made for \"{}\" yet; check that ResourceClaimTemplate \"{}\" exists",
                         entry.name, entry.template_name);
    }
    const Claim& claim = *cache.claims().Find(api::KeyOf(meta.ns, entry.claim_name));
    const auto problem = [&](std::string_view text) {
      return fmt::format("ResourceClaim \"{}\"{}", entry.claim_name, text);
    };
    if (!claim.object) return problem(" does not exist");
    if (claim.object->meta.deleted) return problem(" is being deleted");
    const std::optional<api::Owner>& owner = claim.object->meta.controller;
    const bool of_its_group = owner && pod.gang->object && owner->uid == pod.gang->object->meta.uid;
    if (!entry.template_name.empty() && (!owner || owner->uid != meta.uid) && !of_its_group) {
      return problem(" was not made for this pod");
    }
    if (const std::string* cause = cache.claims().WhyYielding(claim)) return *cause;
    if (claim.object->allocation) continue;
    if (const std::optional<std::string> cause = cache.ledger().inventory().Problem(*claim.demand)) {
      return problem(": " + *cause);
    }
  }
  if (pod.extended != nullptr && (pod.extended->object || pod.extended->allocation)) {
    return fmt::format("ResourceClaim {}, left by an earlier attempt, is being removed", pod.extended->key);
  }
  return std::nullopt;
}

}  // namespace

Amounts ServedCharges(Cache& cache, const Amounts& requests) {
  Amounts charges;
  for (const auto& [key, value] : requests) {
    if (const std::string* device_class = ClassServing(cache, key)) {
      workload::AddTo(charges,
                      {{.key = cache.ledger().names().Intern("deviceclass/" + *device_class), .value = value}});
    }
  }
  return charges;
}

Amounts LeastGpus(Cache& cache, const Pod& pod, const Amounts& requests) {
  if (cache.ledger().gpu_keys().empty() || pod.gang == nullptr) return {};
  FeasibleNodes::Key where{
      .rules = pod.object.spec.node_rules, .node_groups = NodeGroupsOf(*pod.gang->queue), .daemon = pod.traits.daemon};
  for (const Claim* claim : pod.claims) {
    if (claim->demand && claim != pod.extended) where.demands.push_back(claim->demand);
  }
  return cache.gpu_estimator().Least(cache.ledger(), std::move(where), requests);
}

bool HasOutdatedGpus(Cache& cache, const Pod& pod) {
  if (!pod.pending() || !pod.shape) return false;
  Amounts known = pod.shape->key.nominal;
  std::erase_if(known, [&](const Amount& each) { return !cache.ledger().names().IsGpu(each.key); });
  return known != LeastGpus(cache, pod, pod.shape->key.requests);
}

Amounts MinResourcesOf(Cache& cache, const api::PodGroupSpec& spec) {
  Amounts least = cache.ledger().names().Intern(workload::MinimumResources(spec));
  // Nothing is known of its pods, so no taint and no premium model rules a node out.
  FeasibleNodes::Key anywhere{.daemon = true};
  anywhere.rules.tolerations = {{.op = "Exists"}};
  for (const Amount& gpus : cache.gpu_estimator().Least(cache.ledger(), std::move(anywhere), least)) {
    if (workload::FindAmount(least, gpus.key) == nullptr) workload::AddTo(least, {gpus});
  }
  return least;
}

Shape::Key ShapeOf(Cache& cache, Pod& pod) {
  ResourceNames& names = cache.ledger().names();
  devices::Inventory& inventory = cache.ledger().inventory();
  const api::Pod& object = pod.object;
  Shape::Key shape{.requests = names.Intern(workload::EffectiveRequests(object.spec)),
                   .pinned = pod.traits.pinned() || (pod.gang != nullptr && GangInfo::Of(*pod.gang).summary.shielded),
                   .never_preempts = object.spec.never_preempts || pod.evicts_from > cache.now(),
                   .has_cooldown = pod.traits.cooldown > Duration(),
                   .run_limit = pod.traits.run_limit,
                   .numa = NumaAskOf(object.spec, names),
                   .compute_domain = cache.catalog().ComputeDomainOf(pod)};
  if (const std::optional<Duration> most = pod.gang != nullptr ? MaxRunTime(*pod.gang->queue) : std::nullopt) {
    shape.run_limit = std::min(shape.run_limit.value_or(*most), *most);
  }
  shape.nominal = shape.requests;
  for (const Claim* claim : pod.claims) {
    if (claim->demand) workload::AddTo(shape.nominal, names.Intern(inventory.NominalCharges(*claim->demand)));
  }
  for (const auto& [key, value] : shape.requests) {
    if (ClassServing(cache, key) != nullptr) shape.served.push_back(key);
  }
  if (!shape.served.empty()) workload::AddTo(shape.nominal, ServedCharges(cache, shape.requests));
  workload::AddTo(shape.nominal, LeastGpus(cache, pod, shape.requests));
  const bool named = !object.extended_claim.empty() && !object.spec.node_name.empty();
  if (named || !shape.served.empty()) {
    pod.extended = &cache.claims().Link(pod, named ? object.extended_claim : workload::ExtendedClaimName(object));
  }
  shape.accelerators = CountAccelerators(shape, pod, names);
  return shape;
}

std::optional<Refusal> BlockerOf(Cache& cache, const Pod& pod) {
  using Kind = Refusal::Kind;
  const api::PodSpec& spec = pod.object.spec;
  if (workload::IsGated(pod.object)) {
    return Refusal{.kind = Kind::kGated,
                   .message = fmt::format("the pod has scheduling gates: {}", fmt::join(spec.gates, ", "))};
  }
  if (pod.traits.held || pod.membership.held) return OnHold();
  if (!spec.unsupported.empty()) {
    return Refusal{.kind = Kind::kUnsupported,
                   .message = fmt::format("berth does not understand {}", fmt::join(spec.unsupported, "; "))};
  }
  if (pod.rest_until > cache.now()) return Refusal{.kind = Kind::kBindingFailed, .message = pod.failure};
  const Queue& queue = *pod.gang->queue;
  if (const std::optional<Duration> most = MaxRunTime(queue); most && pod.traits.run_limit > most) {
    return Refusal{.kind = Kind::kQueue,
                   .message = fmt::format("the pod asks to run for {}, and queue \"{}\" allows {}",
                                          FormatDuration(pod.traits.run_limit.value_or(Duration())), queue.name,
                                          FormatDuration(*most))};
  }
  if (std::optional<std::string> problem = ClaimProblem(cache, pod)) {
    return Refusal{.kind = Kind::kClaim, .message = *std::move(problem)};
  }
  if (Result<> ready = cache.ledger().volumes().Ready(pod.object); !ready) {
    return Refusal{.kind = Kind::kVolume, .message = std::move(ready.error().message)};
  }
  return std::nullopt;
}

}  // namespace berth::core
