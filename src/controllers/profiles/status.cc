#include "controllers/profiles/status.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "model/tuning/runtime.h"

namespace berth::profiles {
namespace {

using nlohmann::json;

Summary::Entry EntryOf(const Node& node, const Standing& standing, bool reverting) {
  // In the order of Standing::State.
  constexpr std::array<std::string_view, 5> kStates = {"Pending", "Applied", "NeedsRestart", "NeedsReboot", "Failed"};
  Summary::Entry entry{node.ref.name, std::string(kStates.at(std::to_underlying(standing.state))), standing.message};
  if (node.turn && node.turn->cause == tuning::Turn::Cause::kTuning)
    entry = {node.ref.name, std::string(NameOf(node.turn->step)), node.turn->message};
  if (reverting) entry.message = entry.message.empty() ? "reverting" : "reverting: " + entry.message;
  return entry;
}

// CRI-O has runc too, whereas containerd lacks the handler that the profile adds to CRI-O.
void ChooseHandler(std::set<std::string> handlers, Summary& summary) {
  if (handlers.size() > 1) handlers.erase(std::string(tuning::kCrioHandler));
  summary.handler = handlers.empty() ? std::string(tuning::kCrioHandler) : *handlers.begin();
  if (handlers.size() > 1) {
    summary.warnings.push_back(
        fmt::format("the nodes have different default runtimes, and the RuntimeClass names {}", summary.handler));
  }
}

api::Condition VerdictOn(const tuning::StoredProfile& stored, const tuning::Catalogue& catalogue,
                         const Summary& summary, bool paused) {
  const auto verdict = [](const char* type, const char* reason, std::string message) {
    return api::Condition{.type = type, .reason = reason, .message = std::move(message)};
  };
  if (!stored.profile) return verdict("Degraded", "InvalidProfile", stored.profile.error().message);
  for (const auto& [name, other] : catalogue.profiles()) {
    if (name == stored.ref.name || other.selector != stored.selector) continue;
    return verdict("Degraded", "InvalidProfile", fmt::format("profile {} has the same nodeSelector", name));
  }
  const auto& nodes = summary.nodes;
  if (const auto failed = std::ranges::find(nodes, "Failed", &Summary::Entry::state); failed != nodes.end()) {
    return verdict("Degraded", "NodeFailed", fmt::format("node {}: {}", failed->node, failed->message));
  }
  const auto applied = std::ranges::count(nodes, "Applied", &Summary::Entry::state);
  const std::string tally = fmt::format("{} of {} nodes are tuned", applied, nodes.size());
  if (applied == std::ssize(nodes))
    return verdict("Available", "AsExpected", nodes.empty() ? "it selects no node" : tally);
  if (paused) return verdict("Progressing", "Paused", tally);
  const bool only_reboots =
      applied + std::ranges::count(nodes, "NeedsReboot", &Summary::Entry::state) == std::ssize(nodes);
  return verdict("Progressing", only_reboots ? "RebootRequired" : "DeploymentStarting", tally);
}

// The times are those of `old`, where its conditions have the same status.
json ConditionsOf(const api::Condition& verdict, const json& old, const std::string& now) {
  json conditions;
  for (const std::string type : {"Available", "Upgradeable", "Progressing", "Degraded"}) {
    const bool holds = verdict.type == (type == "Upgradeable" ? "Available" : type);
    json& condition = conditions.emplace_back();
    condition["type"] = type;
    condition["status"] = holds ? "True" : "False";
    if (holds) condition["reason"] = verdict.reason;
    if (holds) condition["message"] = verdict.message;
    condition["lastTransitionTime"] = condition["lastHeartbeatTime"] = now;
    for (const json& earlier : old) {
      if (!earlier.is_object() || earlier.value("type", json()) != type ||
          earlier.value("status", json()) != condition["status"])
        continue;
      for (const char* time : {"lastTransitionTime", "lastHeartbeatTime"})
        condition[time] = earlier.value(time, json(now));
    }
  }
  return conditions;
}

json NodeListOf(const Summary& summary) {
  json nodes = json::array();
  for (const Summary::Entry& entry : summary.nodes) {
    json& node = nodes.emplace_back();
    node["name"] = entry.node;
    node["state"] = entry.state;
    if (!entry.message.empty()) node["message"] = entry.message;
  }
  return nodes;
}

json TunedConditionsOf(const std::string& problem, const Summary& summary, const json& old, Instant now) {
  const auto& nodes = summary.nodes;
  const auto applied = std::ranges::count(nodes, "Applied", &Summary::Entry::state);
  const auto failed = std::ranges::find(nodes, "Failed", &Summary::Entry::state);
  api::Condition progress{"Applied", "True", "AsExpected",
                          fmt::format("{} of {} nodes are tuned", applied, nodes.size())};
  if (applied < std::ssize(nodes)) progress = {"Applied", "False", "Progressing", progress.message};
  if (failed != nodes.end())
    progress = {"Applied", "False", "NodeFailed", fmt::format("node {}: {}", failed->node, failed->message)};
  const api::Condition validity{"Valid", problem.empty() ? "True" : "False",
                                problem.empty() ? "AsExpected" : "InvalidProfile", problem};
  json conditions;
  for (const api::Condition& each : {validity, progress}) {
    json& condition = conditions.emplace_back();
    condition = {
        {"type", each.type}, {"status", each.status}, {"reason", each.reason}, {"lastTransitionTime", FormatTime(now)}};
    if (!each.message.empty()) condition["message"] = each.message;
    for (const json& earlier : old) {
      if (earlier.is_object() && earlier.value("type", json()) == each.type &&
          earlier.value("status", json()) == each.status)
        condition["lastTransitionTime"] = earlier.value("lastTransitionTime", json(FormatTime(now)));
    }
  }
  return conditions;
}

}  // namespace

Summary Summarise(const tuning::StoredProfile& stored, const tuning::Catalogue& catalogue, const StringMap<Node>& nodes,
                  const Rollout& rollout) {
  constexpr size_t kMostWarnings = 20;
  Summary summary;
  std::set<std::string> handlers;
  std::set<std::string> warnings;
  bool paused = false;
  for (const auto& [name, node] : nodes) {
    const bool selected = tuning::Selects(stored.selector, node.labels);
    if (!selected && !node.report) continue;
    const Standing standing = rollout.StandingOf(node);
    if (!selected && standing.profile != stored.ref.name) continue;
    summary.nodes.push_back(EntryOf(node, standing, !selected));
    paused = paused || standing.paused;
    if (!selected) continue;
    const bool told = node.report && !node.report->handler.empty();
    handlers.emplace(told ? std::string_view(node.report->handler)
                          : (node.runs_crio ? tuning::kCrioHandler : tuning::kContainerdHandler));
    if (node.report && warnings.size() < kMostWarnings)
      warnings.insert(node.report->warnings.begin(), node.report->warnings.end());
  }
  summary.warnings.assign(warnings.begin(), warnings.end());
  ChooseHandler(std::move(handlers), summary);
  summary.verdict = VerdictOn(stored, catalogue, summary, paused);
  return summary;
}

std::optional<std::string> StatusPatch(const tuning::StoredProfile& stored, const Summary& summary, Instant now) {
  json old = json::parse(stored.status, nullptr, false);
  if (!old.is_object()) old = json::object();
  json status;
  status["observedGeneration"] = stored.generation;
  status["conditions"] = ConditionsOf(summary.verdict, old["conditions"], FormatTime(now));
  if (stored.profile) status["runtimeClass"] = tuning::RuntimeClassName(stored.ref.name);
  status["warnings"] = summary.warnings;
  status["nodes"] = NodeListOf(summary);
  json patched = old;
  patched.update(status);
  if (patched == old) return std::nullopt;

  for (json& condition : status["conditions"]) condition["lastHeartbeatTime"] = FormatTime(now);
  json patch;
  patch["metadata"]["uid"] = stored.ref.uid;
  patch["status"] = std::move(status);
  return patch.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::optional<std::string> TunedStatusPatch(const tuning::TunedObject& tuned, const tuning::Catalogue& catalogue,
                                            const StringMap<Node>& nodes, const Rollout& rollout, Instant now) {
  constexpr size_t kMostWarnings = 20;
  Summary summary;
  std::set<std::string> warnings;
  for (const auto& [name, node] : nodes) {
    const Standing standing = rollout.StandingOf(node);
    if (standing.tuned != tuned.ref.key()) continue;
    summary.nodes.push_back(EntryOf(node, standing, false));
    if (node.report && warnings.size() < kMostWarnings)
      warnings.insert(node.report->warnings.begin(), node.report->warnings.end());
  }
  const std::string problem =
      tuning::IsTunedNamespace(tuned.ref.ns)
          ? catalogue.tuned().ProblemOf(tuned)
          : "a Tuned object counts only in the namespaces kube-system and openshift-cluster-node-tuning-operator";
  json old = json::parse(tuned.status, nullptr, false);
  if (!old.is_object()) old = json::object();
  json patch;
  patch["metadata"]["uid"] = tuned.ref.uid;
  patch["status"]["observedGeneration"] = tuned.generation;
  patch["status"]["conditions"] = TunedConditionsOf(problem, summary, old["conditions"], now);
  patch["status"]["nodes"] = NodeListOf(summary);
  patch["status"]["warnings"] = warnings;
  json patched = old;
  patched.update(patch["status"]);
  if (patched == old) return std::nullopt;
  return patch.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace berth::profiles
