#include "core/engine/namespace_view.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/engine/report/views.h"

namespace berth::core {
namespace {

void KeepOwnQueues(Context& context, const std::string& ns, NamespaceView& view) {
  QueueTree& tree = context.ledger.queues();
  const Queue* own = tree.Exists(view.queue) ? &tree.Named(view.queue) : nullptr;
  std::set<std::string_view> used;
  for (const GangLine& gang : view.gangs) used.insert(gang.queue);
  std::erase_if(view.queues, [&](const QueueView& each) {
    const Queue& queue = tree.Named(each.name);
    if (!queue.exists || context.cache.catalog().ClosedTo(ns, queue) != nullptr) return true;
    // Anyone can name a queue, so that alone shows only one that would run the work.
    const bool in_use = used.contains(each.name) && queue.children.empty();
    const std::vector<std::string>& listed = queue.limits.namespaces;
    return !in_use && !(own != nullptr && queue.IsUnder(*own)) && std::ranges::count(listed, ns) == 0 &&
           std::ranges::count(listed, "*") == 0;
  });
  StringMap<int32_t> depths;
  for (QueueView& queue : view.queues) {
    const int32_t* above = Find(depths, queue.parent);
    queue.depth = above != nullptr ? *above + 1 : 0;
    depths[queue.name] = queue.depth;
    std::erase_if(queue.holds, [&](const auto& hold) { return !hold.first.starts_with(ns + "/"); });
  }
}

}  // namespace

NamespaceView NamespaceViewOf(Context& context, const std::string& ns) {
  Overview lines = LinesOf(context);
  std::map<workload::GangKey, const WaitView*> waits;
  for (const WaitView& wait : lines.waits) {
    if (ns.empty() || wait.gang.ns == ns) waits.emplace(wait.gang, &wait);
  }
  NamespaceView view{.queue = std::string(context.cache.catalog().QueueOf(ns)),
                     .queues = std::move(lines.queues),
                     .scheduler_names = context.policy.scheduler_names};
  for (const auto& [key, gang] : context.cache.gangs().all()) {
    if ((!ns.empty() && key.ns != ns) || gang.queue == nullptr || (gang.members.empty() && !gang.object)) continue;
    GangLine line{.ns = key.ns,
                  .group = gang.object ? key.name : "",
                  .pod = gang.members.empty() ? "" : (*gang.members.begin())->name(),
                  .queue = gang.queue->name,
                  .user = gang.user};
    if (const WaitView* const* wait = Find(waits, key)) {
      line.reason = (*wait)->reason;
      line.place = (*wait)->place;
      line.estimated_start = (*wait)->estimated_start;
    }
    view.gangs.push_back(std::move(line));
  }
  std::ranges::stable_sort(view.gangs, {}, [](const GangLine& gang) { return gang.place > 0 ? gang.place : SIZE_MAX; });
  if (!ns.empty()) KeepOwnQueues(context, ns, view);
  return view;
}

}  // namespace berth::core
