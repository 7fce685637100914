#include "k8s/runtime/watches.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/check.h"
#include "base/log.h"
#include "k8s/client/discovery.h"

namespace berth::live {
namespace {

// Lets the collections that one event has affected share a round of discovery.
constexpr Duration kDiscoveryDelay = std::chrono::milliseconds(200);
constexpr Duration kOutageQuiet = std::chrono::seconds(30);

bool Lists(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool ListsStatusOf(const std::vector<std::string>& names, const Collection& collection) {
  return Lists(names, fmt::format("{}/status", collection.plural));
}

auto IdentityOf(const Collection& each) {
  return std::tie(each.versions, each.plural, each.ns, each.label_selector, each.field_selector);
}

}  // namespace

kube::Resource Feed::resource() const {
  return {.api_version = std::string(api_version_), .plural = std::string(collection_.plural)};
}

void Feed::Record(std::string_view body) {
  const Result<api::Json> object = parser_->Parse(body);
  if (object && served_) watcher_->Record(*object);
}

void Feed::Deliver(api::Json object) const {
  for (const Subscriber& subscriber : subscribers_) {
    try {
      subscriber.put(object);
    } catch (const api::FieldError& error) {
      const api::Json meta = object["metadata"];
      LogWarning(fmt::format("skipping an object that cannot be read: {} {}: {}", collection_.kind,
                             api::KeyOf(meta["namespace"].View(), meta["name"].View()), error.what()));
    }
  }
}

void Feed::TellListed() const {
  for (const Subscriber& subscriber : subscribers_) {
    if (subscriber.listed) subscriber.listed();
  }
}

Watches::Watches(kube::Loop& loop, kube::Transport& transport)
    : loop_(loop), transport_(transport), discovery_pause_(std::chrono::milliseconds(500), std::chrono::seconds(4)) {}

Feed& Watches::Subscribe(Collection collection, Subscriber subscriber) {
  Check(!started_, "subscriptions come before the start");
  auto feed = std::ranges::find_if(
      feeds_, [&](const Feed& each) { return IdentityOf(each.collection_) == IdentityOf(collection); });
  if (feed == feeds_.end()) {
    feed = feeds_.emplace(feeds_.end());
    feed->parser_ = &parser_;
    feed->api_version_ = collection.versions.front();
    feed->collection_ = std::move(collection);
  } else {
    feed->collection_.metadata_only &= collection.metadata_only;
    feed->collection_.discovered |= collection.discovered;
  }
  feed->subscribers_.push_back(std::move(subscriber));
  return *feed;
}

void Watches::Start() {
  started_ = true;
  for (Feed& feed : feeds_) {
    if (!feed.collection_.discovered) Watch(feed, feed.api_version_);
  }
  Discover();
}

void Watches::Watch(Feed& feed, std::string_view api_version) {
  feed.api_version_ = api_version;
  feed.served_ = true;
  feed.absent_ = feed.doubted_ = false;
  kube::WatchCallbacks callbacks{
      .put = [&feed](api::Json object) { feed.Deliver(object); },
      .erase =
          [&feed](const api::Ref& ref) {
            for (const Subscriber& subscriber : feed.subscribers_) subscriber.erase(ref);
          },
      .synced =
          [this, &feed, listed_before = false]() mutable {
            if (std::exchange(listed_before, true)) Doubt(feed);
            feed.absent_ = feed.forbidden_ = false;
            feed.TellListed();
          },
      .unavailable = [this, &feed](kube::Unavailable why, const std::string& text) { OnUnavailable(feed, why, text); },
      .resumed =
          [this, &feed] {
            Doubt(feed);
            feed.TellListed();
          },
      .worth_logging = [this](const kube::Reply& failure) { return IsWorthLogging(failure); },
  };
  const Collection& collection = feed.collection_;
  feed.watcher_.emplace(loop_, transport_, feed.resource(),
                        kube::Selection{.ns = collection.ns,
                                        .field_selector = collection.field_selector,
                                        .label_selector = collection.label_selector,
                                        .metadata_only = collection.metadata_only},
                        std::move(callbacks));
}

void Watches::OnUnavailable(Feed& feed, kube::Unavailable why, const std::string& message) {
  feed.forbidden_ = why == kube::Unavailable::kForbidden;
  if (feed.forbidden_) {
    feed.absent_ = false;
    LogError(fmt::format("{} until berth may list {}: {}", feed.subscribers_.front().without, feed.resource().Name(),
                         message));
    return feed.TellListed();
  }
  if (!feed.collection_.discovered) {
    feed.absent_ = true;
    return feed.TellListed();
  }
  // It may have moved to another version, so it is not synced until discovery has answered.
  feed.served_ = false;
  // Before it tries again: the next watcher would never erase what this one had put.
  feed.dismissal_ = loop_.Post([&feed] { feed.watcher_.reset(); });
  DiscoverAfter(kDiscoveryDelay);
}

// A server that is away, starting or overloaded is so for every collection.
bool Watches::IsWorthLogging(const kube::Reply& failure) {
  if (failure.code != 0 && failure.code != 429 && failure.code != 503) return true;
  if (loop_.Elapsed() < quiet_until_) return false;
  quiet_until_ = loop_.Elapsed() + kOutageQuiet;
  return true;
}

void Watches::Doubt(Feed& feed) {
  if (feed.collection_.discovered && !std::exchange(feed.doubted_, true)) DiscoverAfter(kDiscoveryDelay);
}

void Watches::DiscoverAfter(Duration delay) {
  first_question_ = {};
  questions_.clear();
  next_discovery_ = loop_.After(delay, [this] { Discover(); });
}

void Watches::Discover() {
  // To take a collection for absent wrongly is to schedule without its queues or groups.
  if (std::ranges::all_of(feeds_, [](const Feed& feed) { return feed.served_ || feed.absent_; })) return AskDiscovery();
  first_question_ = kube::AskIfDiscoveryIsComplete(
      transport_, [this](bool complete) { complete ? AskDiscovery() : DiscoverAfter(discovery_pause_.Next(loop_)); });
}

void Watches::AskDiscovery() {
  discovered_.clear();
  for (const Feed& feed : feeds_) {
    if (feed.served_ && feed.doubted_) discovered_.emplace(feed.api_version_, std::nullopt);
    if (feed.served_) continue;
    for (const std::string_view version : feed.collection_.versions) discovered_.emplace(version, std::nullopt);
  }
  for (auto& entry : discovered_) {
    questions_.push_back(kube::DiscoverResources(transport_, entry.first, [this, &entry](auto names) {
      entry.second = std::move(names);
      if (std::ranges::all_of(discovered_, [](const auto& each) { return each.second.has_value(); })) OnDiscovered();
    }));
  }
}

void Watches::OnDiscovered() {
  for (Feed& feed : feeds_) {
    if (!feed.served_) {
      Choose(feed);
    } else if (feed.doubted_) {
      Confirm(feed);
    }
  }
  DiscoverAfter(discovery_pause_.Next(loop_));
}

// Where a CRD has gained the subresource, the server silently drops a status that is written to the object itself.
void Watches::Confirm(Feed& feed) {
  const Result<std::vector<std::string>>& names = discovered_.find(feed.api_version_)->second.value();
  if (!names || !Lists(*names, feed.collection_.plural)) return;
  feed.doubted_ = false;
  const bool has_status = ListsStatusOf(*names, feed.collection_);
  if (std::exchange(feed.has_status_, has_status) != has_status) feed.TellListed();
}

void Watches::Choose(Feed& feed) {
  const Collection& collection = feed.collection_;
  for (const std::string_view version : collection.versions) {
    const Result<std::vector<std::string>>& names = discovered_.find(version)->second.value();
    if (!names) {
      if (!feed.absent_) LogWarning(fmt::format("waiting for discovery of {}: {}", version, names.error().message));
      return;
    }
    if (!Lists(*names, collection.plural)) continue;
    feed.has_status_ = ListsStatusOf(*names, collection);
    LogInfo(fmt::format("watching {} in {}", collection.plural, version));
    return Watch(feed, version);
  }
  if (std::exchange(feed.absent_, true)) return;
  LogInfo(fmt::format("the cluster does not serve {}; going on without", feed.resource().Name()));
  feed.TellListed();
}

}  // namespace berth::live
