#include <fmt/format.h>

#include "core/engine/engine.h"
#include "tools/doctor/checks.h"

namespace berth::doctor {

void CheckQuotas(Examination& exam, const std::string& dra_version) {
  core::Engine engine;
  const auto read = [&](std::string_view version, std::string_view kind, std::string_view plural) {
    return exam.ListIfServed("quotas", {std::string(version), std::string(plural)}, [&](api::Json json) {
      if (Result<api::Object> object = api::Decode({version, kind}, json)) engine.Put(*std::move(object));
    });
  };
  const bool listed = read("scheduling.volcano.sh/v1beta1", "Queue", "queues") && read("v1", "Node", "nodes") &&
                      (dra_version.empty() || (read(dra_version, "DeviceClass", "deviceclasses") &&
                                               read(dra_version, "ResourceSlice", "resourceslices")));
  if (!listed) return;
  const size_t before = exam.findings().size();
  for (const core::QueueView& queue : engine.DescribeNamespace("", exam.client().loop().Now()).queues) {
    if (queue.warning.empty()) continue;
    exam.Add(
        "quotas", Finding::Level::kWarning, fmt::format("Queue {}: {}", queue.name, queue.warning),
        "Check the spelling: such a quota bounds nothing and promises nothing. For GPUs of any kind, write gpu/all.");
  }
  if (exam.findings().size() == before)
    exam.Add("quotas", Finding::Level::kOk, "no quota names a resource that the nodes lack");
}

}  // namespace berth::doctor
