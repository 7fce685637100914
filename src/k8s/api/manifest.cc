#include "k8s/api/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/spelling.h"
#include "k8s/api/volcano_config_map.h"
#include "k8s/api/yaml.h"

namespace berth::api {
namespace {

// The most that Kubernetes supports in one cluster.
constexpr int64_t kMaxBatchedPods = 150'000;
constexpr size_t kMaxObjects = 1'000'000;
constexpr std::string_view kStaysSuspended =
    "it is suspended and has no scheduling.volcano.sh/queue-name, so its pods are not planned";

std::string_view GroupOf(std::string_view api_version) {
  const size_t slash = api_version.find('/');
  return slash == std::string_view::npos ? "" : api_version.substr(0, slash);
}

// Throws if a type that berth does not read is a mistake for one that it does. Other projects reuse names such as Job
// and Queue in groups of their own.
void RejectMistakenType(Type type, Json json, std::span<const Extension> extensions) {
  if (!IsPrintableAscii(type.kind)) json["kind"].Reject("has characters that are not ASCII");
  const std::string_view group = GroupOf(type.api_version);
  std::vector<std::string_view> versions;
  bool mistaken = false;
  std::vector<Type> types = KnownTypes();
  for (const Extension& each : extensions) {
    if (each.decode != nullptr) types.push_back(each.type);
  }
  for (const Type& known : types) {
    if (known.api_version == type.api_version && IsMisspelling(type.kind, known.kind)) {
      json["kind"].Reject(fmt::format("unknown kind; did you mean \"{}\"?", known.kind));
    }
    if (known.kind != type.kind) continue;
    versions.push_back(known.api_version);
    const std::string_view known_group = GroupOf(known.api_version);
    mistaken = mistaken || group == known_group || !group.contains('.') || IsMisspelling(group, known_group);
  }
  if (mistaken) {
    json["apiVersion"].Reject(
        fmt::format("berth reads this kind as {}, not {}", fmt::join(versions, " or "), type.api_version));
  }
}

// Whether its pods are yet to be made, and are simply copies of its template.
bool IsPodBatch(Type type, Json json) {
  const bool replicated = type.api_version == "apps/v1" && (type.kind == "Deployment" || type.kind == "ReplicaSet");
  const bool job = type.api_version == "batch/v1" && type.kind == "Job";
  return (replicated || job) && !json["metadata"]["resourceVersion"];
}

bool NamesAQueue(Json metadata) {
  return std::ranges::any_of(std::array{metadata["annotations"], metadata["labels"]}, [](Json settings) {
    return settings["scheduling.volcano.sh/queue-name"] || settings["volcano.sh/queue-name"];
  });
}

// The scheduler resumes such a Job once all of its first pods fit.
bool AsksForAdmission(Json job) {
  const Json spec = job["spec"];
  return spec["suspend"].Bool() && (NamesAQueue(job["metadata"]) || NamesAQueue(spec["template"]["metadata"]));
}

int32_t InitialPodCount(Type type, Json json) {
  const Json spec = json["spec"];
  if (!spec["template"]) return 0;
  if (type.kind != "Job") return DecodeCount(spec["replicas"], 1);
  const int32_t parallelism = DecodeCount(spec["parallelism"], 1);
  if (spec["suspend"].Bool() && !AsksForAdmission(json)) return 0;
  return std::min(parallelism, DecodeCount(spec["completions"], parallelism));
}

Meta MetaOfMember(const Workload& workload, Json spec, int32_t index) {
  const Json metadata = spec["template"]["metadata"];
  Meta meta{.ns = workload.meta.ns,
            .name = fmt::format("{}-{}", workload.meta.name, index),
            .labels = DecodeLabels(metadata["labels"]),
            .annotations = DecodeLabels(metadata["annotations"]),
            .controller = Owner{.kind = workload.kind, .name = workload.meta.name}};
  if (workload.kind != "Job") return meta;
  meta.labels["job-name"] = meta.labels["batch.kubernetes.io/job-name"] = workload.meta.name;
  if (spec["completionMode"].View() == "Indexed") {
    constexpr const char* kIndex = "batch.kubernetes.io/job-completion-index";
    meta.labels[kIndex] = meta.annotations[kIndex] = std::to_string(index);
  }
  return meta;
}

// Why a plan may be wrong for want of this object, or nothing.
std::string_view CaveatOf(Type type, Json json) {
  static constexpr std::string_view kPodMakers[] = {
      "CronJob",     "DaemonSet",  "Job",     "JobFlow",    "MPIJob",
      "PyTorchJob",  "RayCluster", "RayJob",  "RayService", "ReplicationController",
      "StatefulSet", "TFJob",      "TrainJob"};
  if (IsPodBatch(type, json) && json["spec"]["suspend"].Bool() && !AsksForAdmission(json)) return kStaysSuspended;
  // In a cluster, it has already had its effect on the pods.
  if (json["metadata"]["resourceVersion"] || IsPodBatch(type, json)) return {};
  if (std::ranges::find(kPodMakers, type.kind) != std::end(kPodMakers)) {
    return "its pods are not planned, because only its controller can make them; give them as Pod objects";
  }
  if (type.kind == "ResourceQuota") return "it is not applied to the pods";
  if (type.kind == "Queue" || type.kind == "PodGroup") return Blank(type) ? "" : "berth does not read its API group";
  return {};
}

class ManifestReader {
 public:
  ManifestReader(std::string_view default_namespace, std::span<const Extension> extensions)
      : default_namespace_(default_namespace), extensions_(extensions) {}

