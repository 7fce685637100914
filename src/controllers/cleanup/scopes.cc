#include "controllers/cleanup/scopes.h"

#include <algorithm>

#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "model/workload/membership.h"

namespace berth::cleanup {

Scopes::Scopes(live::Watches& watches, std::function<void()> changed) : changed_(std::move(changed)) {
  const auto subscribe = [&](live::Collection collection, auto put, auto& entries) {
    feeds_.push_back(&watches.Subscribe(std::move(collection),
                                        {.put = std::move(put),
                                         .erase = [&entries](const api::Ref& ref) { entries.erase(ref.key()); },
                                         .listed = changed_,
                                         .without = kWithoutCleanup}));
  };
  subscribe(
      live::Namespaces(),
      [this](api::Json json) {
        const api::Meta meta = api::DecodeMeta(json["metadata"], "");
        Put(namespaces_, meta.name, {ScopeOf("Namespace", meta), std::string(workload::QueueNamedBy(meta))});
      },
      namespaces_);
  subscribe(
      live::Queues(),
      [this](api::Json json) {
        const api::Meta meta = api::DecodeMeta(json["metadata"], "");
        Put(queues_, meta.name, {ScopeOf("Queue", meta), api::DecodeString(json["spec"]["parent"], "root")});
      },
      queues_);
  subscribe(
      live::PodGroups(),
      [this](api::Json json) {
        const api::Json meta = json["metadata"];
        group_queues_[api::KeyOf(meta["namespace"].View(), meta["name"].View())] = json["spec"]["queue"].String();
      },
      group_queues_);
}

bool Scopes::synced() const { return std::ranges::all_of(feeds_, &live::Feed::synced); }

void Scopes::Put(StringMap<Entry>& entries, const std::string& name, Entry entry) {
  Entry& known = entries[name];
  const bool same = known.scope.annotations == entry.scope.annotations && known.above == entry.above;
  known = std::move(entry);
  if (!same) changed_();
}

std::string_view Scopes::QueueOfGroup(std::string_view ns, std::string_view group) const {
  const std::string* queue = Find(group_queues_, api::KeyOf(ns, group));
  return queue != nullptr ? std::string_view(*queue) : std::string_view();
}

void Scopes::AddAround(std::vector<Scope>& scopes, std::string_view ns, std::string_view queue,
                       bool scheduled_by_berth) const {
  const Entry* space = Find(namespaces_, ns);
  if (space != nullptr) scopes.push_back(space->scope);
  if (queue.empty() && !scheduled_by_berth) return;
  if (queue.empty() || queue == "default") {
    queue = space != nullptr && !space->above.empty() ? std::string_view(space->above) : "default";
  }
  // Parents may form a ring.
  for (size_t steps = 0; steps < queues_.size(); ++steps) {
    const Entry* entry = Find(queues_, queue);
    if (entry == nullptr) return;
    scopes.push_back(entry->scope);
    if (queue == "root") return;
    queue = entry->above;
  }
}

}  // namespace berth::cleanup
