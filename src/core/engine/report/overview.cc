#include "core/engine/overview.h"

#include <algorithm>
#include <set>

#include "core/engine/actions/holds.h"
#include "core/engine/gang/readiness.h"
#include "core/engine/report/forecast.h"
#include "core/engine/report/idle_quotas.h"
#include "core/engine/report/views.h"
#include "core/placement/selection.h"
#include "model/workload/accelerators.h"

namespace berth::core {
namespace {

api::ResourceList Named(const Amounts& amounts, const ResourceNames& names) {
  api::ResourceList list;
  for (const auto& [key, value] : amounts) list.emplace(names.Name(key), value);
  return list;
}

void AddQueues(Ledger& ledger, const Queue& queue, std::vector<QueueView>& views) {
  const ResourceNames& names = ledger.names();
  QueueView view{.name = queue.name,
                 .parent = queue.parent != nullptr ? queue.parent->name : "",
                 .depth = queue.depth,
                 .weight = queue.spec().weight,
                 .closed = queue.closed != nullptr,
                 .problem = queue.exists ? queue.problem : "it does not exist",
                 .used = Named(queue.usage.used.Entries(), names),
                 .waiting = Named(queue.usage.wanted.Entries(), names),
                 .promised = Named(queue.usage.promised.Entries(), names),
                 .guarantee = Named(queue.guarantee.Entries(), names),
                 .capability = Named(queue.capability, names),
                 .only_borrows = queue.only_borrows,
                 .terminating = Named(queue.usage.leaving.Entries(), names)};
  for (size_t i = 0; i < names.size(); ++i) {
    const ResourceId key(i);
    if (ledger.queues().Capacity(key) || workload::FindAmount(queue.stated, key) != nullptr) {
      view.deserved.emplace(names.Name(key), queue.deserved[key]);
    }
  }
  std::set<std::string> bounded;
  for (const api::ResourceList* list : {&queue.spec().capability, &queue.spec().deserved, &queue.spec().guarantee}) {
    for (const auto& [name, amount] : *list) bounded.insert(name);
  }
  view.bounded.assign(bounded.begin(), bounded.end());
  views.push_back(std::move(view));
  std::vector<const Queue*> children(queue.children.begin(), queue.children.end());
  // Work can name a queue that does not exist.
  std::erase_if(children, [](const Queue* each) {
    return !each->exists && each->usage.used == Totals() && each->usage.wanted == Totals() &&
           each->usage.leaving == Totals();
  });
  std::ranges::sort(children, {}, &Queue::name);
  for (const Queue* child : children) AddQueues(ledger, *child, views);
}

Tenant TenantOf(const Pod& pod, const NodeView& node, Ledger& ledger) {
  const bool partitioned = std::ranges::any_of(node.devices, &devices::DeviceState::partition);
  Tenant tenant{
      .pod = pod.object.meta.ref(), .accelerators = pod.accelerators(), .terminating = pod.Has(State::kTerminating)};
  if (pod.gang != nullptr) {
    tenant.gang = pod.gang->name();
    tenant.queue = pod.gang->queue->name;
  }
  for (const Claim* claim : pod.claims) {
    if (!claim->allocation) continue;
    for (const api::DeviceResult& each : claim->allocation->result->results) {
      if (each.admin_access) continue;
      int64_t portion = 1000;
      if (partitioned || !each.share_id.empty()) {
        const api::ResourceList gpus = ledger.inventory().GpusByProduct({.results = {each}});
        portion = gpus.empty() ? 0 : gpus.begin()->second.MilliValue();
      }
      tenant.devices.push_back(each.driver + "/" + each.pool + "/" + each.device);
      tenant.portions.push_back(portion / std::max(claim->users, 1));
    }
  }
  return tenant;
}

std::string_view ClosureOf(const Node& node) {
  if (node.open) return {};
  if (!node.in_pool) return "outside the pool";
  return node.object->unschedulable ? "cordoned" : "down";
}

// A taint that is named after an accelerator only keeps off the pods that need none.
std::string RestrictionOf(const Node& node, const Bookings& bookings) {
  if (!node.open) return {};
  for (const auto& [name, booking] : bookings.all()) {
    const bool under_way = booking.stage == Bookings::Stage::kActive && booking.maintenance();
    if (under_way && std::ranges::count(booking.status.nodes, node.name()) > 0) return "in maintenance";
  }
  for (const api::Taint& taint : node.object->taints) {
    if (taint.effect == "PreferNoSchedule" || workload::NamesAnAccelerator(taint.key)) continue;
    return "tainted " + taint.key + (taint.value.empty() ? "" : "=") + taint.value + ":" + taint.effect;
  }
  return {};
}

// No real node comes near the bound, which keeps sums in range.
int64_t Thousandths(Quantity count) {
  return std::clamp(count, Quantity(), Quantity::Units(1'000'000'000)).MilliValue();
}

void AddNode(Ledger& ledger, const Node& node, Overview& overview) {
  const devices::NodeStock stock = ledger.inventory().Stock(node.id);
  NodeView view{.name = node.name(), .open = node.open, .accelerators = stock.total, .free_accelerators = stock.free};
  for (const ResourceId key : ledger.names().accelerator_keys()) {
    view.plugin_accelerators += Thousandths(node.allocatable[key]);
    view.free_plugin_accelerators += Thousandths(node.Free(key));
  }
  view.accelerators += view.plugin_accelerators;
  view.free_accelerators += view.free_plugin_accelerators;
  view.closure = ClosureOf(node);
  view.avoided = node.avoided;
  view.devices = ledger.inventory().Survey(node.id);
  for (const Pod* pod : node.pods) {
    if (pod->evicted) {
      const Instant due = pod->object.meta.deleted.value_or(pod->warning ? std::max(pod->warning->due, pod->evicted->at)
                                                                         : pod->evicted->at);
      overview.oldest_victim_due = std::min(overview.oldest_victim_due.value_or(due), due);
      ++overview.victims;
    }
    if (pod->accelerators() > 0 && !pod->Has(State::kNominated)) view.tenants.push_back(TenantOf(*pod, view, ledger));
  }
  std::ranges::sort(view.tenants, {}, &Tenant::pod);
  overview.nodes.push_back(std::move(view));
}

std::string KindOf(const StartEstimate& estimate) { return estimate.learnt ? "learnt" : "declared"; }

bool IsWaiting(const GangInfo& gang) {
  return std::ranges::any_of(gang.members, &Pod::pending) || (gang.needs_admission() && !gang.summary.ran_its_course);
}

const Refusal* ObstacleOf(const GangInfo& gang) {
  if (gang.filing.equals != nullptr && gang.filing.equals->sleep) return &gang.filing.equals->sleep->verdict;
  if (gang.obstacle) return &*gang.obstacle;
  const auto blocked = std::ranges::find_if(gang.members, [](const Pod* pod) { return pod->blocker != nullptr; });
  return blocked != gang.members.end() ? (*blocked)->blocker.get() : nullptr;
}

}  // namespace

Quantity QueueView::Borrowed(std::string_view key) const {
  const Quantity* use = Find(used, key);
  const Quantity* due = Find(deserved, key);
  return use != nullptr && due != nullptr && !parent.empty() ? std::max(*use - *due, Quantity()) : Quantity();
}

std::optional<WaitView> WaitOf(Context& context, const GangInfo& gang) {
  const Refusal* refusal = ObstacleOf(gang);
  if (refusal == nullptr || !IsWaiting(gang)) return std::nullopt;
  const std::optional<StartEstimate> start =
      gang.nominated.empty() ? gang.reported.estimated_start : EndOfNotices(context, gang);
  return WaitView{
      .gang = gang.key,
      .queue = gang.queue->name,
      .priority = gang.priority,
      .created = gang.created,
      .minimum = gang.spec.min_member,
      .waiting_pods = static_cast<int32_t>(std::ranges::count_if(gang.members, &Pod::pending)),
      .running_pods = static_cast<int32_t>(std::ranges::count_if(
          gang.members, [](const Pod* pod) { return pod->Has(State::kBound) || pod->Has(State::kAssumed); })),
      .ask = Named(gang.waiting.empty() ? gang.min_resources : AskOf(context.ledger, NextPods(gang), false),
                   context.ledger.names()),
      .reason = std::string(ReasonOf(refusal->kind)),
      .message = refusal->message,
      .estimated_start = start ? std::optional(start->at) : std::nullopt,
      .estimate_kind = start ? KindOf(*start) : "",
      .user = gang.user};
}

std::vector<QueueView> QueueViewsOf(Context& context) {
  context.ledger.queues().SettleShares();
  std::vector<QueueView> views;
  AddQueues(context.ledger, context.ledger.queues().root(), views);
  return views;
}

Overview OverviewOf(Context& context) {
  Ledger& ledger = context.ledger;
  Overview overview = LinesOf(context);
  for (size_t i = 0; i < ledger.names().size(); ++i) {
    const std::optional<Quantity> capacity = ledger.queues().Capacity(ResourceId(i));
    if (capacity) overview.capacity.emplace(ledger.names().Name(ResourceId(i)), *capacity);
  }
  for (const Node* node : ledger.nodes()) {
    AddNode(ledger, *node, overview);
    overview.nodes.back().restriction = RestrictionOf(*node, context.cache.bookings());
  }
  for (const auto& [name, booking] : context.cache.bookings().all()) {
    if (booking.stage == Bookings::Stage::kEnded) continue;
    overview.bookings.push_back({.name = name,
                                 .start = booking.object.start,
                                 .end = booking.object.end,
                                 .queues = booking.object.queues,
                                 .nodes = booking.status.nodes,
                                 .problem = booking.status.conditions.front().message});
  }

  return overview;
}

Overview LinesOf(Context& context) {
  Ledger& ledger = context.ledger;
  Overview overview{.queues = QueueViewsOf(context)};
  IdleQuotas idle_quotas(ledger);
  for (QueueView& view : overview.queues) view.warning = idle_quotas.WarningFor(ledger.queues().Named(view.name));
  StringTable<QueueView*> queues;
  for (QueueView& view : overview.queues) queues.emplace(view.name, &view);
  for (const auto& [key, gang] : context.cache.gangs().all()) {
    QueueView** view = gang.holds_without_pods() ? Find(queues, gang.queue->name) : nullptr;
    if (view != nullptr) (*view)->holds[gang.title()] = Named(HeldWithoutPods(gang), ledger.names());
  }
  const auto count = [&](const GangInfo& gang, size_t QueueView::* tally) {
    for (const Queue* queue = gang.queue; queue != nullptr; queue = queue->parent) {
      if (QueueView** view = Find(queues, queue->name)) ++((*view)->*tally);
    }
  };
  const auto add_wait = [&](const GangInfo& gang, size_t* places) {
    std::optional<WaitView> wait = WaitOf(context, gang);
    if (!wait) return;
    if (places != nullptr && !gang.filing.equals->stands_aside()) wait->place = ++*places;
    overview.waits.push_back(*std::move(wait));
  };
  for (const Queue& queue : ledger.queues().queues()) {
    size_t places = 0;
    context.scheduling_queue.Walk(queue, [&](const GangInfo& gang) {
      add_wait(gang, &places);
      return true;
    });
  }
  for (const auto& [key, gang] : context.cache.gangs().all()) {
    if (gang.live > 0) count(gang, &QueueView::running_gangs);
    if (IsWaiting(gang)) count(gang, &QueueView::waiting_gangs);
    if (gang.filing.equals == nullptr) add_wait(gang, nullptr);
    QueueView** counted = gang.reported.counted_in != nullptr ? Find(queues, gang.reported.counted_in->name) : nullptr;
    if (counted != nullptr) ++(*counted)->groups[gang.reported.counted_as];
  }
  std::ranges::stable_sort(overview.waits, {}, &WaitView::queue);
  return overview;
}

}  // namespace berth::core
