#include "controllers/admission/interruptions.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "controllers/admission/job_tracking.h"
#include "controllers/admission/requeue.h"
#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/reconciler.h"
#include "model/workload/annotations.h"
#include "model/workload/membership.h"

namespace berth::admission {
namespace {

// How long a pod that lives on stays untracked: time enough to evict it, or for it to fail for want of a peer.
constexpr Duration kUntrackedFor = std::chrono::minutes(1);
constexpr size_t kPatchesAtOnce = 4;

// A Job's pod or a Ray head, on a node.
struct BoundPod {
  // With no labels or annotations.
  api::Meta meta;
  std::string node;
  std::optional<RayHead> head;
  bool in_a_gang = false;
  bool succeeded = false;
  bool failed = false;
  bool disrupted = false;
  // It is to be untracked, since its gang has lost a pod.
  bool bereaved = false;
  // Since when berth has had it untracked, with no pod of its Job in danger.
  std::optional<Duration> untracked_since;

  [[nodiscard]] bool lives() const { return !succeeded && !failed && !meta.deleted; }
};

struct PodOwner {
  // By uid.
  StringMap<BoundPod> pods;
  bool in_danger = false;
};

bool IsDisrupted(api::Json status) {
  // The kubelet evicts a pod that uses too much memory or disk, which it might do every time.
  if (status["reason"].View() == "Evicted") return false;
  return std::ranges::any_of(status["conditions"].Items(), [](api::Json condition) {
    return condition["type"].View() == "DisruptionTarget" && condition["status"].View() == "True";
  });
}

bool IsLostNode(api::Json node) {
  const auto not_ready = [](api::Json condition) {
    return condition["type"].View() == "Ready" && condition["status"].View() != "True";
  };
  const auto unreachable = [](api::Json taint) {
    const std::string_view key = taint["key"].View();
    return key == "node.kubernetes.io/unreachable" || key == "node.kubernetes.io/out-of-service";
  };
  return std::ranges::any_of(node["status"]["conditions"].Items(), not_ready) ||
         std::ranges::any_of(node["spec"]["taints"].Items(), unreachable);
}

class InterruptionController final : public live::Controller {
 public:
  InterruptionController(const live::Services& services, const std::vector<std::string>& schedulers)
      : services_(services), schedulers_(schedulers) {
    constexpr std::string_view kWithout = "letting a lost node cost Jobs a retry";
    pod_feed_ = &services.watches.Subscribe(live::Pods(), {.put = [this](api::Json json) { PutPod(json); },
                                                           .erase = [this](const api::Ref& ref) { ErasePod(ref.uid); },
                                                           .listed = [this] { passes_.Resume(); },
                                                           .without = kWithout});
    node_feed_ = &services.watches.Subscribe(
        live::Nodes(), {.put = [this](api::Json json) { SetNode(json["metadata"]["name"].String(), IsLostNode(json)); },
                        .erase = [this](const api::Ref& ref) { SetNode(ref.name, true); },
                        .listed = [this] { TouchStranded(); },
                        .without = kWithout});
  }

  void Stop() override { passes_.Stop(); }
  [[nodiscard]] bool idle() const override { return passes_.idle(); }

 private:
  void SetNode(const std::string& name, bool lost) {
    const bool changed = lost ? healthy_nodes_.erase(name) > 0 : healthy_nodes_.insert(name).second;
    const std::set<std::string>* pods = Find(pods_by_node_, name);
    if (!changed || pods == nullptr || !node_feed_->synced()) return;
    for (const std::string& uid : *pods) passes_.Touch(owner_keys_.at(uid));
  }

  void TouchStranded() {
    passes_.Resume();
    if (!node_feed_->synced()) return;
    for (const auto& [node, pods] : pods_by_node_) {
      if (healthy_nodes_.contains(node)) continue;
      for (const std::string& uid : pods) passes_.Touch(owner_keys_.at(uid));
    }
  }

  void PutPod(api::Json json) {
    const api::Json metadata = json["metadata"];
    const std::string_view node = json["spec"]["nodeName"].View();
    if (node.empty()) return;
    const bool is_head = metadata["labels"]["ray.io/node-type"].View() == "head";
    const bool tracked_once = metadata["finalizers"] || metadata["annotations"][kInterrupted];
    if (!is_head && !tracked_once) return ErasePod(metadata["uid"].String());

    api::Meta meta = api::DecodeMeta(metadata, "default");
    const std::string_view mark = workload::Setting(meta, kInterrupted);
    const bool of_a_job = meta.controller && meta.controller->kind == "Job";
    const bool untracked = of_a_job && mark == "true" && !IsTracked(meta);
    const bool ours =
        std::ranges::count(schedulers_, json["spec"]["schedulerName"].View()) > 0 || workload::AsksToBeCharged(meta);
    std::optional<RayHead> head = is_head ? AsRayHead(meta) : std::nullopt;
    if (!untracked && (!ours || mark == "false" || !(head || (of_a_job && IsTracked(meta))))) return ErasePod(meta.uid);

    const std::string uid = meta.uid;
    const auto [entry, added] = owner_keys_.try_emplace(uid, api::KeyOf(meta.ns, head ? uid : meta.controller->uid));
    BoundPod& pod = owners_[entry->second].pods[uid];
    if (added) {
      pod.node = node;
      pods_by_node_[pod.node].insert(uid);
    }
    const std::string_view phase = json["status"]["phase"].View();
    pod.head = std::move(head);
    pod.in_a_gang = !workload::Setting(meta, "scheduling.k8s.io/group-name").empty() ||
                    workload::MembershipOf({.meta = meta}, nullptr).adapter != nullptr;
    pod.succeeded = phase == "Succeeded";
    pod.failed = phase == "Failed";
    pod.disrupted = IsDisrupted(json["status"]);
    pod.bereaved = pod.bereaved && !untracked;
    pod.untracked_since =
        untracked ? std::optional(pod.untracked_since.value_or(services_.loop.Elapsed())) : std::nullopt;
    meta.labels.clear();
    meta.annotations.clear();
    pod.meta = std::move(meta);
    if (untracked || pod.bereaved || IsStruck(pod)) passes_.Touch(entry->second);
  }

