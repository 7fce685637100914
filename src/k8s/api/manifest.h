#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/limit_range.h"
#include "k8s/api/object.h"

namespace berth::api {

// What the pods that workloads make may come to, as JSON: as much as a file that had them written out.
inline constexpr size_t kMaxMadeBytes = size_t{256} << 20;

// The pods that a batch Job, Deployment or ReplicaSet would start with.
struct PodBatch {
  // Their controller. For a Deployment it is a ReplicaSet of the same name, whose own controller is the Deployment.
  Workload workload;
  // Named NAME-0, NAME-1 and so on.
  std::vector<Pod> pods;
};

struct Manifests {
  // In the order read, with lists flattened.
  std::vector<Object> objects;
  // Of the workloads that no cluster has stored yet.
  std::vector<PodBatch> batches;
  // The claims that pods' ephemeral volumes describe. Each names its pod as controller, without a uid.
  std::vector<PersistentVolumeClaim> ephemeral_claims;
  std::vector<LimitRange> limit_ranges;
  // The scheduler's configuration in Volcano's ConfigMap, if that was read.
  std::optional<std::string> volcano_config;
  // Each "file:line: text".
  std::vector<std::string> warnings;
};

// How to read a namespaced type that Blank does not know. Either function may be null. Both throw FieldError.
struct Extension {
  Type type;
  Object (*decode)(Json json, Meta meta, Type type) = nullptr;
  // The objects that its controller would make of one that no cluster has stored yet, as JSON.
  std::vector<std::string> (*expand)(Json json, const Meta& meta) = nullptr;
};

// The path itself, unless it is a folder: then its .json, .yaml and .yml files, by name.
Result<std::vector<std::string>> FilesAt(const std::string& path);

// Reads files, folders (their .json, .yaml and .yml files, by name) and "-" for standard input, as kubectl does.
// Objects without a namespace get `default_namespace`. Kinds that berth does not read are passed over.
//
// The first bad object is an error of the form "file:line: Kind name: field: cause". That includes misspelt fields and
// values that an API server would refuse, which are only warnings in an object that has a resourceVersion.
Result<Manifests> ReadManifests(const std::vector<std::string>& paths, std::string_view default_namespace = "default",
                                std::span<const Extension> extensions = {});

// The same for `text`, which messages call `file`.
Result<Manifests> ParseManifests(std::string_view text, std::string_view file = "text",
                                 std::string_view default_namespace = "default",
                                 std::span<const Extension> extensions = {});

}  // namespace berth::api
