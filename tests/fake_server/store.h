#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "k8s/client/loop.h"

namespace berth::fake {

using Json = nlohmann::json;

// Out of line, so that the parser is compiled once.
Json Parse(std::string_view text);

// Null if there is no such field.
const Json& At(const Json& json, std::string_view key);

template <typename... Keys>
const Json& At(const Json& json, std::string_view key, Keys... deeper) {
  return At(At(json, key), deeper...);
}

// Empty, or zero, for a value of another type.
std::string_view TextIn(const Json& json);
int IntIn(const Json& json);

inline std::string_view CollectionIn(std::string_view key) { return key.substr(0, key.find('/')); }
inline std::string_view NameIn(std::string_view key) { return key.substr(key.find('/') + 1); }
inline std::string_view UidOf(const Json& object) { return TextIn(At(object, "metadata", "uid")); }
inline bool IsDeleted(const Json& object) { return !At(object, "metadata", "deletionTimestamp").is_null(); }
bool HasEnded(const Json& pod);

enum class Change : uint8_t { kAdded, kModified, kDeleted };

// The objects of a fake API server, and every change to them. An object goes by "COLLECTION/NAME", and is in the
// namespace `default` or in none. Nothing here is validated or refused.
class Store {
 public:
  struct Event {
    int64_t version = 0;
    // As a watch sends it.
    std::string line;
  };
  using History = std::deque<Event>;
  // Must not change the store.
  using Observer = std::function<void(const std::string& key, const Json& object, Change change)>;

  explicit Store(const kube::Loop& loop) : loop_(loop) {}

  [[nodiscard]] const Json* Find(std::string_view key) const;
  [[nodiscard]] const Json& Get(std::string_view key) const;
  [[nodiscard]] std::string_view TextOf(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> Keys(std::string_view collection) const;
  [[nodiscard]] int64_t version() const { return version_; }
  [[nodiscard]] Instant now() const { return loop_.Now(); }
  const History& HistoryOf(std::string_view collection) { return histories_[std::string(collection)]; }

  void Observe(Observer observer) { observers_.push_back(std::move(observer)); }

  // The first object of a name gets the uid "uid-NAME", and later ones "uid-NAME.2" and so on.
  void Create(const std::string& key, Json object);
  // These remove an object that waited only for its finalizers, once it has none.
  void Edit(const std::string& key, const std::function<void(Json&)>& edit);
  void Patch(const std::string& key, std::string_view merge_patch);
  // Honours finalizers, and the grace period of a pod that has a node and has not ended.
  void Delete(const std::string& key, std::optional<int> grace_seconds = std::nullopt);
  void Erase(const std::string& key);

 private:
  struct Entry {
    Json object;
    // Within its latest event.
    std::string_view text;
  };

  void Publish(const std::string& key, Entry& entry, Change change);

  const kube::Loop& loop_;
  int64_t version_ = 1;
  StringMap<Entry> entries_;
  StringMap<History> histories_;
  StringTable<int> uses_of_name_;
  std::vector<Observer> observers_;
};

}  // namespace berth::fake
