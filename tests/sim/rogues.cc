#include "sim/rogues.h"

#include "fake_server/api_server.h"
#include "sim/manifests.h"

namespace berth::sim {
namespace {

void AskForMemory(Json& pod) { pod["spec"]["containers"].front()["resources"]["requests"]["memory"] = "2Gi"; }

// A pod that asks for so much of one resource, and for nothing else.
Work WorkFor(Resource resource, int count, const char* queue) {
  using enum Work::Gpus;
  const Work::Gpus gpus = resource == kGpus ? kPlugin : kTemplate;
  return {.queue = queue,
          .cpus = resource == kCpus ? count : 0,
          .gpus = resource == kCpus ? kNone : gpus,
          .gpu_count = count};
}

}  // namespace

std::vector<std::string> Rogues::RunningPods() const {
  std::vector<std::string> names;
  for (const auto& [name, pod] : scene_.census.pods) {
    if (pod.holds_room() && !pod.deleted) names.push_back(name);
  }
  return names;
}

void Rogues::Upset() {
  const int roll = scene_.chance.Between(0, 3);
  if (roll < 2) return ProtectLate();
  roll == 2 ? Trespass() : HoldForNobody();
}

void Rogues::ProtectLate() {
  const std::vector<std::string> running = RunningPods();
  if (running.empty()) return;
  const std::string& chosen = scene_.chance.AnyOf(running);
  const bool whole_work = scene_.chance.OneIn(2);
  const char* patch = scene_.chance.OneOf({R"({"metadata":{"annotations":{"volcano.sh/preemptable":"false"}}})",
                                           R"({"metadata":{"annotations":{"volcano.sh/cooldown-time":"8760h"}}})"});
  scene_.NoteFault("a pod is protected after its start", chosen);
  for (const std::string& name : running) {
    if (name == chosen || (whole_work && scene_.census.pods.at(name).work == scene_.census.pods.at(chosen).work))
      scene_.store.Patch("pods/" + name, patch);
  }
}

void Rogues::Trespass() {
  Chance& chance = scene_.chance;
  if (const std::vector<std::string> running = RunningPods(); !running.empty() && chance.OneIn(2)) {
    const std::string key = "pods/" + chance.AnyOf(running);
    scene_.NoteFault("a pod is resized past a ceiling", key);
    return scene_.store.Edit(key, AskForMemory);
  }
  const Work work{.name = fmt::format("trespasser{}", ++made_),
                  .queue = chance.OneOf({"a", "b"}),
                  .cpus = 0,
                  .shield = chance.OneOf({Work::Shield::kNone, Work::Shield::kNotPreemptable})};
  Json pod = PodManifest(work);
  AskForMemory(pod);
  pod["spec"]["nodeName"] = chance.AnyOf(scene_.census.nodes).first;
  scene_.NoteFault("a pod names its node, past a ceiling", work.name);
  fake::CreatePod(scene_.store, "pods/" + work.name, std::move(pod));
}

void Rogues::HoldForNobody() {
  Chance& chance = scene_.chance;
  const std::string key = fmt::format("podgroups/podless{}", ++made_);
  Json group = PodGroupManifest({.queue = chance.OneOf({"a", "b"})});
  const std::string resource(chance.AnyOf(kResourceNames));
  group["spec"]["minResources"][resource] = std::to_string(chance.Between(1, 2));
  scene_.NoteFault("a PodGroup never gets a pod", key);
  scene_.store.Create(key, std::move(group));
}

void Rogues::LeaveSlowly() {
  for (const std::string& name : RunningPods()) {
    const std::string key = "pods/" + name;
    if (!At(scene_.store.Get(key), "spec").contains("terminationGracePeriodSeconds")) continue;
    scene_.NoteFault("a pod is deleted, and takes its long grace period", key);
    return scene_.store.Delete(key);
  }
}

void Rogues::SubmitRefusedPod() {
  Chance& chance = scene_.chance;
  const Resource resource = chance.OneOf({kCpus, kGpus, kDevices});
  Work work = WorkFor(resource, chance.Between(1, 2), "a");
  work.name = kRefusedPod;
  work.urgent = true;
  scene_.NoteFault("a pod's binding is always refused");
  fake::CreatePod(scene_.store, "pods/" + work.name, PodManifest(work));
}

std::vector<std::string> Rogues::ClaimShare() {
  const Resource resource = scene_.chance.OneOf({kCpus, kGpus, kDevices});
  int share = 0;
  for (const auto& [name, node] : scene_.census.nodes) {
    if (node.exists && !node.cordoned && !node.silent) share += node.offers[resource];
  }
  for (const auto& [name, queue] : scene_.census.queues) share -= queue.deserved[resource];
  if (share <= 0) return {};
  QueuePlan queue{.name = "owner", .ceiling = {-1, -1, -1}, .deserved = {-1, -1, -1}};
  queue.deserved[resource] = share;
  scene_.store.Create("queues/owner", QueueManifest(queue));
  std::vector<std::string> names;
  for (int i = 0; i < share; ++i) {
    Work work = WorkFor(resource, 1, "owner");
    work.name = names.emplace_back(fmt::format("owner{}", i));
    fake::CreatePod(scene_.store, "pods/" + work.name, PodManifest(work));
  }
  ++scene_.tally["shares claimed"];
  return names;
}

}  // namespace berth::sim
