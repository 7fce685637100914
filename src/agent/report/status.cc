#include "agent/report/status.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "agent/node/collections.h"
#include "agent/node/keeper.h"
#include "agent/node/repairs.h"
#include "k8s/runtime/write.h"
#include "model/gpu_reports/node_keys.h"

namespace berth::agent {
namespace {

constexpr std::string_view kGpusReady = "berth.dev/GPUsReady";

struct Standing {
  std::string_view state;
  std::string detail;
};

Standing StandingOf(const NodeGpu& gpu, const NodeState& node) {
  if (gpu.fault) return {"failed", gpu.fault->Describe()};
  if (!gpu.invalid.empty()) return {"invalid", gpu.invalid};
  if (!gpu.rival.empty()) return {"foreign", "advertised by " + gpu.rival};
  if (gpu.cordoned) return {"cordoned", "cordoned"};
  if (gpu.awaits_layout) return {"waiting", "it gets a new MIG layout once its pods have ended"};
  if (!node.validated()) return {"waiting", node.obstacle};
  return {"ready", ""};
}

// "7 of 8 GPUs are ready; gpu-3: fatal Xid 79"
std::string SummaryOf(const NodeState& state) {
  std::vector<std::string> problems = state.undescribed;

  size_t ready = 0;
  for (const NodeGpu& gpu : state.gpus) {
    const Standing standing = StandingOf(gpu, state);
    ready += standing.detail.empty();
    if (!standing.detail.empty()) problems.push_back(gpu.name() + ": " + standing.detail);
  }
  problems.insert(problems.begin(), fmt::format("{} of {} GPUs are ready", ready, state.gpus.size()));
  return fmt::to_string(fmt::join(problems, "; "));
}

api::Condition ConditionOf(const NodeState& state) {
  const auto lacking = [](const char* reason, const std::string& message) {
    return api::Condition{.status = "False", .reason = reason, .message = message};
  };
  if (state.released) return lacking("DriverReleased", state.obstacle);
  switch (state.step) {
    case Step::kDriver:
      return lacking(state.machine.gpus.empty() ? "NoGPU" : "DriverMissing", state.obstacle);
    case Step::kRuntime:
      return lacking("RuntimeLacksCDI", state.obstacle);
    case Step::kValidation:
      return lacking("DevicesInvalid", state.obstacle);
    case Step::kPublication:
      break;
  }
  if (!state.offering) return {.status = "True", .reason = "Validated", .message = "the agent is set to offer no GPU"};
  const NodeGpu& first = state.gpus.front();
  if (std::ranges::none_of(state.gpus, &NodeGpu::offered)) {
    if (first.rival.empty()) return lacking("DevicesInvalid", SummaryOf(state));
    return lacking("AdvertisedElsewhere", "the GPUs are already advertised by " + first.rival);
  }
  if (!state.unpublished.empty()) return lacking("NotPublished", state.unpublished);
  if (std::ranges::none_of(state.gpus, &NodeGpu::healthy)) return lacking("NoHealthyGPU", SummaryOf(state));
  return {.status = "True", .reason = "Published", .message = SummaryOf(state)};
}

std::string Dumped(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string GpuListOf(const NodeState& state) {
  nlohmann::json list = {{"version", 1}};
  for (const NodeGpu& gpu : state.gpus) {
    const Standing standing = StandingOf(gpu, state);
    list["gpus"].push_back(
        {{"name", gpu.name()}, {"uuid", gpu.uuid}, {"state", standing.state}, {"detail", standing.detail}});
    if (!gpu.repairs.empty()) list["gpus"].back()["repairs"] = EncodeRepairs(gpu.repairs);
  }
  return state.gpus.empty() ? "" : Dumped(list);
}

class StatusReporter final : public Part {
 public:
  explicit StatusReporter(const Context& context)
      : context_(context),
        condition_(context.services, {.what = "condition", .plan = [this] { return PlanCondition(); }}),
        list_(context.services, {.what = "list of GPUs", .plan = [this] { return PlanList(); }}),
        upkeep_(context.services, {.what = "upkeep of GPUs", .plan = [this] { return PlanUpkeep(); }}) {
    context.services.watches.Subscribe(OwnNode(context.host),
                                       {.put = [this](api::Json node) { Put(node); }, .erase = [](const api::Ref&) {}});
  }

  void Changed() override {
    condition_.Touch();
    list_.Touch();
    upkeep_.Touch();
  }

  void Stop() override {
    condition_.Stop();
    list_.Stop();
    upkeep_.Stop();
  }

 private:
  void Put(api::Json node) {
    shown_ = {};
    for (const api::Json each : node["status"]["conditions"].Items()) {
      if (each["type"].View() != kGpusReady) continue;
      shown_ = {
          .status = each["status"].String(), .reason = each["reason"].String(), .message = each["message"].String()};
    }
  }

  [[nodiscard]] std::optional<kube::Request> PlanCondition() const {
    api::Condition wanted = ConditionOf(context_.state);
    if (!context_.state.layout_failure.empty()) wanted.message += "; " + context_.state.layout_failure;
    if (!context_.state.node || !context_.state.inspected || wanted == shown_) return std::nullopt;
    const std::string now = FormatTime(context_.loop.Now());
    nlohmann::json condition = {{"type", kGpusReady},
                                {"status", wanted.status},
                                {"reason", wanted.reason},
                                {"message", wanted.message},
                                {"lastHeartbeatTime", now}};
    if (wanted.status != shown_.status) condition["lastTransitionTime"] = now;
    const live::Write write{.subresource = "status",
                            .content_type = kube::kStrategicMergePatch,
                            .body = fmt::format(R"({{"status":{{"conditions":[{}]}}}})", Dumped(condition)),
                            .last = true};
    return write.To({"v1", "nodes"}, context_.state.node->ref());
  }

  [[nodiscard]] std::optional<kube::Request> PlanList() const {
    if (!context_.state.inspected) return std::nullopt;
    return AnnotateNode(context_.state.node, gpu_reports::kGpusAnnotation, GpuListOf(context_.state));
  }

  [[nodiscard]] std::optional<kube::Request> PlanUpkeep() const {
    const NodeState& state = context_.state;
    if (!state.inspected) return std::nullopt;
    return AnnotateNode(state.node, tuning::kUpkeepAnnotation, state.upkeep ? Encode(*state.upkeep) : "");
  }

  const Context& context_;
  api::Condition shown_;
  Keeper condition_;
  Keeper list_;
  Keeper upkeep_;
};

}  // namespace

std::unique_ptr<Part> MakeStatusReporter(const Context& context) { return std::make_unique<StatusReporter>(context); }

}  // namespace berth::agent
