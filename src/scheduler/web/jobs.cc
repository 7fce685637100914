#include "scheduler/web/jobs.h"

#include <algorithm>
#include <cctype>
#include <map>

namespace berth::web {
namespace {

bool IsFinished(const core::JobView::Member& pod) { return pod.state == "Succeeded" || pod.state == "Failed"; }

// A wait with no place in line goes last.
bool IsAhead(const core::WaitView& a, const core::WaitView& b) { return a.place - 1 < b.place - 1; }

}  // namespace

std::string_view Job::state() const {
  if (waits()) return "Waiting";
  for (const std::string_view state : {"Running", "Starting", "Terminating"}) {
    if (std::ranges::count(view->pods, state, &core::JobView::Member::state) > 0) return state;
  }
  return view->pods.empty() ? "No pods" : "Finished";
}

int64_t GpusOf(const core::Tenant& tenant) {
  int64_t sum = 0;
  for (const int64_t portion : tenant.portions) sum += portion;
  // A claim may have other devices too.
  return tenant.portions.empty() ? tenant.accelerators : std::min(sum, tenant.accelerators);
}

JobIndex::JobIndex(const Snapshot& snapshot) {
  std::map<workload::GangKey, const core::WaitView*> waits;
  for (const core::WaitView& wait : snapshot.overview.waits) waits.emplace(wait.gang, &wait);
  for (const core::NodeView& node : snapshot.overview.nodes) {
    for (const core::Tenant& tenant : node.tenants) holdings_.emplace(tenant.pod.key(), &tenant);
  }
  jobs_.reserve(snapshot.jobs.size());
  for (const core::JobView& view : snapshot.jobs) {
    Job job{.view = &view};
    for (const workload::GangKey& gang : view.gangs) {
      const auto wait = waits.find(gang);
      if (wait != waits.end() && (job.wait == nullptr || IsAhead(*wait->second, *job.wait))) job.wait = wait->second;
    }
    for (const core::JobView::Member& pod : view.pods) {
      std::string key = api::KeyOf(view.ns, pod.name);
      if (const core::Tenant* holding = HoldingOf(key)) job.gpus += GpusOf(*holding);
      if (pod.state == "Waiting") ++job.waiting_pods;
      if (!pod.node.empty() && !IsFinished(pod)) ++job.placed_pods;
      by_pod_.emplace(std::move(key), jobs_.size());
    }
    jobs_.push_back(job);
  }
}

const Job* JobIndex::Named(std::string_view key) const {
  const auto found = std::ranges::find_if(jobs_, [&](const Job& job) { return !job.view->lone() && job.key() == key; });
  return found != jobs_.end() ? &*found : nullptr;
}

const Job* JobIndex::OfPod(std::string_view key) const {
  const size_t* index = Find(by_pod_, key);
  return index != nullptr ? &jobs_[*index] : nullptr;
}

const core::Tenant* JobIndex::HoldingOf(std::string_view pod) const {
  const core::Tenant* const* found = Find(holdings_, pod);
  return found != nullptr ? *found : nullptr;
}

Search::Search(const core::Overview& overview, std::string_view text, std::string_view queue) : text_(text) {
  if (queue.empty()) return;
  queues_.emplace(std::string(queue), true);
  for (const core::QueueView& each : overview.queues) queues_.emplace(each.name, Covers(each.parent));
}

bool Search::Covers(std::string_view queue) const {
  const bool* covered = Find(queues_, queue);
  return queues_.empty() || (covered != nullptr && *covered);
}

bool Search::Matches(std::string_view name) const {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  return text_.empty() || !std::ranges::search(name, text_, same).empty();
}

bool Search::Finds(const Job& job) const {
  const core::JobView& view = *job.view;
  if (!Covers(view.queue)) return false;
  const auto in_namespace = [&](const std::string& name) { return Matches(api::KeyOf(view.ns, name)); };
  const auto in_pod = [&](const core::JobView::Member& pod) {
    return in_namespace(pod.name) || in_namespace(pod.owner) || Matches(pod.node);
  };
  return in_namespace(view.name) || Matches(view.queue) || Matches(view.user) ||
         (job.wait != nullptr && Matches(job.wait->reason)) || std::ranges::any_of(view.pods, in_pod) ||
         std::ranges::any_of(view.gangs, in_namespace, &workload::GangKey::name);
}

}  // namespace berth::web
