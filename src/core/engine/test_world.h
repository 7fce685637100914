#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/engine.h"
#include "core/engine/test_objects.h"
#include "model/workload/requests.h"
#include "model/workload/sharing.h"
#include "model/workload/standing.h"

namespace berth::core::testing {

inline uint32_t FromEnvironment(const char* name, uint32_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : fallback;
}

// A cluster in miniature around an engine: it stores objects and carries out effects, as an API server, its
// controllers and the kubelets would. Every pod and claim is in the namespace "default" unless it says otherwise.
class World {
 public:
  void Restart() {
    crashed = false;
    engine_ = std::make_unique<Engine>(policy);
    for (const auto& [key, object] : others_) engine_->Put(object);
    for (const auto& [name, group] : groups) engine_->Put(group);
    for (const auto& [name, pod] : pods) engine_->Put(pod);
    for (const auto& [name, claim] : claims) engine_->Put(claim);
  }

  void Put(api::Object object) {
    api::Meta& meta = api::MetaOf(object);
    if (meta.created == Instant()) meta.created = now;
    if (meta.uid.empty()) meta.uid = "uid-" + meta.name;
    if (const auto* pod = std::get_if<api::Pod>(&object)) {
      pods[meta.name] = *pod;
    } else if (const auto* claim = std::get_if<api::ResourceClaim>(&object)) {
      claims[meta.name] = *claim;
    } else if (const auto* group = std::get_if<api::PodGroup>(&object)) {
      groups[meta.name] = *group;
    } else {
      others_.insert_or_assign({object.index(), meta.key()}, object);
    }
    engine_->Put(std::move(object));
  }

  void Erase(const api::Object& object) {
    const api::Meta meta = api::MetaOf(object);
    engine_->Erase(object);
    others_.erase({object.index(), meta.key()});
    if (std::holds_alternative<api::PodGroup>(object)) groups.erase(meta.name);
    if (std::holds_alternative<api::ResourceClaim>(object)) claims.erase(meta.name);
    if (!std::holds_alternative<api::Pod>(object)) return;
    pods.erase(meta.name);
    Unreserve(meta.uid);
  }

  void Finish(const std::string& name, api::Pod::Phase phase = api::Pod::Phase::kSucceeded) {
    api::Pod pod = pods.at(name);
    pod.phase = phase;
    Put(pod);
    // As in Kubernetes 1.34, whose controller looks only at pods that name a claim in their spec.
    if (!pod.spec.claims.empty()) Unreserve(pod.meta.uid);
  }

  // Deletes the pod and makes it again, as its controller would.
  void Recreate(const std::string& name) {
    api::Pod pod = pods.at(name);
    Erase(pod);
    pod.meta.uid += "+";
    pod.meta.deleted.reset();
    pod.meta.created = {};
    std::erase_if(pod.meta.annotations, [](const auto& entry) { return entry.first.starts_with("berth.dev/room"); });
    pod.spec.node_name.clear();
    pod.phase = api::Pod::Phase::kPending;
    pod.started.reset();
    pod.extended_claim.clear();
    pod.failure_reason.clear();
    pod.meta.annotations.erase(std::string(workload::kStartedUnder));
    for (const std::string_view key :
         {workload::kEvictAt, workload::kEvictions, workload::kBackfilledUntil, workload::kCheckpointedAt}) {
      pod.meta.annotations.erase(std::string(key));
    }
    Put(pod);
  }

  // Terminating pods go, and are made again. False if there were none.
  bool Reap() {
    std::vector<std::string> names;
    for (const auto& [name, pod] : pods) {
      if (pod.meta.deleted) names.push_back(name);
    }
    for (const std::string& name : names) Recreate(name);
    return !names.empty();
  }