  void ErasePod(const std::string& uid) {
    const auto entry = owner_keys_.extract(uid);
    if (!entry) return;
    PodOwner& owner = owners_.at(entry.mapped());
    const std::string node = owner.pods.extract(uid).mapped().node;
    std::set<std::string>& neighbours = pods_by_node_.at(node);
    neighbours.erase(uid);
    if (neighbours.empty()) pods_by_node_.erase(node);
    if (owner.in_danger) passes_.Touch(entry.mapped());
    if (owner.pods.empty()) owners_.erase(entry.mapped());
  }

  // A lost node counts at once, since Kubernetes gives no notice when it deletes the pods there.
  [[nodiscard]] bool IsStruck(const BoundPod& pod) const {
    if (pod.succeeded) return false;
    return pod.disrupted || (!pod.failed && node_feed_->synced() && !healthy_nodes_.contains(pod.node));
  }

  // The pods that are struck come first. `revisit` is when the next is to be tracked again.
  std::vector<kube::Request> PatchesFor(PodOwner& job, std::optional<Duration>& revisit) {
    std::vector<kube::Request> patches;
    const auto add = [&](const live::Write& write, const BoundPod& pod) {
      patches.push_back(write.To(pod_feed_->resource(), pod.meta.ref()));
    };
    const bool was_in_danger = std::exchange(job.in_danger, false);
    for (const auto& [uid, pod] : job.pods) {
      if (!IsStruck(pod)) continue;
      job.in_danger = job.in_danger || pod.lives();
      if (IsTracked(pod.meta)) add(Untrack(pod.meta), pod);
    }
    const bool newly_struck = !patches.empty();
    const Duration now = services_.loop.Elapsed();
    for (auto& [uid, pod] : job.pods) {
      if (IsStruck(pod) || pod.failed || pod.meta.deleted) continue;
      if (!pod.untracked_since) {
        pod.bereaved = pod.lives() && (pod.bereaved || (newly_struck && pod.in_a_gang));
        if (pod.bereaved) add(Untrack(pod.meta), pod);
        continue;
      }
      if (was_in_danger || job.in_danger) pod.untracked_since = now;
      const Duration left = *pod.untracked_since + kUntrackedFor - now;
      if (pod.succeeded || left <= Duration::zero()) {
        add(TrackAgain(pod.meta), pod);
      } else {
        revisit = std::min(revisit.value_or(left), left);
      }
    }
    return patches;
  }

  live::Attempt Patch(kube::Request request) {
    const kube::Reply reply = co_await services_.writes.Deliver(live::Lane::kUrgent, std::move(request));
    if (reply.ok()) pod_feed_->Record(reply.body);
    // The watch brings what has changed.
    if (reply.ok() || reply.code == 404 || reply.code == 409) co_return Result<>();
    co_return Fail("changing a pod's tracking finalizer: " + reply.Describe());
  }

  live::Task<live::Revisit> Pass(std::string key) {
    PodOwner* owner = Find(owners_, key);
    if (owner == nullptr) co_return live::Revisit();
    if (const BoundPod& pod = owner->pods.begin()->second; pod.head) {
      // A silent node may come back with the head still running.
      if (!IsStruck(pod) || pod.lives()) co_return live::Revisit();
      std::string cause = "its head was interrupted on node " + pod.node;
      const Result<> requeued = co_await Requeue(&services_.writes, &services_.events, *pod.head, std::move(cause));
      co_return requeued ? live::Revisit() : std::unexpected(requeued.error());
    }
    std::optional<Duration> revisit;
    std::vector<kube::Request> patches = PatchesFor(*owner, revisit);
    live::Revisit outcome = revisit;
    for (size_t sent = 0; sent < patches.size();) {
      std::vector<live::Attempt> wave;
      while (sent < patches.size() && wave.size() < kPatchesAtOnce) wave.push_back(Patch(std::move(patches[sent++])));
      const Result<> patched = co_await live::AllOrError(&services_.loop, std::move(wave));
      if (!patched) outcome = std::unexpected(patched.error());
    }
    co_return outcome;
  }

  live::Services services_;
  const std::vector<std::string>& schedulers_;
  live::Feed* pod_feed_ = nullptr;
  live::Feed* node_feed_ = nullptr;
  std::set<std::string> healthy_nodes_;
  // By namespace and the uid of the Job, or of the Ray head itself.
  StringTable<PodOwner> owners_;
  // That key, by the pod's uid.
  StringTable<std::string> owner_keys_;
  StringMap<std::set<std::string>> pods_by_node_;
  live::Reconciler passes_{services_.loop,
                           {.subject = "the Job or Ray head with uid",
                            .ready = [this] { return pod_feed_->synced() && node_feed_->synced(); },
                            .pass = [this](std::string key) { return Pass(std::move(key)); }}};
};

}  // namespace

std::unique_ptr<live::Controller> MakeInterruptionController(const live::Services& services,
                                                             const std::vector<std::string>& schedulers) {
  return std::make_unique<InterruptionController>(services, schedulers);
}

}  // namespace berth::admission