  Result<> Read(const Result<Documents>& documents, std::string_view file) {
    if (!documents) return std::unexpected(documents.error());
    file_ = file;
    manifests_.warnings.insert(manifests_.warnings.end(), documents->warnings.begin(), documents->warnings.end());
    if (documents->documents.empty()) manifests_.warnings.push_back(file_ + ": the file has no document");
    for (const Document& document : documents->documents) {
      document_ = &document;
      const Result<Json> json = parser_.Parse(document.json);
      if (!json) return Fail(fmt::format("{}:{}: {}", file_, document.LineOf(""), json.error().message));
      if (Result<> read = ReadValue(*json, {}); !read) return read;
    }
    return {};
  }

  Manifests Take() { return std::move(manifests_); }

 private:
  // An object or a list of them. `type` is what the enclosing list implies.
  Result<> ReadValue(Json json, Type type) {
    try {
      if (!json.is_object()) json.Reject("expected a Kubernetes object, which is a mapping with apiVersion and kind");
      if (json["kind"] || json["apiVersion"]) {
        type = {};
        type.kind = json["kind"].View();
        type.api_version = json["apiVersion"].View();
      }
      if (json["items"] || type.kind == "List") return ReadList(json, type);
      if (type.kind.empty()) json["kind"].Reject("is required");
      if (type.api_version.empty()) json["apiVersion"].Reject("is required");
      for (const Extension& each : extensions_) {
        if (type.kind != each.type.kind || type.api_version != each.type.api_version) continue;
        ReadExtension(json, each);
        return {};
      }
      if (Blank(type) || IsPodBatch(type, json)) {
        ReadObject(json, type);
      } else if (type.api_version == "v1" && type.kind == "ConfigMap") {
        ReadConfigMap(json);
      } else if (type.api_version == kLimitRangeType.api_version && type.kind == kLimitRangeType.kind) {
        manifests_.limit_ranges.push_back(DecodeLimitRange(json, ReadMeta(json["metadata"], true)));
      } else {
        RejectMistakenType(type, json, extensions_);
      }
      if (const std::string_view caveat = CaveatOf(type, json); !caveat.empty()) {
        manifests_.warnings.push_back(Locate(type, json, FieldError(json.Path(), std::string(caveat))));
      }
      return {};
    } catch (const FieldError& error) {
      return Fail(Locate(type, json, error));
    }
  }

  Result<> ReadList(Json json, Type type) {
    if (type.kind.ends_with("List")) type.kind.remove_suffix(std::string_view("List").size());
    for (const Json& item : json["items"].Items()) {
      if (Result<> read = ReadValue(item, type); !read) return read;
    }
    return {};
  }

