#include "tools/sandbox/kubelet.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/log.h"

namespace berth::sandbox {
namespace {

using nlohmann::json;

constexpr int kExitOnSigterm = 128 + 15;

kube::Resource Pods() { return {.api_version = "v1", .plural = "pods"}; }

// What a pod's annotations ask for.
struct Script {
  std::optional<Duration> run_for;
  std::optional<Duration> stop_for;
  int exit_code = 0;
};

Result<Script> ReadScript(api::Json annotations) {
  Script script;
  for (const auto& [key, duration] :
       {std::pair("berth.dev/run-for", &script.run_for), std::pair("berth.dev/stop-for", &script.stop_for)}) {
    if (!annotations[key]) continue;
    const Result<Duration> parsed = ParseDuration(annotations[key].View());
    if (!parsed) return Fail(fmt::format("{}: {}", key, parsed.error().message));
    *duration = *parsed;
  }
  const std::string_view code = annotations["berth.dev/exit-code"].View("0");
  uint8_t parsed = 0;
  const auto [end, error] = std::from_chars(code.begin(), code.end(), parsed);
  if (error != std::errc() || end != code.end()) {
    return Fail(fmt::format("berth.dev/exit-code: \"{}\" is not a number from 0 to 255", code));
  }
  script.exit_code = parsed;
  return script;
}

struct PodEnd {
  Instant at;
  int exit_code = 0;
  std::string reason;
  std::string message;
};

// The earliest of the ends that the pod has coming, if any.
std::optional<PodEnd> EndOf(api::Json pod, Instant started) {
  const Result<Script> script = ReadScript(pod["metadata"]["annotations"]);
  if (!script) {
    return PodEnd{.at = started, .exit_code = 1, .reason = "InvalidAnnotation", .message = script.error().message};
  }
  std::vector<PodEnd> ends;
  if (script->run_for) ends.push_back({.at = started + *script->run_for, .exit_code = script->exit_code});
  if (const api::Json limit = pod["spec"]["activeDeadlineSeconds"]) {
    ends.push_back({.at = started + std::chrono::seconds(limit.Int()),
                    .exit_code = kExitOnSigterm,
                    .reason = "DeadlineExceeded",
                    .message = "the pod ran past its activeDeadlineSeconds"});
  }
  if (const std::optional<Instant> grace_end = pod["metadata"]["deletionTimestamp"].Time()) {
    const Instant asked = *grace_end - std::chrono::seconds(pod["metadata"]["deletionGracePeriodSeconds"].Int());
    ends.push_back(
        {.at = std::min(asked + script->stop_for.value_or(Duration::zero()), *grace_end), .exit_code = kExitOnSigterm});
  }
  if (ends.empty()) return std::nullopt;
  return *std::ranges::min_element(ends, {}, &PodEnd::at);
}

json ContainerStatus(api::Json container, const json& state) {
  const bool running = state.contains("running");
  return {{"name", container["name"].View()},
          {"image", container["image"].View()},
          {"imageID", ""},
          {"restartCount", 0},
          {"started", running},
          {"ready", running},
          {"state", state}};
}

json TerminatedState(Instant started, const PodEnd& end) {
  return {{"terminated",
           {{"exitCode", end.exit_code},
            {"reason", end.exit_code == 0 ? "Completed" : "Error"},
            {"startedAt", FormatTime(started)},
            {"finishedAt", FormatTime(end.at)}}}};
}

// The status of a pod whose main containers and sidecars have been in `state` since `changed`.
json StatusWith(api::Json pod, const json& state, Instant started, Instant changed) {
  json status = {{"startTime", FormatTime(started)}};
  for (const api::Json& container : pod["spec"]["initContainers"].Items()) {
    const bool sidecar = container["restartPolicy"].View() == "Always";
    status["initContainerStatuses"].push_back(
        ContainerStatus(container, sidecar ? state : TerminatedState(started, {.at = started})));
  }
  for (const api::Json& container : pod["spec"]["containers"].Items()) {
    status["containerStatuses"].push_back(ContainerStatus(container, state));
  }
  const auto add_condition = [&](std::string_view type, bool holds, Instant since) {
    status["conditions"].push_back(
        {{"type", type}, {"status", holds ? "True" : "False"}, {"lastTransitionTime", FormatTime(since)}});
  };
  add_condition("Initialized", true, started);
  add_condition("ContainersReady", state.contains("running"), changed);
  add_condition("Ready", state.contains("running"), changed);
  return status;
}

json RunningStatus(api::Json pod, Instant started, const std::string& ip) {
  json status = StatusWith(pod, {{"running", {{"startedAt", FormatTime(started)}}}}, started, started);
  status["phase"] = "Running";
  status["podIP"] = ip;
  return status;
}

json FinalStatus(api::Json pod, Instant started, const PodEnd& end) {
  json status = StatusWith(pod, TerminatedState(started, end), started, end.at);
  status["phase"] = end.exit_code == 0 ? "Succeeded" : "Failed";
  status["reason"] = end.reason;
  status["message"] = end.message;
  return status;
}

std::string PodPath(api::Json pod, std::string_view subresource = {}) {
  return Pods().Path(pod["metadata"]["namespace"].View(), pod["metadata"]["name"].View(), subresource);
}

// Refused if the pod has changed, in which case the watch brings the change and the write is planned again.
kube::Request StatusWrite(api::Json pod, const json& status) {
  const json patch = {{"metadata", {{"resourceVersion", pod["metadata"]["resourceVersion"].View()}}},
                      {"status", status}};
  return {.method = kube::Method::kPatch,
          .path = PodPath(pod, "status"),
          .body = patch.dump(-1, ' ', false, json::error_handler_t::replace),
          .content_type = kube::kStrategicMergePatch};
}

// The server first zeroes the grace period and then removes the pod, and a cancelled request can stop between the two.
bool AwaitsFinalDeletion(api::Json metadata) {
  return metadata["deletionTimestamp"] && (metadata["deletionGracePeriodSeconds"].Int() > 0 || !metadata["finalizers"]);
}

kube::Request FinalDeletion(api::Json pod) {
  const json options = {{"gracePeriodSeconds", 0}, {"preconditions", {{"uid", pod["metadata"]["uid"].View()}}}};
  return {.method = kube::Method::kDelete, .path = PodPath(pod), .body = options.dump()};
}

}  // namespace

Kubelet::Kubelet(kube::Loop& loop, kube::Transport& transport)
    : loop_(loop),
      transport_(transport),
      watcher_(loop, transport, Pods(), {.field_selector = "spec.nodeName!="},
               {.put = [this](api::Json pod) { Observe(pod); },
                .erase = [this](const api::Ref& pod) { lives_.erase(pod.uid); }}) {}

void Kubelet::Observe(api::Json pod) {
  const auto [entry, is_new] = lives_.try_emplace(pod["metadata"]["uid"].String());
  Life& life = entry->second;
  if (is_new) {
    life.started = loop_.Now();
    ++pods_seen_;
    life.ip = fmt::format("10.244.{}.{}", pods_seen_ / 256 % 256, pods_seen_ % 256);
  }
  life.next.Cancel();

  const std::string_view phase = pod["status"]["phase"].View();
  if (phase == "Succeeded" || phase == "Failed") {
    if (AwaitsFinalDeletion(pod["metadata"])) WriteAfter({}, life, FinalDeletion(pod));
  } else if (phase != "Running" && !pod["metadata"]["deletionTimestamp"]) {
    WriteAfter({}, life, StatusWrite(pod, RunningStatus(pod, life.started, life.ip)));
  } else if (const std::optional<PodEnd> end = EndOf(pod, life.started)) {
    WriteAfter(std::max(end->at - loop_.Now(), Duration::zero()), life,
               StatusWrite(pod, FinalStatus(pod, life.started, *end)));
  }
}

void Kubelet::WriteAfter(Duration delay, Life& life, const kube::Request& request) {
  life.next = loop_.After(delay, [this, &life, request] {
    life.next = transport_.Send(request, [this, &life, request](const kube::Reply& reply) {
      if (reply.ok() || reply.code == 404 || reply.code == 409) return;
      LogWarning(fmt::format("{}: {}", request.path, reply.Describe()));
      if (reply.transient()) WriteAfter(std::chrono::seconds(1), life, request);
    });
  });
}

}  // namespace berth::sandbox
