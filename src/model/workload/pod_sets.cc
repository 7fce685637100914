#include "model/workload/pod_sets.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/encode.h"
#include "k8s/api/json.h"

namespace berth::workload {
namespace {

constexpr int64_t kPodSetsVersion = 1;

using JsonMembers = std::vector<std::string>;

std::string Braced(const JsonMembers& members) { return fmt::format("{{{}}}", fmt::join(members, ",")); }

JsonMembers PickMembers(api::Json object, std::initializer_list<std::string_view> keys) {
  JsonMembers members;
  for (const std::string_view key : keys) {
    if (const api::Json value = object[key]) members.push_back(fmt::format(R"("{}":{})", key, value.Dump()));
  }
  return members;
}

std::string TrimMetadata(api::Json metadata) {
  JsonMembers annotations;
  metadata["annotations"].ForEachField([&](std::string_view key, api::Json value) {
    if (key.contains("volcano.sh/") || key.starts_with("berth.dev/")) {
      annotations.push_back(api::Quote(key) + ":" + value.Dump());
    }
  });
  JsonMembers members = PickMembers(metadata, {"labels"});
  if (!annotations.empty()) members.push_back(R"("annotations":)" + Braced(annotations));
  return Braced(members);
}

// Volumes are left out, since their claims may be made along with the pods.
std::string TrimSpec(api::Json spec) {
  JsonMembers members =
      PickMembers(spec, {"schedulerName", "priorityClassName", "preemptionPolicy", "runtimeClassName",
                         "activeDeadlineSeconds", "hostNetwork", "hostUsers", "nodeSelector", "affinity", "tolerations",
                         "topologySpreadConstraints", "resources", "overhead", "resourceClaims"});
  for (const std::string_view list : {"initContainers", "containers"}) {
    JsonMembers containers;
    for (const api::Json& container : spec[list].Items()) {
      containers.push_back(
          Braced(PickMembers(container, {"name", "restartPolicy", "restartPolicyRules", "resources", "ports"})));
    }
    if (!containers.empty()) members.push_back(fmt::format(R"("{}":[{}])", list, fmt::join(containers, ",")));
  }
  return Braced(members);
}

std::string EncodePodSet(const PodSetText& set, api::Json pod) {
  JsonMembers members = {
      fmt::format(R"("count":{})", set.count),
      fmt::format(R"("pod":{{"metadata":{},"spec":{}}})", TrimMetadata(pod["metadata"]), TrimSpec(pod["spec"]))};
  if (!set.partition_label.empty()) {
    members.push_back(
        fmt::format(R"("partition":{{"label":{},"size":{}}})", api::Quote(set.partition_label), set.partition_size));
  }
  return Braced(members);
}

PodSet DecodePodSet(api::Json json, std::string_view ns) {
  const api::Json pod = json["pod"];
  api::Meta meta{.ns = std::string(ns),
                 .labels = api::DecodeLabels(pod["metadata"]["labels"]),
                 .annotations = api::DecodeLabels(pod["metadata"]["annotations"])};
  return {.count = api::DecodeCount(json["count"]),
          .pod = api::DecodePod(pod, std::move(meta)),
          .partition_label = json["partition"]["label"].String(),
          .partition_size = std::max(1, api::DecodeCount(json["partition"]["size"]))};
}

}  // namespace

Result<std::string> EncodePodSets(const std::vector<PodSetText>& sets) {
  api::JsonParser parser;
  JsonMembers encoded;
  for (const PodSetText& set : sets) {
    if (set.count <= 0) continue;
    const Result<api::Json> pod = parser.Parse(set.pod);
    if (!pod) return std::unexpected(pod.error());
    try {
      encoded.push_back(EncodePodSet(set, *pod));
    } catch (const api::FieldError& error) {
      return Fail(error.what());
    }
  }
  return fmt::format(R"({{"version":{},"sets":[{}]}})", kPodSetsVersion, fmt::join(encoded, ","));
}

Result<std::vector<PodSet>> DecodePodSets(std::string_view text, std::string_view ns) {
  api::JsonParser parser;
  const Result<api::Json> root = parser.Parse(text);
  if (!root) return std::unexpected(root.error());
  try {
    const api::Json version = (*root)["version"];
    if (version.Int() != kPodSetsVersion) version.Reject(fmt::format("must be {}", kPodSetsVersion));
    std::vector<PodSet> sets;
    for (const api::Json& json : (*root)["sets"].Items()) {
      if (PodSet set = DecodePodSet(json, ns); set.count > 0) sets.push_back(std::move(set));
    }
    return sets;
  } catch (const api::FieldError& error) {
    return Fail(error.what());
  }
}

}  // namespace berth::workload
