#include "controllers/cleanup/ray_cleaner.h"

#include <fmt/format.h>

#include "base/log.h"
#include "controllers/cleanup/ray_dashboard.h"
#include "k8s/runtime/collections.h"
#include "model/workload/annotations.h"
#include "model/workload/membership.h"

namespace berth::cleanup {
namespace {

std::optional<Duration> Sooner(std::optional<Duration> a, std::optional<Duration> b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

bool Borrows(const RayJob& job) { return !job.over && !job.borrowed_cluster.empty(); }

}  // namespace

RayCleaner::RayCleaner(const Surroundings& around)
    : around_(around),
      cluster_feed_(
          &around.services.watches.Subscribe(live::RayClusters(), {.put = [this](api::Json json) { PutCluster(json); },
                                                                   .erase =
                                                                       [this](const api::Ref& ref) {
                                                                         EraseCluster(ref.key());
                                                                         failures_.erase(ref.key());
                                                                         around_.reaper.Forget(ref.uid);
                                                                       },
                                                                   .listed = [this] { passes_.Resume(); },
                                                                   .without = kWithoutCleanup})),
      job_feed_(&around.services.watches.Subscribe(live::RayJobs(),
                                                   {.put = [this](api::Json json) { PutJob(json); },
                                                    .erase = [this](const api::Ref& ref) { EraseJob(ref.key()); },
                                                    .listed = [this] { passes_.Resume(); },
                                                    .without = kWithoutCleanup})),
      passes_(around.services.loop,
              {.subject = "RayCluster",
               .ready = [this] { return cluster_feed_->synced() && job_feed_->synced() && around_.scopes.synced(); },
               .pass = [this](std::string key) { return Pass(std::move(key)); },
               // Each may wait for a dashboard that never answers.
               .most_at_once = 32}) {}

void RayCleaner::TouchAll() {
  for (const auto& [key, cluster] : clusters_) passes_.Touch(key);
}

void RayCleaner::PutCluster(api::Json json) {
  // If it cannot be read, nothing may rest on what was known of it.
  const std::string key = api::KeyOf(json["metadata"]["namespace"].View(), json["metadata"]["name"].View());
  EraseCluster(key);
  const api::Meta& meta = clusters_.emplace(key, ReadRayCluster(json)).first->second.meta;
  if (meta.controller) owned_.emplace(meta.controller->uid, key);
  passes_.Touch(key);
}

void RayCleaner::EraseCluster(const std::string& key) {
  const auto entry = clusters_.extract(key);
  if (entry && entry.mapped().meta.controller) owned_.erase({entry.mapped().meta.controller->uid, key});
}

void RayCleaner::PutJob(api::Json json) {
  const std::string key = api::KeyOf(json["metadata"]["namespace"].View(), json["metadata"]["name"].View());
  EraseJob(key);
  const RayJob& job = jobs_.emplace(key, ReadRayJob(json)).first->second;
  if (Borrows(job)) ++borrowers_[api::KeyOf(job.meta.ns, job.borrowed_cluster)];
  TouchClustersOf(job);
}

void RayCleaner::EraseJob(const std::string& key) {
  const auto entry = jobs_.extract(key);
  if (!entry) return;
  const RayJob& job = entry.mapped();
  const std::string borrowed = api::KeyOf(job.meta.ns, job.borrowed_cluster);
  if (Borrows(job) && --borrowers_[borrowed] == 0) borrowers_.erase(borrowed);
  TouchClustersOf(job);
}

void RayCleaner::TouchClustersOf(const RayJob& job) {
  if (!job.borrowed_cluster.empty()) passes_.Touch(api::KeyOf(job.meta.ns, job.borrowed_cluster));
  for (auto each = owned_.lower_bound({job.meta.uid, ""}); each != owned_.end() && each->first == job.meta.uid;
       ++each) {
    passes_.Touch(each->second);
  }
}

const RayJob* RayCleaner::CreatorOf(const RayCluster& cluster) const {
  const std::optional<api::Owner>& owner = cluster.meta.controller;
  const RayJob* job = owner ? Find(jobs_, api::KeyOf(cluster.meta.ns, owner->name)) : nullptr;
  return job != nullptr && job->meta.uid == owner->uid && job->borrowed_cluster.empty() ? job : nullptr;
}

bool RayCleaner::IsBorrowed(const RayCluster& cluster) const { return borrowers_.contains(cluster.meta.key()); }

Case RayCleaner::CaseOf(const RayCluster& cluster, Cause cause) const {
  const api::Meta& meta = cluster.meta;
  Case each{.subject = {.api_version = "ray.io/v1", .kind = "RayCluster", .ref = meta.ref()},
            .cause = cause,
            .scopes = {ScopeOf("RayCluster", meta)},
            .has_clock = meta.annotations.contains(WordsOf(cause).clock_key),
            .gpus = [this, uid = meta.uid] { return around_.holders.GpusUnder(uid); }};
  std::string_view queue = workload::QueueNamedBy(meta);
  std::string_view group_of = meta.name;
  if (const RayJob* job = CreatorOf(cluster)) {
    each.bystander = {.api_version = "ray.io/v1", .kind = "RayJob", .ref = job->meta.ref()};
    each.scopes.push_back(ScopeOf("RayJob", job->meta));
    if (queue.empty()) queue = workload::QueueNamedBy(job->meta);
    group_of = job->meta.name;
  }
  // KubeRay makes this group if its batch scheduler is Volcano.
  if (queue.empty()) queue = around_.scopes.QueueOfGroup(meta.ns, fmt::format("ray-{}-pg", group_of));
  around_.scopes.AddAround(each.scopes, meta.ns, queue, around_.AnswersTo(cluster.scheduler_name));
  return each;
}

Reading RayCleaner::ReadFinish(const RayCluster& cluster) const {
  const RayJob* job = CreatorOf(cluster);
  if (job == nullptr || !job->over) return {.state = Reading::State::kActive, .detail = "its job is not over"};
  if (IsBorrowed(cluster)) return {.state = Reading::State::kActive, .detail = "another RayJob runs on it"};
  return {.state = Reading::State::kIdle, .last_active = job->ended, .idle_since = job->ended};
}

// An owner that is still at work would only make the cluster again.
bool RayCleaner::MayIdle(const RayCluster& cluster) const {
  if (cluster.suspended || IsBorrowed(cluster)) return false;
  if (!cluster.meta.controller) return workload::Setting(cluster.meta, "ray.io/originated-from-crd").empty();
  const RayJob* job = CreatorOf(cluster);
  return job != nullptr && job->over;
}

live::Task<live::Revisit> RayCleaner::Pass(std::string key) {
  std::optional<Duration> revisit;
  for (int turn = 0; turn < 2; ++turn) {
    const Cause cause = turn == 0 ? Cause::kFinished : Cause::kIdle;
    const RayCluster* cluster = Find(clusters_, key);
    if (cluster == nullptr || cluster->meta.deleted) co_return std::nullopt;
    Case each = CaseOf(*cluster, cause);
    const bool wanted = around_.reaper.Wanted(each);
    if (wanted && cause == Cause::kFinished) each.reading = ReadFinish(*cluster);
    if (wanted && cause == Cause::kIdle && MayIdle(*cluster)) {
      Reading reading = co_await AskDashboard(around_.services, *cluster);
      cluster = Find(clusters_, key);
      if (cluster == nullptr || cluster->meta.uid != each.subject.ref.uid) co_return std::nullopt;
      // The rules may have changed while the dashboard answered.
      each = CaseOf(*cluster, cause);
      if (MayIdle(*cluster)) each.reading = reading;
      const std::string failure = reading.state == Reading::State::kUnknown ? reading.detail : "";
      if (std::exchange(failures_[key], failure) != failure && !failure.empty()) {
        LogWarning(fmt::format("RayCluster {} is not known to be idle: {}", key, failure));
      }
      revisit = Sooner(revisit, around_.settings.poll_every);
    }
    const live::Revisit next = co_await around_.reaper.Tend(std::move(each));
    if (!next) co_return next;
    revisit = Sooner(revisit, *next);
  }
  co_return revisit;
}

}  // namespace berth::cleanup
