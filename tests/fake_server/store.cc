#include "fake_server/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/check.h"

namespace berth::fake {
namespace {

constexpr int kPodGraceSeconds = 30;

bool IsClusterScoped(std::string_view collection) {
  constexpr auto kCollections =
      std::to_array<std::string_view>({"nodes", "namespaces", "queues", "priorityclasses", "deviceclasses",
                                       "resourceslices", "persistentvolumes", "runtimeclasses", "reservations"});
  return std::ranges::find(kCollections, collection) != kCollections.end();
}

}  // namespace

Json Parse(std::string_view text) { return Json::parse(text); }

const Json& At(const Json& json, std::string_view key) {
  static const Json absent;
  const auto* fields = json.get_ptr<const Json::object_t*>();
  const Json* field = fields != nullptr ? Find(*fields, key) : nullptr;
  return field != nullptr ? *field : absent;
}

std::string_view TextIn(const Json& json) {
  return json.is_string() ? std::string_view(json.get_ref<const std::string&>()) : std::string_view();
}

int IntIn(const Json& json) { return json.is_number() ? json.get<int>() : 0; }

bool HasEnded(const Json& pod) {
  const std::string_view phase = TextIn(At(pod, "status", "phase"));
  return phase == "Succeeded" || phase == "Failed";
}

const Json* Store::Find(std::string_view key) const {
  const Entry* entry = berth::Find(entries_, key);
  return entry != nullptr ? &entry->object : nullptr;
}

const Json& Store::Get(std::string_view key) const {
  const Json* object = Find(key);
  Check(object != nullptr, "the object exists");
  return *object;
}

std::string_view Store::TextOf(std::string_view key) const { return entries_.find(key)->second.text; }

std::vector<std::string> Store::Keys(std::string_view collection) const {
  const std::string prefix = std::string(collection) + "/";
  std::vector<std::string> keys;
  for (auto at = entries_.lower_bound(prefix); at != entries_.end() && at->first.starts_with(prefix); ++at) {
    keys.push_back(at->first);
  }
  return keys;
}

void Store::Create(const std::string& key, Json object) {
  const std::string name(NameIn(key));
  const int uses = ++uses_of_name_[name];
  Json& meta = object["metadata"];
  meta["name"] = name;
  meta["uid"] = uses == 1 ? "uid-" + name : fmt::format("uid-{}.{}", name, uses);
  meta["creationTimestamp"] = FormatTime(now());
  meta["generation"] = 1;
  if (!IsClusterScoped(CollectionIn(key))) meta["namespace"] = "default";
  if (!object.contains("status")) object["status"] = Json::object();
  const auto [entry, added] = entries_.try_emplace(key, Entry{.object = std::move(object)});
  Check(added, "a new object's name is free");
  Publish(entry->first, entry->second, Change::kAdded);
}

void Store::Edit(const std::string& key, const std::function<void(Json&)>& edit) {
  Entry& entry = entries_.at(key);
  edit(entry.object);
  const Json& meta = At(entry.object, "metadata");
  const Json& grace = At(meta, "deletionGracePeriodSeconds");
  if (grace.is_number() && IntIn(grace) == 0 && At(meta, "finalizers").empty()) return Erase(key);
  Publish(key, entry, Change::kModified);
}

void Store::Patch(const std::string& key, std::string_view merge_patch) {
  const Json patch = Parse(merge_patch);
  Edit(key, [&patch](Json& object) {
    if (patch.contains("spec")) object["metadata"]["generation"] = IntIn(At(object, "metadata", "generation")) + 1;
    object.merge_patch(patch);
  });
}

void Store::Delete(const std::string& key, std::optional<int> grace_seconds) {
  const Json& object = Get(key);
  const bool runs = key.starts_with("pods/") && !At(object, "spec", "nodeName").is_null() && !HasEnded(object);
  const Json& before = At(object, "metadata", "deletionGracePeriodSeconds");
  const Json& own = At(object, "spec", "terminationGracePeriodSeconds");
  int grace = runs && !IsDeleted(object) ? grace_seconds.value_or(own.is_null() ? kPodGraceSeconds : IntIn(own)) : 0;
  if (before.is_number()) grace = grace_seconds.value_or(IntIn(before));
  if (before.is_number() && IntIn(before) <= grace) return;
  Edit(key, [&](Json& deleted) {
    deleted["metadata"]["deletionTimestamp"] = FormatTime(now() + std::chrono::seconds(grace));
    deleted["metadata"]["deletionGracePeriodSeconds"] = grace;
  });
}

void Store::Erase(const std::string& key) {
  const auto entry = entries_.extract(key);
  Publish(entry.key(), entry.mapped(), Change::kDeleted);
}

void Store::Publish(const std::string& key, Entry& entry, Change change) {
  constexpr std::array<std::string_view, 3> kOpenings = {
      R"({"type":"ADDED","object":)", R"({"type":"MODIFIED","object":)", R"({"type":"DELETED","object":)"};
  const std::string_view opening = kOpenings.at(std::to_underlying(change));
  entry.object["metadata"]["resourceVersion"] = std::to_string(++version_);
  const std::string text = entry.object.dump();
  History& history = histories_[std::string(CollectionIn(key))];
  history.push_back({.version = version_, .line = fmt::format("{}{}}}\n", opening, text)});
  entry.text = std::string_view(history.back().line).substr(opening.size(), text.size());
  for (const Observer& observer : observers_) observer(key, entry.object, change);
}

}  // namespace berth::fake
