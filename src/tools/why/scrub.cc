#include "tools/why/scrub.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>

namespace berth::inspect {
namespace {

using Document = nlohmann::json;
using Words = std::initializer_list<std::string_view>;

bool IsOneOf(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

template <typename Keep>
void KeepFields(Document& object, const Keep& keep) {
  if (!object.is_object()) return;
  for (auto field = object.begin(); field != object.end();)
    field = keep(field.key()) ? std::next(field) : object.erase(field);
}

bool BearsOnScheduling(std::string_view annotation) {
  const std::string_view domain = annotation.substr(0, annotation.find('/'));
  return domain == "volcano.sh" || domain.ends_with(".volcano.sh") ||
         IsOneOf(domain, {"berth.dev",
                          "cordon.berth.dev",
                          "scheduling.k8s.io",
                          "scheduling.x-k8s.io",
                          "pod-group.scheduling.sigs.k8s.io",
                          "kueue.x-k8s.io",
                          "kai.scheduler",
                          "pod-group-name",
                          "gpu-fraction",
                          "gpu-memory",
                          "alpha.jobset.sigs.k8s.io",
                          "leaderworkerset.sigs.k8s.io",
                          "resource.kubernetes.io",
                          "volume.kubernetes.io",
                          "volume.beta.kubernetes.io",
                          "pv.kubernetes.io",
                          "storageclass.kubernetes.io",
                          "storageclass.beta.kubernetes.io",
                          "storage.alpha.kubernetes.io",
                          "sla-waiting-time"}) ||
         annotation == "kubernetes.io/config.mirror";
}

void ScrubWithin(Document& value) {
  if (value.is_array()) {
    for (Document& item : value) ScrubWithin(item);
  }
  if (!value.is_object()) return;
  KeepFields(value, [](std::string_view key) {
    return !IsOneOf(key, {"managedFields", "volumeAttributes", "mountOptions", "options", "gitRepo", "images", "data",
                          "attachmentMetadata", "ephemeralContainers", "ephemeralContainerStatuses"});
  });
  for (auto field = value.begin(); field != value.end(); ++field) {
    const std::string& key = field.key();
    if (key == "annotations") {
      KeepFields(*field, BearsOnScheduling);
    } else if (key == "parameters") {
      // Which ComputeDomain a claim joins is the one thing that berth reads of a driver's parameters.
      KeepFields(*field, [](std::string_view name) { return IsOneOf(name, {"apiVersion", "kind", "domainID"}); });
      if (!field->is_object()) *field = Document::object();
    } else if (IsOneOf(key, {"containers", "initContainers", "containerStatuses", "initContainerStatuses"})) {
      for (Document& container : *field) {
        KeepFields(container, [](std::string_view name) {
          return IsOneOf(name,
                         {"name", "resources", "allocatedResources", "ports", "restartPolicy", "restartPolicyRules"});
        });
      }
    } else if (!IsOneOf(key, {"labels", "matchLabels", "nodeSelector", "attributes", "capacity", "counters", "dra",
                              "minTaskMember"})) {
      // The keys of those maps are the user's own words, and not field names.
      ScrubWithin(*field);
    }
  }
}

}  // namespace

std::string Scrubbed(api::Type type, std::string_view object) {
  Document document = Document::parse(object, nullptr, false);
  if (!document.is_object()) return "null";
  ScrubWithin(document);
  document["apiVersion"] = type.api_version;
  document["kind"] = type.kind;
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace berth::inspect
