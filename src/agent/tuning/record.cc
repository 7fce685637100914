#include "agent/tuning/record.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "k8s/api/json.h"
#include "k8s/api/settings.h"

namespace berth::agent {
namespace {

constexpr int kRecordVersion = 1;
// In the order of Knob::Kind.
constexpr std::array<std::string_view, 7> kKnobKindWords = {"kernelFile", "file", "bootArgs", "defaultKernel",
                                                            "channels",   "unit", "priority"};

constexpr auto kRecordTexts = std::to_array<std::pair<const char*, std::string UndoRecord::*>>({
    {"profile", &UndoRecord::profile},
    {"revision", &UndoRecord::revision},
    {"bootID", &UndoRecord::boot_id},
    {"bootSettings", &UndoRecord::boot_settings},
    {"stagedIn", &UndoRecord::staged_in},
    {"kubeletStaged", &UndoRecord::kubelet_staged},
    {"kubeletStarted", &UndoRecord::kubelet_started},
});

UndoRecord DecodeUndoRecord(api::Json root) {
  if (root["version"].Int() != kRecordVersion) root["version"].Reject("is not one that this release of berth reads");
  UndoRecord record;
  for (const auto& [key, field] : kRecordTexts) record.*field = root[key].String();
  for (const api::Json& item : root["entries"].Items()) {
    UndoRecord::Entry& entry = record.entries.emplace_back();
    entry.knob = {api::ReadChoice<Knob::Kind>(item["kind"], kKnobKindWords), item["name"].String()};
    if (item["original"]) entry.original = item["original"].String();
    if (item["originalBase64"]) entry.original = FromBase64(item["originalBase64"].View());
    entry.fleeting = item["fleeting"].Bool();
    entry.refused = item["refused"].Bool();
    entry.outlived = item["outlived"].Bool();
  }
  for (const std::string& folder : root["folders"].Strings()) record.folders.insert(folder);
  for (const std::string& feature : root["addedFeatures"].Strings()) record.added_features.insert(feature);
  record.unfinished = root["unfinished"].Bool();
  record.made_sentinel = root["madeSentinel"].Bool();
  return record;
}

}  // namespace

std::string RecordPath(const Host& host) { return host.state_folder / "tuning.json"; }

Result<std::optional<UndoRecord>> LoadRecord(const Host& host) {
  const std::string path = RecordPath(host);
  if (!host.Has(path)) return std::nullopt;
  const auto unreadable = [&](std::string_view cause) {
    return Fail(fmt::format("{}: {}; nothing is changed without this record of the original settings", path, cause));
  };
  const Result<std::string> text = host.Read(path);
  if (!text) return std::unexpected(text.error());
  api::JsonParser parser;
  const Result<api::Json> root = parser.Parse(*text);
  if (!root) return unreadable(root.error().message);
  try {
    return DecodeUndoRecord(*root);
  } catch (const api::FieldError& error) {
    return unreadable(error.what());
  }
}

Result<> SaveRecord(const Host& host, const UndoRecord& record) {
  nlohmann::json root;
  root["version"] = kRecordVersion;
  for (const auto& [key, field] : kRecordTexts) root[key] = record.*field;
  for (const UndoRecord::Entry& entry : record.entries) {
    nlohmann::json& item = root["entries"].emplace_back();
    item["kind"] = kKnobKindWords.at(std::to_underlying(entry.knob.kind));
    item["name"] = entry.knob.name;
    // A file need not be UTF-8.
    if (entry.original && entry.knob.kind == Knob::Kind::kFile) {
      item["originalBase64"] = ToBase64(*entry.original);
    } else if (entry.original) {
      item["original"] = *entry.original;
    }
    if (entry.fleeting) item["fleeting"] = true;
    if (entry.refused) item["refused"] = true;
    if (entry.outlived) item["outlived"] = true;
  }
  root["folders"] = record.folders;
  root["addedFeatures"] = record.added_features;
  root["unfinished"] = record.unfinished;
  root["madeSentinel"] = record.made_sentinel;
  return host.Replace(RecordPath(host), root.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void PruneFolders(const Host& host, UndoRecord& record) {
  const std::set<std::string> folders = record.folders;
  // The deepest first.
  for (const std::string& folder : folders | std::views::reverse) {
    if (rmdir(host.At(folder).c_str()) == 0 || !host.Has(folder)) record.folders.erase(folder);
  }
}

void NoteFolders(const Host& host, const std::string& path, UndoRecord& record) {
  for (auto folder = host.Resolve(path).parent_path(); folder.has_relative_path() && !host.Has(folder);
       folder = folder.parent_path()) {
    record.folders.insert(folder);
  }
}

void RemoveRecord(const Host& host, UndoRecord record) {
  unlink(host.At(RecordPath(host)).c_str());
  PruneFolders(host, record);
}

}  // namespace berth::agent
