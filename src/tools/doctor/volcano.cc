// What is left running of Volcano.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/string_map.h"
#include "tools/doctor/checks.h"

namespace berth::doctor {
namespace {

struct Component {
  std::string_view check;
  // The value of its label `app`, and the name of its Lease.
  std::string_view app;
  std::string_view lease;
  std::string_view name;
  std::string_view consequence;
};

constexpr auto kComponents = std::to_array<Component>({
    {"volcano-scheduler", "volcano-scheduler", "volcano", "Volcano's scheduler",
     "berth leaves it the pods with schedulerName volcano"},
    {"volcano-controllers", "volcano-controller", "vc-controller-manager", "Volcano's controller manager",
     "it goes on running the Jobs"},
});

struct Signs {
  std::vector<std::string> evidence;
  std::string stop = "Stop it.";
};

// By the label `app`. Nothing if something could not be listed.
std::optional<StringMap<Signs>> FindSigns(Examination& exam) {
  const kube::Selection labelled{.label_selector = "app in (volcano-scheduler,volcano-controller,volcano-admission)"};
  StringMap<Signs> signs;
  const auto of = [&](api::Json object) -> Signs& { return signs[object["metadata"]["labels"]["app"].String()]; };
  const auto visit_deployment = [&](api::Json each) {
    if (each["spec"]["replicas"].Int(1) == 0) return;
    of(each).evidence.push_back("Deployment " + KeyIn(each));
    of(each).stop = fmt::format("Stop it: kubectl -n {} scale deployment {} --replicas=0",
                                each["metadata"]["namespace"].View(), each["metadata"]["name"].View());
  };
  const auto visit_pod = [&](api::Json pod) {
    if (pod["status"]["phase"].View() == "Running") of(pod).evidence.push_back("pod " + KeyIn(pod));
  };
  const auto visit_lease = [&](api::Json lease) {
    constexpr Duration kClockSkew = std::chrono::seconds(10);
    const api::Json spec = lease["spec"];
    const auto* owner = std::ranges::find(kComponents, lease["metadata"]["name"].View(), &Component::lease);
    if (owner == kComponents.end() || spec["holderIdentity"].View().empty()) return;
    const Instant lapse = spec["renewTime"].Time().value_or(Instant()) + kClockSkew +
                          std::chrono::seconds(spec["leaseDurationSeconds"].Int(15));
    if (lapse > exam.client().loop().Now()) signs[std::string(owner->app)].evidence.push_back("Lease " + KeyIn(lease));
  };
  const bool listed = exam.List("volcano", {"apps/v1", "deployments"}, labelled, visit_deployment) &&
                      exam.List("volcano", {"v1", "pods"}, labelled, visit_pod) &&
                      exam.List("volcano", {"coordination.k8s.io/v1", "leases"}, {.ns = "volcano-system"}, visit_lease);
  return listed ? std::optional(std::move(signs)) : std::nullopt;
}

void CheckWebhooks(Examination& exam, bool server_stopped) {
  constexpr std::string_view kCheck = "volcano-webhooks";
  std::vector<std::string> found;
  for (const char* plural : {"mutatingwebhookconfigurations", "validatingwebhookconfigurations"}) {
    const auto visit = [&](api::Json configuration) {
      const auto volcanos = [](api::Json hook) { return hook["name"].View().ends_with(".volcano.sh"); };
      if (KeyIn(configuration).starts_with("volcano-admission") ||
          std::ranges::any_of(configuration["webhooks"].Items(), volcanos)) {
        found.push_back(fmt::format("{}/{}", plural, KeyIn(configuration)));
      }
    };
    if (!exam.List(kCheck, {"admissionregistration.k8s.io/v1", plural}, {}, visit)) return;
  }
  if (found.empty()) return exam.Add(kCheck, Finding::Level::kOk, "none of Volcano's webhooks is registered");
  exam.Add(kCheck, server_stopped ? Finding::Level::kProblem : Finding::Level::kWarning,
           fmt::format("Volcano's webhooks are registered ({}), and {}", Few(found),
                       server_stopped ? "their server is not running, so the writes that they cover can fail"
                                      : "may refuse objects that berth accepts"),
           fmt::format("Once Volcano is stopped, save them for the way back and run: kubectl delete {}",
                       fmt::join(found, " ")));
}

}  // namespace

void CheckVolcano(Examination& exam) {
  std::optional<StringMap<Signs>> signs = FindSigns(exam);
  for (const Component& component : kComponents) {
    if (!signs) break;
    const Signs& own = (*signs)[std::string(component.app)];
    if (own.evidence.empty()) {
      exam.Add(component.check, Finding::Level::kOk, fmt::format("{} is not running", component.name));
    } else {
      exam.Add(component.check, Finding::Level::kProblem,
               fmt::format("{} is live ({}), so {}", component.name, Few(own.evidence), component.consequence),
               own.stop);
    }
  }
  CheckWebhooks(exam, signs && !signs->contains("volcano-admission"));
}

}  // namespace berth::doctor