  // One round a second later, with its effects carried out.
  Effects Decide() {
    now += std::chrono::seconds(1);
    engine_->SetPolicy(policy);
    Effects effects = engine_->Decide(now, steps);
    for (int slices = 0; effects.unfinished && slices < 1000; ++slices) {
      Effects more = engine_->Decide(now, steps);
      const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
      append(effects.starts, more.starts);
      append(effects.evictions, more.evictions);
      append(effects.releases, more.releases);
      append(effects.annotations, more.annotations);
      append(effects.collisions, more.collisions);
      append(effects.notices, more.notices);
      effects.wake = more.wake;
      effects.unfinished = more.unfinished;
    }
    for (const Annotation& mark : effects.annotations) Annotate(mark);
    for (const EvictionPlan& plan : effects.evictions) Evict(plan);
    for (const ClaimRelease& release : effects.releases) Release(release);
    for (const Start& start : effects.starts) {
      if (lagging) {
        backlog_.push_back(start);
        continue;
      }
      for (const Binding& binding : start.bindings) Bind(binding);
    }
    return effects;
  }

  // Carries out the Starts that were decided while `lagging`, but for those that the engine now objects to.
  std::vector<std::string> CatchUp() {
    std::vector<std::string> objections;
    for (const Start& start : std::exchange(backlog_, {})) {
      std::optional<std::string> objection;
      for (const Binding& binding : start.bindings) objection = objection ? objection : engine_->ObjectionTo(binding);
      for (const Binding& binding : start.bindings) {
        objection ? engine_->BindingFailed(binding, *objection, now) : Bind(binding);
      }
      if (objection) objections.push_back(*objection);
    }
    return objections;
  }

  // After a Decide with no effects.
  Report TakeReport() {
    Report report = engine_->TakeReport();
    for (const GroupReport& each : report.groups) {
      if (api::PodGroup* group = Find(groups, each.group.ref.name)) group->status = each.status;
    }
    for (const ReservationReport& each : report.reservations) {
      for (auto& [key, object] : others_) {
        auto* reservation = std::get_if<api::Reservation>(&object);
        if (reservation != nullptr && key.second == each.reservation.name) reservation->status = each.status;
      }
    }
    for (const PodWait& wait : report.waits) waits[wait.pod.name] = wait;
    return report;
  }

  [[nodiscard]] static bool Occupies(const api::Pod& pod) { return !pod.spec.node_name.empty() && !pod.finished(); }
  [[nodiscard]] static bool Runs(const api::Pod& pod) { return Occupies(pod) && !pod.meta.deleted; }

  template <typename T>
  [[nodiscard]] std::vector<T> All() const {
    std::vector<T> objects;
    for (const auto& [key, object] : others_) {
      if (const T* each = std::get_if<T>(&object)) objects.push_back(*each);
    }
    return objects;
  }

  // What the engine's own audit finds, and any node or exclusive device that is overbooked.
  [[nodiscard]] std::vector<std::string> Faults() const {
    std::vector<std::string> faults = engine_->Audit();
    for (const api::Node& node : All<api::Node>()) {
      if (shrunk.contains(node.meta.name)) continue;
      api::ResourceList free = node.allocatable;
      for (const auto& [name, pod] : pods) {
        if (!Occupies(pod) || pod.spec.node_name != node.meta.name) continue;
        for (const auto& [resource, value] : workload::EffectiveRequests(pod.spec)) {
          if (!free.contains(resource)) continue;
          free[resource] -= value;
          if (free[resource] < Quantity()) faults.push_back(node.meta.name + " lacks " + resource);
        }
      }
    }
    std::set<std::string> taken;
    for (const auto& [name, claim] : claims) {
      if (given.contains(name)) continue;
      for (const api::DeviceResult& result : claim.allocation.value_or(api::Allocation()).results) {
        const std::string device = result.pool + "/" + result.device;
        if (result.share_id.empty() && !result.admin_access && !taken.insert(device).second) {
          faults.push_back(device + " is held twice");
        }
      }
    }
    return faults;
  }

  Engine& engine() { return *engine_; }

