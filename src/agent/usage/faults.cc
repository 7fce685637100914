#include "agent/usage/faults.h"

#include <fmt/format.h>

#include <set>
#include <string>
#include <utility>

#include "agent/node/keeper.h"
#include "agent/usage/holders.h"
#include "base/log.h"
#include "k8s/runtime/eviction.h"

namespace berth::agent {
namespace {

// Finds the pods that the agent learns of after the failure.
constexpr Duration kHoldersPause = std::chrono::seconds(1);

std::string FailureOf(const NodeGpu& gpu) {
  return fmt::format("{} ({}) has failed: {}", gpu.name(), gpu.uuid, gpu.fault->Describe());
}

class FaultResponder final : public Part {
 public:
  FaultResponder(const Context& context, std::optional<bool> evict)
      : context_(context),
        evict_(evict),
        holders_(context),
        evictions_(context.loop, {.subject = "evicting pod",
                                  .ready = [] { return true; },
                                  .pass = [this](std::string key) { return Evict(std::move(key)); }}),
        keeper_(context.services, {.what = "stranded pods", .plan = [this] { return PlanStranded(); }}) {}

  void Changed() override {
    std::set<std::string> told;
    const auto tell = [&](live::Event event, const NodeGpu& gpu) {
      const std::string& key = *told.insert(event.about.uid + gpu.uuid).first;
      event.warning = true;
      event.reason = "GPUFailed";
      event.message = FailureOf(gpu);
      if (!told_.contains(key)) context_.services.events.Add(std::move(event));
    };
    const NodeState& state = context_.state;
    for (const NodeGpu& gpu : state.gpus) {
      if (gpu.fault && state.node)
        tell({.type = {.api_version = "v1", .kind = "Node"}, .about = state.node->ref()}, gpu);
    }
    const StringMap<api::Ref> earlier = std::exchange(victims_, {});
    stranded_.clear();
    for (const Holding& holding : holders_.All()) {
      const NodeGpu& gpu = *state.FindGpu(holding.gpu_uuid);
      if (!gpu.fault) continue;
      tell({.about = holding.pod}, gpu);
      // A later pod has tolerated the taint, perhaps to examine the GPU.
      // A driver that does not answer may only be slow.
      if (gpu.unresponsive() || holding.pod_created > gpu.fault->since) continue;
      if (!evict_ && holding.replaceable && gpu.fault->strands()) stranded_.insert(holding.pod.uid);
      if (!evict_.value_or(false)) continue;
      victims_[holding.pod.key()] = holding.pod;
      const api::Ref* known = Find(earlier, holding.pod.key());
      if (!known || *known != holding.pod) evictions_.Touch(holding.pod.key());
    }
    told_ = std::move(told);
    keeper_.Touch();
    again_ = context_.loop.After(kHoldersPause, [this] { Changed(); });
  }

  void Stop() override {
    again_.Cancel();
    evictions_.Stop();
    keeper_.Stop();
  }

 private:
  [[nodiscard]] std::optional<kube::Request> PlanStranded() const {
    return AnnotateNode(context_.state.node, tuning::kStrandedAnnotation, tuning::EncodeStranded(stranded_));
  }

  live::Task<live::Revisit> Evict(std::string key) {
    const api::Ref* pod = Find(victims_, key);
    if (!pod) co_return std::nullopt;
    const kube::Resource pods{.api_version = "v1", .plural = "pods"};
    const kube::Request request = live::Evict(*pod).To(pods, *pod);
    const kube::Reply reply = co_await context_.services.writes.Send(live::Lane::kUrgent, request);
    if (reply.ok()) LogInfo("evicted pod " + key + ", whose GPU has failed");
    if (!reply.ok() && reply.code != 404) co_return Fail(reply.Describe());
    co_return std::nullopt;
  }

  const Context& context_;
  std::optional<bool> evict_;
  Holders holders_;
  // The object and the GPU of each event about a failure that lasts.
  std::set<std::string> told_;
  StringMap<api::Ref> victims_;
  live::Reconciler evictions_;
  // By UID.
  std::set<std::string> stranded_;
  Keeper keeper_;
  kube::Handle again_;
};

}  // namespace

std::unique_ptr<Part> MakeFaultResponder(const Context& context, std::optional<bool> evict) {
  return std::make_unique<FaultResponder>(context, evict);
}

}  // namespace berth::agent
