#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "k8s/client/backoff.h"
#include "k8s/client/watcher.h"

namespace berth::live {

// What to watch. The views must be constants.
struct Collection {
  std::string_view kind;
  std::string_view plural;
  // The best first.
  std::vector<std::string_view> versions;
  // Discovery says whether and how it is served, as for a custom resource.
  bool discovered = false;
  // Whole objects still come if another subscriber wants them.
  bool metadata_only = false;
  std::string ns;
  std::string label_selector;
  std::string field_selector;
};

// The views last for the call only. Subscribers are called in the order in which they subscribed.
struct Subscriber {
  // An object from a list may lack apiVersion and kind. A FieldError is logged, and costs the others nothing.
  std::function<void(api::Json object)> put;
  std::function<void(const api::Ref& ref)> erase;
  // Optional. `synced`, `served`, `forbidden` or `has_status` may have changed, or `current` become true.
  std::function<void()> listed;
  // What stands still while berth may not list the collection, for the log: "running no Jobs".
  std::string_view without;
};

// One watched collection.
class Feed {
 public:
  // Whether it has been listed, or is known not to be served.
  [[nodiscard]] bool synced() const { return absent_ || (served_ && watcher_->synced()); }
  // Synced, and not behind for a broken watch or an unfinished list.
  [[nodiscard]] bool current() const { return absent_ || (served_ && watcher_->current()); }
  [[nodiscard]] bool served() const { return served_; }
  // Whether berth was refused when it last tried to list it.
  [[nodiscard]] bool forbidden() const { return forbidden_; }
  // Known for discovered collections only.
  [[nodiscard]] bool has_status() const { return has_status_; }
  [[nodiscard]] api::Type type() const { return {.api_version = api_version_, .kind = collection_.kind}; }
  [[nodiscard]] kube::Resource resource() const;

  // Takes the object in the reply to a write or a read as if the watch had brought it, so that events from before that
  // reply are dropped. It must be whole and selected. Not to be called from a subscriber.
  void Record(std::string_view body);

 private:
  friend class Watches;

  void Deliver(api::Json object) const;
  void TellListed() const;

  Collection collection_;
  std::vector<Subscriber> subscribers_;
  api::JsonParser* parser_ = nullptr;
  std::string_view api_version_;
  std::optional<kube::Watcher> watcher_;
  bool served_ = false;
  bool has_status_ = false;
  bool forbidden_ = false;
  // Discovery, or a list, has said that it is not served.
  bool absent_ = false;
  // Its watch was interrupted, so its CRD may have changed.
  bool doubted_ = false;
  kube::Handle dismissal_;
};

// One watch for each collection, however many parts of the process read it, in the best version that the cluster
// serves. A collection that is not served is empty, and is picked up when it appears.
class Watches {
 public:
  Watches(kube::Loop& loop, kube::Transport& transport);
  Watches(const Watches&) = delete;
  Watches& operator=(const Watches&) = delete;

  // Only before Start. The feed lasts as long as this does.
  Feed& Subscribe(Collection collection, Subscriber subscriber);
  void Start();

 private:
  void Watch(Feed& feed, std::string_view api_version);
  void OnUnavailable(Feed& feed, kube::Unavailable why, const std::string& message);
  bool IsWorthLogging(const kube::Reply& failure);
  void Doubt(Feed& feed);
  void DiscoverAfter(Duration delay);
  void Discover();
  void AskDiscovery();
  void OnDiscovered();
  void Choose(Feed& feed);
  void Confirm(Feed& feed);

  kube::Loop& loop_;
  kube::Transport& transport_;
  api::JsonParser parser_;
  std::list<Feed> feeds_;
  bool started_ = false;
  Duration quiet_until_{};

  // The round of discovery under way: what each API version serves, once it has answered.
  StringMap<std::optional<Result<std::vector<std::string>>>> discovered_;
  kube::Handle first_question_;
  std::vector<kube::Handle> questions_;
  kube::Backoff discovery_pause_;
  kube::Handle next_discovery_;
};

}  // namespace berth::live
