#include "model/tuning/profile_files.h"

#include <fmt/format.h>

#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/manifest.h"
#include "k8s/api/spelling.h"
#include "k8s/api/yaml.h"

namespace berth::tuning {
namespace {

class ProfileCollector {
 public:
  Result<> Add(const Result<api::Documents>& read, std::string_view file) {
    if (!read) return std::unexpected(read.error());
    found_.warnings.insert(found_.warnings.end(), read->warnings.begin(), read->warnings.end());
    for (const api::Document& document : read->documents) {
      const Result<api::Json> root = parser_.Parse(document.json);
      if (!root) return Fail(fmt::format("{}:{}: {}", file, document.LineOf(""), root.error().message));
      if (Result<> added = AddValue(*root, {}, document, file); !added) return added;
    }
    return {};
  }

  Result<ProfileFiles> Finish() {
    if (found_.profiles.empty() && found_.tuned.objects().empty())
      return Fail("the input has no PerformanceProfile and no Tuned object");
    for (size_t later = 1; later < found_.profiles.size(); ++later) {
      for (size_t earlier = 0; earlier < later; ++earlier) {
        const Result<> apart = CheckApart(found_.profiles[earlier], found_.profiles[later]);
        if (!apart) return std::unexpected(apart.error());
      }
    }
    return std::move(found_);
  }

 private:
  // An object or a list of them. `type` is what the enclosing list implies.
  Result<> AddValue(api::Json value, api::Type type, const api::Document& document, std::string_view file) {
    try {
      if (!value.is_object()) value.Reject("expected a Kubernetes object, which is a mapping with apiVersion and kind");
      type = {.api_version = value["apiVersion"].View(type.api_version), .kind = value["kind"].View(type.kind)};
      if (type.kind == kTunedKind) {
        if (type.api_version != kTunedV1) value["apiVersion"].Reject(fmt::format("must be {}", kTunedV1));
        TunedObject tuned = DecodeTuned(value);
        tuned.origin = fmt::format("{}:{}: {}", file, document.LineOf(value.Path()), tuned.origin);
        found_.tuned.Put(std::move(tuned));
        return {};
      }
      if (!type.kind.ends_with("List")) {
        AddObject(value, type);
        return {};
      }
      type.kind.remove_suffix(std::string_view("List").size());
      for (const api::Json& item : value["items"].Items()) {
        if (Result<> added = AddValue(item, type, document, file); !added) return added;
      }
      return {};
    } catch (const api::FieldError& error) {
      return Fail(
          fmt::format("{}:{}: {}", file, document.LineOf(error.path()), api::DescribeError(type.kind, value, error)));
    }
  }

  void AddObject(api::Json object, api::Type type) {
    if (type.kind.empty()) object["kind"].Reject("is required");
    if (type.kind == "Node") found_.nodes.push_back(api::DecodeMeta(object["metadata"], ""));
    if (type.api_version == kTunedV1 && type.kind != "Profile")
      object["kind"].Reject(fmt::format("unknown kind; did you mean \"{}\"?", kTunedKind));
    if (type.kind != kProfileKind) {
      if (!api::IsMisspelling(type.kind, kProfileKind)) return;
      object["kind"].Reject(fmt::format("unknown kind; did you mean \"{}\"?", kProfileKind));
    }
    if (type.api_version != kProfileV1 && type.api_version != kProfileV2) {
      object["apiVersion"].Reject(fmt::format("must be {} or {}", kProfileV2, kProfileV1));
    }
    found_.profiles.push_back(DecodeProfile(object, type.api_version));
  }

  [[nodiscard]] Result<> CheckApart(const Profile& a, const Profile& b) const {
    if (a.name == b.name) return Fail(fmt::format("{} {} is given twice", kProfileKind, a.name));
    const auto clash = [&](const std::string& what) {
      return Fail(
          fmt::format("{} {}: spec.nodeSelector: it and profile {} both match {}; a node can have only one profile",
                      kProfileKind, b.name, a.name, what));
    };
    if (a.node_selector == b.node_selector) return clash("the same nodes");
    for (const api::Meta& node : found_.nodes) {
      if (Selects(a.node_selector, node.labels) && Selects(b.node_selector, node.labels))
        return clash("node " + node.name);
    }
    return {};
  }

  api::JsonParser parser_;
  ProfileFiles found_;
};

}  // namespace

Result<ProfileFiles> ReadProfiles(const std::vector<std::string>& paths) {
  ProfileCollector collector;
  for (const std::string& path : paths) {
    const Result<std::vector<std::string>> files = api::FilesAt(path);
    if (!files) return std::unexpected(files.error());
    for (const std::string& file : *files) {
      const Result<> added = collector.Add(api::ReadDocuments(file), api::DisplayName(file));
      if (!added) return std::unexpected(added.error());
    }
  }
  return collector.Finish();
}

Result<ProfileFiles> ParseProfiles(std::string_view text) {
  ProfileCollector collector;
  const Result<> added = collector.Add(api::ParseDocuments(text, "text"), "text");
  if (!added) return std::unexpected(added.error());
  return collector.Finish();
}

Result<NodeTuning> ProfileFiles::TuningWith(const Profile* profile) const {
  NodeTuning tuning;
  if (profile != nullptr) tuning.profile = *profile;
  const Recommendation* chosen = nullptr;
  if (nodes.size() == 1) {
    chosen = tuned.For(nodes.front().labels, profile != nullptr);
  } else {
    for (const Recommendation* each : tuned.Candidates(profile != nullptr)) {
      if (chosen != nullptr && chosen->profile != each->profile) {
        return Fail(fmt::format("the input recommends both {} and {}; add the Node to it, so that its labels decide",
                                chosen->profile, each->profile));
      }
      if (chosen == nullptr) chosen = each;
    }
  }
  if (chosen == nullptr && profile != nullptr) return tuning;
  if (chosen == nullptr) {
    for (const auto& [key, object] : tuned.objects()) {
      if (const std::string problem = tuned.ProblemOf(object); !problem.empty()) return Fail(problem);
    }
    return Fail("no Tuned object of the input recommends a profile for this node");
  }
  if (!chosen->custom) return std::unexpected(chosen->custom.error());
  tuning.custom = *chosen->custom;
  return tuning;
}

Result<NodeTuning> ReadNodeTuning(const std::vector<std::string>& paths, std::vector<std::string>& warnings) {
  const Result<ProfileFiles> read = ReadProfiles(paths);
  if (!read) return std::unexpected(read.error());
  if (read->profiles.size() > 1) {
    return Fail(fmt::format("the input has {} profiles, and a node can have only one", read->profiles.size()));
  }
  warnings.insert(warnings.end(), read->warnings.begin(), read->warnings.end());
  return read->TuningWith(read->profiles.empty() ? nullptr : &read->profiles.front());
}

}  // namespace berth::tuning
