#include "cli/cluster_input.h"

#include <iterator>

#include "cmdline/report.h"
#include "inspect/capture.h"
#include "jobs/offline.h"

namespace berth::cli {
namespace {

// As kubectl apply would leave them: a changed object keeps its identity and its age.
void InheritIdentities(std::vector<api::Object>& applied, const std::vector<api::Object>& stored) {
  std::map<std::pair<size_t, std::string>, api::Meta*> metas;
  for (api::Object& object : applied) metas[{object.index(), api::MetaOf(object).key()}] = &api::MetaOf(object);
  for (const api::Object& object : stored) {
    const api::Meta& old = api::MetaOf(object);
    api::Meta** meta = Find(metas, std::pair(object.index(), old.key()));
    if (meta == nullptr || !(*meta)->uid.empty()) continue;
    (*meta)->uid = old.uid;
    (*meta)->created = old.created;
  }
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
  if (live) {
    Result<kube::Client> client = kube::Client::Connect(*cluster);
    Result<api::Manifests> stored = client ? inspect::Capture(*client) : std::unexpected(client.error());
    if (!stored) return std::unexpected(stored.error());
    InheritIdentities(manifests->objects, stored->objects);
    manifests->objects.insert(manifests->objects.begin(), std::make_move_iterator(stored->objects.begin()),
                              std::make_move_iterator(stored->objects.end()));
    manifests->warnings.insert(manifests->warnings.end(), stored->warnings.begin(), stored->warnings.end());
  }
  for (const std::string& warning : manifests->warnings) cmdline::ReportWarning(warning);
  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  return inspect::TakeSnapshot(*std::move(manifests), config, now, cmdline::ReportWarning);
}

}  // namespace berth::cli