  void ReadObject(Json json, Type type) {
    if (manifests_.objects.size() >= kMaxObjects) json.Reject(fmt::format("more than {} objects", kMaxObjects));
    const std::vector<FieldError> doubts = parser_.Review([&] {
      const bool batch = IsPodBatch(type, json);
      Meta meta = ReadMeta(json["metadata"], batch || IsNamespaced(type));
      if (batch) ReadBatch(json, type, meta);
      if (type.kind == "Deployment") return;
      const Object& object = manifests_.objects.emplace_back(DecodeWithMeta(type, json, std::move(meta)));
      if (const Pod* pod = std::get_if<Pod>(&object)) ReadEphemeralClaims(json["spec"]["volumes"], *pod);
    });
    Heed(doubts, type, json);
  }

  void Heed(const std::vector<FieldError>& doubts, Type type, Json json) {
    for (const FieldError& doubt : doubts) {
      if (json["metadata"]["resourceVersion"].View().empty()) throw FieldError(doubt);
      manifests_.warnings.push_back(Locate(type, json, doubt));
    }
  }

  void ReadExtension(Json json, const Extension& extension) {
    if (manifests_.objects.size() >= kMaxObjects) json.Reject(fmt::format("more than {} objects", kMaxObjects));
    const bool expands = extension.expand != nullptr && !json["metadata"]["resourceVersion"];
    if (!expands && extension.decode == nullptr) return;
    std::vector<std::string> texts;
    const std::vector<FieldError> doubts = parser_.Review([&] {
      const Meta meta = ReadMeta(json["metadata"], true);
      if (extension.decode != nullptr) manifests_.objects.push_back(extension.decode(json, meta, extension.type));
      if (expands) texts = extension.expand(json, meta);
    });
    Heed(doubts, extension.type, json);
    if (expands && texts.empty() && json["spec"]["suspend"].Bool()) {
      manifests_.warnings.push_back(
          Locate(extension.type, json, FieldError(json.Path(), std::string(kStaysSuspended))));
    }
    size_t bytes = 0;
    for (const std::string& text : texts) bytes += text.size();
    CountBatchedPods(json["spec"], std::ssize(texts), bytes);
    JsonParser parser;
    for (const std::string& text : texts) {
      const Result<Json> made = parser.Parse(text);
      if (!made) json.Reject(made.error().message);
      const Type type{.api_version = (*made)["apiVersion"].View(), .kind = (*made)["kind"].View()};
      const Object& object = manifests_.objects.emplace_back(DecodeOrThrow(type, *made));
      if (const Pod* pod = std::get_if<Pod>(&object)) ReadEphemeralClaims((*made)["spec"]["volumes"], *pod);
    }
  }

  void CountBatchedPods(Json spec, int64_t count, size_t bytes) {
    batched_pods_ += count;
    batched_bytes_ += bytes;
    if (batched_pods_ > kMaxBatchedPods) {
      spec.Reject(fmt::format("the workloads so far make more than {} pods", kMaxBatchedPods));
    }
    if (batched_bytes_ > kMaxMadeBytes) {
      spec.Reject(fmt::format("the workloads so far make more than {} MiB of pods", kMaxMadeBytes >> 20));
    }
  }

  void ReadConfigMap(Json json) {
    if (json["metadata"]["name"].View() != kVolcanoConfigMap) return;
    if (DecodeMeta(json["metadata"], default_namespace_).ns != kVolcanoConfigNamespace) return;
    manifests_.volcano_config = json["data"][kVolcanoConfigKey].String();
  }

  Meta ReadMeta(Json metadata, bool namespaced) {
    Meta meta = DecodeMeta(metadata, namespaced ? default_namespace_ : "");
    // A number stands in for the random suffix that an API server would add.
    if (const std::string_view prefix = metadata["generateName"].View(); meta.name.empty() && !prefix.empty()) {
      meta.name = fmt::format("{}{}", prefix, ++generated_names_[KeyOf(meta.ns, prefix)]);
    }
    if (meta.name.empty()) metadata["name"].Reject("is required");
    if (meta.name.contains('/')) metadata["name"].Reject("must not contain a slash");
    if (meta.ns.contains('/')) metadata["namespace"].Reject("must not contain a slash");
    return meta;
  }

