#include "k8s/client/versions.h"

#include <algorithm>
#include <vector>

namespace berth::kube {
namespace {

std::string_view RequiredText(api::Json field) {
  const std::string_view text = field.View();
  if (text.empty()) field.Reject("is required");
  return text;
}

}  // namespace

Versions::Identity Versions::Identify(api::Json object) {
  const api::Json meta = object["metadata"];
  return {.key = api::KeyOf(meta["namespace"].View(), RequiredText(meta["name"])),
          .uid = meta["uid"].View(),
          .version = RequiredText(meta["resourceVersion"])};
}

// A list is at least as fresh as anything known before it began, so only what was recorded since can be ahead of it.
// Anything else yields even to a lower version, which is what a store restored from a backup serves.
void Versions::Listed(api::Json object) {
  const Identity identity = Identify(object);
  Entry& entry = known_[identity.key];
  entry.listed = list_;
  if (entry.version == identity.version && entry.uid == identity.uid) return;
  if (entry.recorded == list_ && IsOlder(identity.version, entry.version)) return;
  Put(entry, identity, object);
}

void Versions::EndList(std::string_view version) {
  position_ = version;
  EraseWhere([&](const Entry& entry) {
    return entry.listed != list_ && !(entry.recorded == list_ && IsOlder(version, entry.version));
  });
}

void Versions::Clear() {
  position_.clear();
  EraseWhere([](const Entry&) { return true; });
}

// An event that comes again could bring back an object whose deletion has been delivered since.
bool Versions::Advance(std::string_view version) {
  if (!IsOlder(position_, version)) return false;
  position_ = version;
  return true;
}

void Versions::Changed(api::Json object) {
  const Identity identity = Identify(object);
  if (!Advance(identity.version)) return;
  Entry& entry = known_[identity.key];
  if (IsOlder(entry.version, identity.version)) Put(entry, identity, object);
}

void Versions::Deleted(api::Json object) {
  const Identity identity = Identify(object);
  if (!Advance(identity.version)) return;
  const auto found = known_.find(identity.key);
  if (found == known_.end() || IsOlder(identity.version, found->second.version)) return;
  Erase(identity.key, std::move(known_.extract(found).mapped().uid));
}

void Versions::Bookmark(api::Json object) { Advance(RequiredText(object["metadata"]["resourceVersion"])); }

bool Versions::Record(api::Json object) {
  const Identity identity = Identify(object);
  // The watch has passed it, and perhaps its deletion too.
  if (!IsOlder(position_, identity.version)) return false;
  Entry& entry = known_[identity.key];
  if (!IsOlder(entry.version, identity.version)) return false;
  entry.recorded = list_;
  Put(entry, identity, object);
  return true;
}

void Versions::Put(Entry& entry, const Identity& identity, api::Json object) {
  if (entry.uid != identity.uid) {
    if (!entry.version.empty()) Erase(identity.key, entry.uid);
    entry.uid = identity.uid;
  }
  entry.version = identity.version;
  callbacks_.put(object);
}

void Versions::Erase(std::string_view key, std::string uid) const {
  const size_t slash = key.find('/');
  const bool namespaced = slash != std::string_view::npos;
  callbacks_.erase({.ns = std::string(key.substr(0, namespaced ? slash : 0)),
                    .name = std::string(key.substr(namespaced ? slash + 1 : 0)),
                    .uid = std::move(uid)});
}

void Versions::EraseWhere(const std::function<bool(const Entry&)>& gone) {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : known_) {
    if (gone(entry)) keys.push_back(key);
  }
  std::ranges::sort(keys);
  for (const std::string& key : keys) Erase(key, std::move(known_.extract(key).mapped().uid));
}

}  // namespace berth::kube
