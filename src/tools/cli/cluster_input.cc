#include "tools/cli/cluster_input.h"

#include <iterator>
#include <set>

#include "model/jobs/offline.h"
#include "tools/cmdline/report.h"
#include "tools/why/capture.h"

namespace berth::cli {
namespace {

// As kubectl apply would leave them: a changed object keeps its identity and its age, and a Reservation its nodes.
void InheritIdentities(std::vector<api::Object>& applied, const std::vector<api::Object>& stored) {
  std::map<std::pair<size_t, std::string>, api::Object*> by_name;
  for (api::Object& object : applied) by_name[{object.index(), api::MetaOf(object).key()}] = &object;
  for (const api::Object& object : stored) {
    const api::Meta& old = api::MetaOf(object);
    api::Object** changed = Find(by_name, std::pair(object.index(), old.key()));
    if (changed == nullptr) continue;
    if (auto* booking = std::get_if<api::Reservation>(*changed))
      booking->status = std::get<api::Reservation>(object).status;
    api::Meta& meta = api::MetaOf(**changed);
    if (!meta.uid.empty()) continue;
    meta.uid = old.uid;
    meta.created = old.created;
  }
}

// A Volcano Job's PodGroup is named after the Job's uid, so that of a manifest would stand beside the stored one.
// The Job is taken to be deleted and submitted again.
void DropResubmittedJobs(std::vector<api::Object>& objects) {
  const auto job_of = [](const api::Meta& group) {
    const bool owned = group.controller && group.controller->kind == "Job";
    return owned ? api::KeyOf(group.ns, group.controller->name) : "";
  };
  std::set<std::string> submitted;
  inspect::ForEach<api::PodGroup>(objects, [&](const api::PodGroup& group) {
    if (!job_of(group.meta).empty() && group.meta.controller->uid.empty()) submitted.insert(job_of(group.meta));
  });
  std::set<std::string> gone;
  inspect::ForEach<api::PodGroup>(objects, [&](const api::PodGroup& group) {
    if (!submitted.contains(job_of(group.meta))) return;
    const api::Owner& job = *group.meta.controller;
    if (group.meta.name == job.name + "-" + job.uid) gone.insert(job.uid);
  });
  const auto is_orphan = [&](const api::Meta& meta) { return meta.controller && gone.contains(meta.controller->uid); };
  inspect::ForEach<api::Pod>(objects, [&](const api::Pod& pod) {
    if (is_orphan(pod.meta) && !pod.meta.uid.empty()) gone.insert(pod.meta.uid);
  });
  std::erase_if(objects, [&](const api::Object& object) { return is_orphan(api::MetaOf(object)); });
}

}  // namespace

void ClusterInput::AddTo(cmdline::Command command) {
  kube.AddTo(command);
  kube.AddNamespaceTo(command);
  command
      .Option("--config", config, "The scheduler's configuration file; by default, what the cluster's scheduler uses")
      .Takes("FILE");
}

Result<inspect::Snapshot> ClusterInput::Load(bool live) const {
  const Result<kube::Config> cluster = live ? kube.Load() : kube::Config{.ns = kube.ns.empty() ? "default" : kube.ns};
  if (!cluster) return std::unexpected(cluster.error());
  Result<api::Manifests> manifests = jobs::ReadManifests(files, cluster->ns);
  if (!manifests) return std::unexpected(manifests.error());
  if (!files.empty() && manifests->objects.empty() && manifests->batches.empty()) {
    manifests->warnings.emplace_back("the input has no object that bears on scheduling");
  }
  core::Past past;
  if (live) {
    Result<kube::Client> client = kube::Client::Connect(*cluster);
    Result<api::Manifests> stored = client ? inspect::Capture(*client) : std::unexpected(client.error());
    if (!stored) return std::unexpected(stored.error());
    past = inspect::CapturePast(*client, cmdline::ReportWarning);
    InheritIdentities(manifests->objects, stored->objects);
    manifests->objects.insert(manifests->objects.begin(), std::make_move_iterator(stored->objects.begin()),
                              std::make_move_iterator(stored->objects.end()));
    manifests->limit_ranges.insert(manifests->limit_ranges.begin(), stored->limit_ranges.begin(),
                                   stored->limit_ranges.end());
    manifests->warnings.insert(manifests->warnings.end(), stored->warnings.begin(), stored->warnings.end());
  }
  DropResubmittedJobs(manifests->objects);
  for (const std::string& warning : manifests->warnings) cmdline::ReportWarning(warning);
  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  Result<inspect::Snapshot> snapshot =
      inspect::TakeSnapshot(*std::move(manifests), config, now, cmdline::ReportWarning);
  if (snapshot) snapshot->past = std::move(past);
  return snapshot;
}

}  // namespace berth::cli