  void ReadBatch(Json json, Type type, Meta& meta) {
    const Json spec = json["spec"];
    const int32_t count = InitialPodCount(type, json);
    if (AsksForAdmission(json))
      meta.annotations.emplace("scheduling.volcano.sh/group-min-member", std::to_string(count));
    PodBatch batch{.workload = {.meta = meta, .kind = type.kind == "Job" ? "Job" : "ReplicaSet"}};
    if (type.kind == "Deployment") batch.workload.meta.controller = {.kind = "Deployment", .name = meta.name};
    CountBatchedPods(spec, count, count * (spec["template"].Dump().size() + meta.key().size()));
    for (int32_t index = 0; index < count; ++index) {
      batch.pods.push_back(DecodePod(spec["template"], MetaOfMember(batch.workload, spec, index)));
      ReadEphemeralClaims(spec["template"]["spec"]["volumes"], batch.pods.back());
    }
    manifests_.batches.push_back(std::move(batch));
  }

  void ReadEphemeralClaims(Json volumes, const Pod& pod) {
    for (const Json& volume : volumes.Items()) {
      const Json claim = volume["ephemeral"]["volumeClaimTemplate"];
      if (!claim) continue;
      Meta meta = DecodeMeta(claim["metadata"], pod.meta.ns);
      meta.name = pod.meta.name + "-" + volume["name"].String();
      meta.controller = {.kind = "Pod", .name = pod.meta.name};
      manifests_.ephemeral_claims.push_back(DecodePersistentVolumeClaim(claim, std::move(meta)));
    }
  }

  [[nodiscard]] std::string Locate(Type type, Json object, const FieldError& error) const {
    return fmt::format("{}:{}: {}", file_, document_->LineOf(error.path()), DescribeError(type.kind, object, error));
  }

  std::string_view default_namespace_;
  std::span<const Extension> extensions_;
  JsonParser parser_;
  StringMap<int> generated_names_;
  int64_t batched_pods_ = 0;
  size_t batched_bytes_ = 0;
  Manifests manifests_;
  // What is being read.
  std::string file_;
  const Document* document_ = nullptr;
};

}  // namespace

Result<std::vector<std::string>> FilesAt(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (path == "-" || !fs::is_directory(path, error)) return std::vector{path};
  std::vector<std::string> files;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path extension = entry->path().extension();
    std::error_code unreadable;  // Reported when the file is read.
    if ((extension == ".json" || extension == ".yaml" || extension == ".yml") && !entry->is_directory(unreadable)) {
      files.push_back(entry->path().string());
    }
  }
  if (error) return Fail(path + ": " + error.message());
  if (files.empty()) return Fail(path + ": the folder has no .json, .yaml or .yml file");
  std::ranges::sort(files);
  return files;
}

Result<Manifests> ReadManifests(const std::vector<std::string>& paths, std::string_view default_namespace,
                                std::span<const Extension> extensions) {
  ManifestReader reader(default_namespace, extensions);
  for (const std::string& path : paths) {
    const Result<std::vector<std::string>> files = FilesAt(path);
    if (!files) return std::unexpected(files.error());
    for (const std::string& file : *files) {
      if (const Result<> read = reader.Read(ReadDocuments(file), DisplayName(file)); !read) {
        return std::unexpected(read.error());
      }
    }
  }
  return reader.Take();
}

Result<Manifests> ParseManifests(std::string_view text, std::string_view file, std::string_view default_namespace,
                                 std::span<const Extension> extensions) {
  ManifestReader reader(default_namespace, extensions);
  if (const Result<> read = reader.Read(ParseDocuments(text, file), file); !read) return std::unexpected(read.error());
  return reader.Take();
}

}  // namespace berth::api
