#include "agent/report/topology.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "agent/node/collections.h"
#include "agent/node/keeper.h"
#include "agent/report/kubelet_policies.h"
#include "agent/report/zones.h"
#include "base/log.h"

namespace berth::agent {
namespace {

// A change to a pod brings the next look forward.
constexpr Duration kKubeletPause = std::chrono::seconds(5);
constexpr Duration kKubeletPauseAfterChange = std::chrono::milliseconds(200);
constexpr Duration kPoliciesPause = std::chrono::minutes(1);

nlohmann::json ZoneJson(const machine::NumaNode& node, const StringMap<ZoneAmounts>& resources) {
  nlohmann::json zone = {{"name", fmt::format("node-{}", node.id)}, {"type", "Node"}};
  for (const auto& [other, distance] : node.distances) {
    zone["costs"].push_back({{"name", fmt::format("node-{}", other)}, {"value", distance}});
  }
  for (const auto& [name, amounts] : resources) {
    zone["resources"].push_back({{"name", name},
                                 {"capacity", std::to_string(amounts.capacity)},
                                 {"allocatable", std::to_string(amounts.allocatable)},
                                 {"available", std::to_string(amounts.available)}});
  }
  return zone;
}

class TopologyReporter final : public Part {
 public:
  explicit TopologyReporter(const Context& context)
      : context_(context),
        keeper_(context.services, {.what = "NodeResourceTopology",
                                   .plan = [this] { return Plan(); },
                                   .applied = [this](const kube::Request& request) { applied_ = request.body; }}),
        feed_(WatchReport()) {
    context.services.watches.Subscribe(OwnPods(context.host), {.put = [this](api::Json) { AskSoon(); },
                                                               .erase = [this](const api::Ref&) { AskSoon(); }});
    AskSoon();
  }

  void Changed() override { keeper_.Touch(); }
  void Stop() override { keeper_.Stop(); }

 private:
  live::Feed& WatchReport() {
    const live::Collection reports{.kind = "NodeResourceTopology",
                                   .plural = "noderesourcetopologies",
                                   .versions = {"topology.node.k8s.io/v1alpha2"},
                                   .discovered = true,
                                   .metadata_only = true,
                                   .field_selector = "metadata.name=" + context_.host.node_name};
    return context_.services.watches.Subscribe(reports, {.put = [](api::Json) {},
                                                         .erase =
                                                             [this](const api::Ref&) {
                                                               applied_.clear();
                                                               keeper_.Touch();
                                                             },
                                                         .listed = [this] { keeper_.Touch(); },
                                                         .without = "reporting no NUMA zones"});
  }

  void AskSoon() {
    if (std::exchange(hurried_, true) || asking_now_) return;
    next_ = context_.loop.After(kKubeletPauseAfterChange, [this] { Ask(); });
  }

  void Ask() {
    hurried_ = false;
    asking_now_ = true;
    asking_ = AskAllocatable(context_.loop, context_.host, [this](Result<Assignables> allocatable) {
      if (!allocatable) return Answered(std::unexpected(allocatable.error()));
      next_ = AskAssignments(context_.loop, context_.host,
                             [this, has = *std::move(allocatable)](const Result<std::vector<Assignment>>& assigned) {
                               if (!assigned) return Answered(std::unexpected(assigned.error()));
                               Answered(CountZones(context_.state.machine, has, *assigned));
                             });
    });
  }

  void Answered(const Result<Zones>& zones) {
    if (zones) {
      zones_ = *zones;
      // A kubelet that was away may have come back with other policies.
      if (failing_ || context_.loop.Elapsed() >= policies_due_) {
        policies_ = ReadKubeletPolicies(context_.host);
        policies_due_ = context_.loop.Elapsed() + kPoliciesPause;
      }
      keeper_.Touch();
    } else if (!failing_) {
      LogWarning(zones.error().message);
    }
    failing_ = !zones;
    asking_now_ = false;
    next_ = context_.loop.After(hurried_ ? kKubeletPauseAfterChange : kKubeletPause, [this] { Ask(); });
  }

  [[nodiscard]] std::optional<kube::Request> Plan() const {
    const std::optional<api::Meta>& node = context_.state.node;
    if (!node || zones_.empty() || !feed_.served()) return std::nullopt;
    const nlohmann::json owner = {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", node->name}, {"uid", node->uid}};
    nlohmann::json report = {{"apiVersion", feed_.type().api_version}, {"kind", feed_.type().kind}};
    report["metadata"] = {{"name", node->name}, {"ownerReferences", nlohmann::json::array({owner})}};
    for (const auto& [name, value] : policies_) report["attributes"].push_back({{"name", name}, {"value", value}});
    for (const machine::NumaNode& each : context_.state.machine.numa_nodes) {
      report["zones"].push_back(ZoneJson(each, zones_.at(each.id)));
    }
    std::string body = report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    if (body == applied_) return std::nullopt;
    return ApplyRequest(feed_.resource(), node->ref(), std::move(body));
  }

  const Context& context_;
  Keeper keeper_;
  live::Feed& feed_;
  Zones zones_;
  StringMap<std::string> policies_;
  Duration policies_due_{};
  std::string applied_;
  bool asking_now_ = false;
  bool hurried_ = false;
  bool failing_ = false;
  kube::Handle asking_;
  kube::Handle next_;
};

}  // namespace

std::unique_ptr<Part> MakeTopologyReporter(const Context& context) {
  return std::make_unique<TopologyReporter>(context);
}

}  // namespace berth::agent
