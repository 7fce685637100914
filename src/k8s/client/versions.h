#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/client/watcher.h"

namespace berth::kube {

// Which version of each object a watcher's owner has been told of. Merges what lists, watch events and replies say
// into calls of `put` and `erase` that never go back in time. Whatever takes an object throws FieldError if its
// metadata is malformed, or if `put` does.
class Versions {
 public:
  explicit Versions(const WatchCallbacks& callbacks) : callbacks_(callbacks) {}

  [[nodiscard]] size_t size() const { return known_.size(); }
  // Every change up to this resourceVersion has been delivered.
  [[nodiscard]] const std::string& position() const { return position_; }

  // To be called when the first page is asked for.
  void BeginList() { ++list_; }
  void Listed(api::Json object);
  // Erases what the list lacked.
  void EndList(std::string_view version);
  void Clear();

  void Changed(api::Json object);
  void Deleted(api::Json object);
  void Bookmark(api::Json object);

  // Whether it was news.
  bool Record(api::Json object);

 private:
  struct Entry {
    std::string uid;
    std::string version;
    // The latest list that held it, and the one that was latest when it was last recorded.
    uint32_t listed = 0;
    uint32_t recorded = 0;
  };
  struct Identity {
    std::string key;
    std::string_view uid;
    std::string_view version;
  };

  static Identity Identify(api::Json object);
  // Whether the version is past the position, which then moves to it.
  bool Advance(std::string_view version);
  void Put(Entry& entry, const Identity& identity, api::Json object);
  void Erase(std::string_view key, std::string uid) const;
  void EraseWhere(const std::function<bool(const Entry&)>& gone);

  const WatchCallbacks& callbacks_;
  StringTable<Entry> known_;
  std::string position_;
  uint32_t list_ = 0;
};

}  // namespace berth::kube
