#include "sim/users.h"

#include <algorithm>

#include "fake_server/api_server.h"
#include "sim/manifests.h"

namespace berth::sim {
namespace {

using enum Work::Kind;

// The object that the work is submitted as, if it has one beside its pods.
std::string KeyOf(const Work& work) {
  if (work.kind == kVolcanoJob) return "jobs/" + work.name;
  return (work.kind == kSuspendedJob ? "batchjobs/" : "podgroups/") + work.name;
}

}  // namespace

Users::Users(Scene& scene, const Plan& plan, Cluster& cluster)
    : scene_(scene), cluster_(cluster), lag_(plan.cluster_lag) {
  scene.store.Observe([this](const std::string& key, const Json& /*object*/, Change /*change*/) { Notice(key); });
  tenants_.reserve(plan.works.size());
  for (const Work& work : plan.works) {
    Tenant& tenant = tenants_.emplace_back(Tenant{.work = work});
    if (work.has_budget) scene.store.Create("poddisruptionbudgets/" + work.name, BudgetManifest(work));
    // Urgent work comes late, so that it has someone to evict.
    const Duration earliest = work.urgent ? plan.storm / 3 : Duration::zero();
    scene.Later(earliest + scene.chance.UpTo(plan.storm / 2), [this, &tenant] { Submit(tenant); });
  }
}

Users::Tenant* Users::TenantOf(std::string_view object_name) {
  const auto found =
      std::ranges::find_if(tenants_, [&](const Tenant& each) { return object_name.starts_with(each.work.name); });
  return found != tenants_.end() ? &*found : nullptr;
}

void Users::Notice(const std::string& key) {
  Tenant* tenant = TenantOf(fake::NameIn(key));
  if (tenant == nullptr) return;
  const Census::Pod* pod = key.starts_with("pods/") ? Find(scene_.census.pods, fake::NameIn(key)) : nullptr;
  if (pod != nullptr && pod->phase == "Succeeded" && !pod->deleted) tenant->spent.insert(key);
  if (std::exchange(tenant->due, true)) return;
  scene_.Later(scene_.chance.UpTo(lag_), [this, tenant] {
    tenant->due = false;
    Tend(*tenant);
  });
}

void Users::Submit(Tenant& tenant) {
  tenant.submitted = true;
  tenant.spent.clear();
  Tend(tenant);
}

void Users::Withdraw(Tenant& tenant) {
  fake::Store& store = scene_.store;
  const Work& work = tenant.work;
  tenant.submitted = false;
  for (const std::string& key : {KeyOf(work), fmt::format("resourceclaims/{}-shared", work.name)}) {
    if (store.Find(key) != nullptr) store.Delete(key);
  }
  for (const std::string& key : store.Keys("pods")) {
    if (TenantOf(fake::NameIn(key)) == &tenant && OwnerOf(store.Get(key)).empty()) store.Delete(key);
  }
}

void Users::WithdrawAll() {
  for (Tenant& tenant : tenants_) Withdraw(tenant);
}

void Users::Tend(Tenant& tenant) {
  if (!tenant.submitted) return;
  fake::Store& store = scene_.store;
  const Work& work = tenant.work;
  const std::string claim = fmt::format("resourceclaims/{}-shared", work.name);
  if (work.gpus == Work::Gpus::kSharedClaim && store.Find(claim) == nullptr) {
    store.Create(claim, ClaimManifest(work.gpu_count));
  }
  const std::string key = KeyOf(work);
  if (store.Find(key) == nullptr) {
    if (work.kind == kPodGroup) store.Create(key, PodGroupManifest(work));
    if (work.kind == kVolcanoJob) store.Create(key, VolcanoJobManifest(work));
    if (work.kind == kSuspendedJob) store.Create(key, SuspendedJobManifest(work));
  }
  if (work.kind == kVolcanoJob) return;
  if (work.kind != kSuspendedJob) return MakePods(tenant, nullptr);
  if (At(store.Get(key), "spec", "suspend").get<bool>()) return;
  MakePods(tenant, &store.Get(key));
  ReportProgress(tenant, key);
}

void Users::MakePods(Tenant& tenant, const Json* job) {
  fake::Store& store = scene_.store;
  const Work& work = tenant.work;
  for (int i = 0; i < work.size; ++i) {
    const std::string key = fmt::format("pods/{}-{}", work.name, i);
    if (const Census::Pod* pod = Find(scene_.census.pods, fake::NameIn(key))) {
      if (pod->phase == "Failed" && !pod->deleted && !tenant.spent.contains(key)) store.Delete(key);
      continue;
    }
    if (tenant.spent.contains(key)) continue;
    if (!work.replaces_pods && job == nullptr) tenant.spent.insert(key);
    Json pod = job != nullptr ? At(*job, "spec", "template") : PodManifest(work);
    if (job != nullptr) SetOwner(pod, "batch/v1", "Job", *job);
    fake::CreatePod(store, key, std::move(pod));
  }
}

void Users::ReportProgress(const Tenant& tenant, const std::string& job) {
  const auto succeeded = static_cast<int>(tenant.spent.size());
  if (succeeded == IntIn(At(scene_.store.Get(job), "status", "succeeded"))) return;
  scene_.store.Patch(job, fmt::format(R"({{"status":{{"succeeded":{},"conditions":[{}]}}}})", succeeded,
                                      succeeded == tenant.work.size ? R"({"type":"Complete","status":"True"})" : ""));
}

void Users::Upset() {
  const std::vector<std::string> keys =
      scene_.store.Keys(scene_.chance.OneOf({"pods", "pods", "pods", "pods", "resourceclaims", "podgroups"}));
  if (keys.empty() || scene_.chance.OneIn(3)) return UpsetWork(scene_.chance.AnyOf(tenants_));
  const std::string& key = scene_.chance.AnyOf(keys);
  if (key.starts_with("pods/")) return UpsetPod(key);
  scene_.NoteFault("a claim or a PodGroup is deleted", key);
  scene_.store.Delete(key);
}

void Users::UpsetPod(const std::string& key) {
  const Census::Pod& pod = scene_.census.pods.at(std::string(fake::NameIn(key)));
  if (pod.phase == "Running" && !pod.deleted && !scene_.census.nodes.at(pod.node).silent && scene_.chance.OneIn(2)) {
    const bool fails = scene_.chance.OneIn(2);
    scene_.NoteFault(fails ? "a pod fails" : "a pod succeeds", key);
    return cluster_.EndPod(key, fails ? 1 : 0);
  }
  scene_.NoteFault("a pod is deleted", key);
  scene_.store.Delete(key, scene_.chance.OneIn(3) ? std::optional(0) : std::nullopt);
}

void Users::UpsetWork(Tenant& tenant) {
  if (!tenant.submitted) return;
  Work& work = tenant.work;
  if (work.kind == kVolcanoJob && scene_.store.Find(KeyOf(work)) != nullptr && !scene_.chance.OneIn(3)) {
    return UpsetJob(tenant);
  }
  const bool returns = !scene_.chance.OneIn(3);
  scene_.NoteFault(returns ? "work is submitted again under its name" : "work is withdrawn", work.name);
  Withdraw(tenant);
  if (!returns) return;
  work.cpus = scene_.chance.Between(1, 2);
  work.gpu_count = scene_.chance.Between(1, 2);
  Submit(tenant);
}

void Users::UpsetJob(Tenant& tenant) {
  const Work& work = tenant.work;
  if (scene_.chance.OneIn(3)) {
    scene_.NoteFault("a Job is scaled", work.name);
    return scene_.store.Edit(KeyOf(work), [&](Json& job) {
      job["spec"]["tasks"].front()["replicas"] = scene_.chance.Between(work.minimum, work.size + 1);
      job["metadata"]["generation"] = IntIn(At(job, "metadata", "generation")) + 1;
    });
  }
  const bool aborted = TextIn(At(scene_.store.Get(KeyOf(work)), "status", "state", "phase")).starts_with("Abort");
  const char* action =
      aborted ? "ResumeJob" : scene_.chance.OneOf({"RestartJob", "AbortJob", "AbortJob", "TerminateJob"});
  scene_.NoteFault("a Job is sent a Command", work.name);
  scene_.store.Create(fmt::format("commands/c{}", ++commands_), CommandManifest(work, action));
}

void Users::Interfere(const std::string& key) {
  Tenant* tenant = TenantOf(fake::NameIn(key));
  if (tenant == nullptr || scene_.store.Find(key) == nullptr) return;
  scene_.NoteFault("an object is replaced under a write", key);
  if (key.starts_with("batchjobs/")) tenant->spent.clear();
  scene_.store.Delete(key, 0);
  Tend(*tenant);
}

void Users::AskForEverything() {
  const Work::Gpus gpus = scene_.chance.OneOf({Work::Gpus::kPlugin, Work::Gpus::kExtended, Work::Gpus::kExtended});
  for (const auto& [name, node] : scene_.census.nodes) {
    const int count = node.offers[gpus == Work::Gpus::kPlugin ? kGpus : kDevices];
    const Work work{.name = "all-" + name,
                    .queue = "default",
                    .cpus = node.offers[kCpus],
                    .gpus = count > 0 ? gpus : Work::Gpus::kNone,
                    .gpu_count = count};
    fake::CreatePod(scene_.store, "pods/" + work.name, PodManifest(work));
  }
}

}  // namespace berth::sim
