#include "agent/tuning/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "agent/tuning/boot.h"
#include "agent/tuning/kubelet.h"
#include "agent/tuning/record.h"
#include "agent/tuning/wanted.h"
#include "model/tuning/kernel_args.h"
#include "model/tuning/kubelet_config.h"

namespace berth::agent {
namespace {

using Verdict = Finding::Verdict;

Finding Compared(std::string setting, const std::string& wanted, const std::string& actual) {
  return {std::move(setting), wanted, actual, wanted == actual ? Verdict::kOk : Verdict::kDiffers};
}

Finding Inspect(const System& system, const Item& item, bool refused) {
  const Result<KnobValue> actual = ReadKnob(system, item.knob);
  if (item.knob.kind == Knob::Kind::kFile) {
    const std::string_view otherwise = !actual ? "unreadable" : (*actual ? "different" : "missing");
    return Compared(item.knob.name, "as rendered",
                    std::string(actual && item.MetBy(*actual) ? "as rendered" : otherwise));
  }
  Finding finding{.setting = item.family.empty() ? item.knob.Describe() : item.family, .wanted = *item.value};
  if (!actual) {
    const bool optional = item.need == tuning::Need::kIfPresent || item.need == tuning::Need::kIfAccepted;
    finding.actual = "absent";
    finding.verdict = optional ? Verdict::kUnavailable : Verdict::kDiffers;
    return finding;
  }
  finding.actual = actual->value_or("");
  if (item.MetBy(*actual)) return finding;
  finding.verdict = refused && item.need == tuning::Need::kIfAccepted ? Verdict::kUnavailable : Verdict::kDiffers;
  if (finding.verdict == Verdict::kUnavailable) finding.actual += ", and refuses a change";
  if (item.family.contains('*')) finding.actual += " (" + item.knob.name + ")";
  return finding;
}

std::set<Knob> RefusedKnobs(const Host& host) {
  std::set<Knob> refused;
  const std::optional<UndoRecord> record = LoadRecord(host).value_or(std::nullopt);
  if (!record || record->boot_id != host.BootId()) return refused;
  for (const UndoRecord::Entry& entry : record->entries) {
    if (entry.refused) refused.insert(entry.knob);
  }
  return refused;
}

void InspectKubelet(const KubeletSetup& kubelet, const tuning::Profile& profile, std::vector<Finding>& all) {
  const std::optional<std::string> policy = kubelet.SavedCpuPolicy();
  all.push_back(Compared("the kubelet's CPU manager policy",
                         tuning::KubeletConfigOf(profile)["cpuManagerPolicy"].get<std::string>(),
                         policy.value_or("unknown")));
  if (!policy) all.back().verdict = Verdict::kUnavailable;
  if (kubelet.reset_pending()) all.push_back(Compared("the kubelet's restart", "done", "pending"));
}

}  // namespace

Result<Findings> CheckHost(const System& system, const TuningOptions& options, const tuning::NodeTuning& target,
                           const tuning::Hardware& hardware) {
  const KubeletSetup kubelet(system, options);
  const Result<Wanted> wanted = WantedOn(system, kubelet, target, hardware);
  if (!wanted) return std::unexpected(wanted.error());
  Findings findings{.warnings = wanted->warnings};
  std::vector<Finding>& all = findings.all;

  const std::set<std::string> running = RunningFeatures(system);
  for (const std::string& feature : BootFeatures(target.KernelArgs(&hardware), target.kernel())) {
    all.push_back(Compared("boot with " + feature, "yes", running.contains(feature) ? "yes" : "no"));
  }
  const std::set<Knob> refused = RefusedKnobs(system.host);
  for (const Item& item : wanted->items) {
    Finding finding = Inspect(system, item, refused.contains(item.knob));
    const auto same = std::ranges::find(all, finding.setting, &Finding::setting);
    if (same == all.end()) {
      all.push_back(std::move(finding));
    } else if (finding.verdict > same->verdict) {
      *same = std::move(finding);
    }
  }
  if (target.profile) InspectKubelet(kubelet, *target.profile, all);
  return findings;
}

}  // namespace berth::agent