  Policy policy;
  // For each call to Decide, of which a round then takes several.
  std::optional<int64_t> steps;
  Instant now{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};
  StringMap<api::Pod> pods;
  StringMap<api::ResourceClaim> claims;
  StringMap<api::PodGroup> groups;
  // The last that was reported of each pod.
  StringMap<PodWait> waits;
  // Pods whose next binding or eviction the API server refuses, and pods at whose binding the scheduler dies.
  std::set<std::string> refuse;
  std::set<std::string> never_bound;
  std::set<std::string> crash_before_binding;
  bool crashed = false;
  // Starts wait for CatchUp.
  bool lagging = false;
  // Claims whose present allocations the engine did not make, and is not to blame for.
  std::set<std::string> given;
  // Nodes that offer less than their pods were given.
  std::set<std::string> shrunk;

 private:
  void Unreserve(const std::string& uid) {
    for (auto& [name, claim] : claims) {
      if (std::erase_if(claim.reserved_for, [&](const api::Consumer& user) { return user.uid == uid; }) == 0) continue;
      if (claim.reserved_for.empty()) {
        claim.allocation.reset();
        claim.meta.finalizers.clear();
      }
      engine_->Put(claim);
    }
  }

  void Annotate(const Annotation& mark) {
    const auto annotate = [&](auto object) {
      mark.value.empty() ? void(object.meta.annotations.erase(mark.key))
                         : void(object.meta.annotations[mark.key] = mark.value);
      Put(object);
    };
    if (mark.on.kind == Anchor::Kind::kPod && !pods.contains(mark.on.ref.name)) return;
    mark.on.kind == Anchor::Kind::kPod ? annotate(pods.at(mark.on.ref.name)) : annotate(groups.at(mark.on.ref.name));
  }

  void Evict(const EvictionPlan& plan) {
    if (plan.report_only) return;
    if (plan.annotation) Annotate(*plan.annotation);
    bool stopped = false;
    for (const Eviction& eviction : plan.evictions) {
      const bool refused = !stopped && !eviction.forced && refuse.erase(eviction.pod.name) > 0;
      stopped = stopped || refused;
      if (stopped) {
        engine_->EvictionFailed(eviction.pod, refused, now);
        continue;
      }
      api::Pod pod = pods.at(eviction.pod.name);
      pod.meta.deleted = now + eviction.grace.value_or(pod.spec.grace_period);
      Put(pod);
    }
  }

  void Release(const ClaimRelease& release) {
    api::ResourceClaim claim = claims.at(release.claim.name);
    if (release.remove) return Erase(claim);
    claim.allocation.reset();
    claim.reserved_for.clear();
    Put(claim);
  }

  void Bind(const Binding& binding) {
    if (never_bound.contains(binding.pod.name) || refuse.erase(binding.pod.name) > 0)
      return engine_->BindingFailed(binding, "the API server said no", now);
    api::Pod pod = pods.at(binding.pod.name);
    for (const ClaimUse& use : binding.claims) {
      api::ResourceClaim claim =
          use.create ? api::ResourceClaim{.meta = MetaNamed(use.claim.name, use.claim.ns), .spec = use.create->spec}
                     : claims.at(use.claim.name);
      if (use.create) pod.extended_claim = use.claim.name;
      if (use.fresh) {
        claim.allocation = *use.allocation;
        given.erase(claim.meta.name);
      }
      claim.meta.finalizers = {std::string(api::kClaimFinalizer)};
      const api::Consumer user{.resource = "pods", .name = pod.meta.name, .uid = pod.meta.uid};
      if (std::ranges::count(claim.reserved_for, user) == 0) claim.reserved_for.push_back(user);
      Put(claim);
    }
    if (crash_before_binding.erase(pod.meta.name) > 0) {
      crashed = true;
      return;
    }
    pod.spec.node_name = binding.node;
    pod.meta.annotations[std::string(workload::kStartedUnder)] = workload::kRulesVersion;
    pod.phase = api::Pod::Phase::kRunning;
    pod.started = now;
    waits.erase(pod.meta.name);
    Put(pod);
  }

  std::unique_ptr<Engine> engine_ = std::make_unique<Engine>();
  std::map<std::pair<size_t, std::string>, api::Object> others_;
  std::vector<Start> backlog_;
};

}  // namespace berth::core::testing
