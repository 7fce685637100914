#include "sim/operators.h"

#include <algorithm>

#include "sim/manifests.h"

namespace berth::sim {
namespace {

std::string NodeName(size_t index) { return fmt::format("n{}", index); }

}  // namespace

Operators::Operators(Scene& scene, const Plan& plan) : scene_(scene), plan_(plan) {
  fake::Store& store = scene.store;
  store.Create("priorityclasses/urgent", fake::Parse(R"({"value":100})"));
  store.Create("priorityclasses/system-cluster-critical", fake::Parse(R"({"value":2000000000})"));
  store.Create("namespaces/rival", RivalNamespaceManifest());
  store.Create("deviceclasses/gpu", DeviceClassManifest());
  for (const int count : {1, 2}) {
    store.Create(fmt::format("resourceclaimtemplates/gpus-{}", count), ClaimTemplateManifest(count));
  }
  for (const QueuePlan& queue : plan.queues) store.Create("queues/" + queue.name, QueueManifest(queue));
  for (size_t i = 0; i < plan.nodes.size(); ++i) RestoreNode(i);
}

void Operators::RestoreNode(size_t index) {
  const std::string key = "nodes/" + NodeName(index);
  Json node = NodeManifest(plan_.nodes[index]);
  if (scene_.store.Find(key) == nullptr) {
    node["metadata"]["labels"]["host"] = NodeName(index);
    scene_.store.Create(key, std::move(node));
  } else {
    scene_.store.Edit(key, [&node](Json& object) { object.update(node); });
  }
  PublishDevices(index, 0);
}

void Operators::PublishDevices(size_t index, int first) {
  const std::string name = NodeName(index);
  const std::string key = "resourceslices/" + name;
  const Json& node = scene_.store.Get("nodes/" + name);
  Json slice = SliceManifest(name, plan_.nodes[index], first, plan_.binding_conditions);
  if (const Json* old = scene_.store.Find(key)) {
    if (OwnerOf(*old) == fake::UidOf(node)) return scene_.store.Patch(key, slice.dump());
    scene_.store.Delete(key);
  }
  SetOwner(slice, "v1", "Node", node);
  scene_.store.Create(key, std::move(slice));
}

void Operators::Upset() {
  if (scene_.chance.OneIn(6)) return RecreateQueue();
  const size_t index = scene_.chance.Between(0, static_cast<int>(plan_.nodes.size()) - 1);
  if (scene_.store.Find("nodes/" + NodeName(index)) == nullptr) return;
  UpsetNode(index);
  if (!scene_.chance.OneIn(3)) Soon([this, index] { RestoreNode(index); });
}

void Operators::UpsetNode(size_t index) {
  const std::string key = "nodes/" + NodeName(index);
  const std::string slice = "resourceslices/" + NodeName(index);
  const int roll = scene_.chance.Between(-3, 5);
  if (roll < 0) {
    scene_.NoteFault("a node goes silent", key);
    scene_.store.Patch(key, R"({"spec":{"taints":[{"key":"node.kubernetes.io/unreachable","effect":"NoSchedule"}]},)"
                            R"("status":{"conditions":[{"type":"Ready","status":"Unknown"}]}})");
  } else if (roll < 3) {
    scene_.NoteFault("a node vanishes", key);
    scene_.store.Delete(key);
  } else if (roll == 3) {
    scene_.NoteFault("a node is cordoned", key);
    scene_.store.Patch(key, R"({"spec":{"unschedulable":true}})");
  } else {
    scene_.NoteFault("devices vanish", key);
    scene_.store.Patch(key, fmt::format(R"({{"status":{{"allocatable":{{"{}":"{}"}}}}}})", kResourceNames[kGpus],
                                        plan_.nodes[index][kGpus] / 2));
    roll == 4 || scene_.store.Find(slice) == nullptr ? PublishDevices(index, 1) : scene_.store.Delete(slice);
  }
}

// Not below a parent: while a queue is gone, nothing says under whose ceiling its pods run.
void Operators::RecreateQueue() {
  const QueuePlan& queue = scene_.chance.AnyOf(plan_.queues);
  const std::string key = "queues/" + queue.name;
  if (!queue.parent.empty() || scene_.store.Find(key) == nullptr) return;
  scene_.NoteFault("a queue is made again", key);
  scene_.store.Delete(key);
  Soon([this, key, &queue] { scene_.store.Create(key, QueueManifest(queue)); });
}

void Operators::Soon(kube::Loop::Task task) {
  const Duration left = std::max(plan_.storm - scene_.loop.Elapsed(), Duration::zero());
  scene_.Later(scene_.chance.OneIn(3) ? Duration::zero() : scene_.chance.UpTo(left), std::move(task));
}

}  // namespace berth::sim
