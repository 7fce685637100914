#include "core/ledger/numa_nodes.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

namespace berth::core {
namespace {

// By when a live report counts a pod that has started. Every node is looked at again this often.
constexpr Duration kReportLag = std::chrono::seconds(45);

bool BelongsTo(const NumaUse* use, const NumaAccount& account) {
  return use != nullptr && use->account == account.serial();
}

NumaAccount::Uses AssignedUses(const Node& node, const NumaAccount& account) {
  NumaAccount::Uses uses;
  for (const Pod* pod : node.pods) {
    if (BelongsTo(pod->assignment->numa.get(), account)) uses.push_back(pod->assignment->numa.get());
  }
  return uses;
}

NumaAccount::Tenant::Stage StageOf(const Pod& pod, Instant now) {
  using enum NumaAccount::Tenant::Stage;
  if (pod.Has(State::kNominated)) return kHeld;
  if (pod.Has(State::kTerminating)) return kEnding;
  if (!pod.object.started && pod.object.phase == api::Pod::Phase::kPending) return kBound;
  return pod.started + kReportLag <= now ? kSettled : kAdmitted;
}

}  // namespace

void NumaNodes::Put(api::NodeResourceTopology object) {
  const auto [entry, added] = reports_.try_emplace(object.meta.name);
  if (!added && entry->second == object.report) return;
  entry->second = std::move(object.report);
  reported_.insert(entry->first);
}

void NumaNodes::Erase(const std::string& node) {
  if (reports_.erase(node) > 0) reported_.insert(node);
}

void NumaNodes::NoteArrival(const Node& node) {
  if (accounts_.contains(node.name())) due_.insert(node.name());
}

bool NumaNodes::Reconcile(Node& node, NumaAccount& account, const NumaAccount* newer, Instant now) {
  std::vector<Pod*> pods = node.pods;
  std::erase_if(pods, [](const Pod* pod) { return pod->shape->key.numa.empty(); });
  std::ranges::sort(pods, {}, [](const Pod* pod) {
    return std::tie(pod->started, pod->moment, pod->object.meta.ns, pod->object.meta.name);
  });
  std::vector<NumaAccount::Tenant> tenants;
  tenants.reserve(pods.size());
  for (const Pod* pod : pods) {
    const NumaUsePtr& use = pod->assignment->numa;
    tenants.push_back({.ask = &pod->shape->key.numa,
                       .stage = StageOf(*pod, now),
                       .use = BelongsTo(use.get(), account) ? use : nullptr});
  }
  const ByZone before = account.Room(AssignedUses(node, account), NumaHorizon::kNow).free;
  account.Reconcile(tenants, newer);
  for (size_t i = 0; i < pods.size(); ++i) pods[i]->assignment->numa = std::move(tenants[i].use);
  return newer != nullptr || account.Room(AssignedUses(node, account), NumaHorizon::kNow).free != before;
}

NumaNodes::Relief NumaNodes::Settle(StringMap<Node>& nodes, Instant now) {
  Relief relief;
  StringMap<NumaAccount> newer;
  for (const std::string& name : std::exchange(reported_, {})) {
    const api::NumaReport* report = Find(reports_, name);
    std::optional<NumaAccount> account = report != nullptr ? NumaAccount::Open(*report, names_) : std::nullopt;
    const NumaAccount* known = Find(accounts_, name);
    if (account && known != nullptr && known->SameMachine(*account) && nodes.contains(name)) {
      newer.emplace(name, *std::move(account));
    } else {
      relief.everything = accounts_.erase(name) > 0 || relief.everything;
      if (!account) continue;
      account->set_serial(++serial_);
      accounts_.emplace(name, *std::move(account));
    }
    due_.insert(name);
  }
  if (reviewed_ + kReportLag <= now || reviewed_ > now) {
    reviewed_ = now;
    for (const auto& [name, account] : accounts_) due_.insert(name);
  }
  for (const std::string& name : std::exchange(due_, {})) {
    Node* node = Find(nodes, name);
    NumaAccount* account = Find(accounts_, name);
    if (node == nullptr || account == nullptr) continue;
    if (Reconcile(*node, *account, Find(newer, name), now)) relief.nodes.push_back(node);
  }

  return relief;
}

Result<NumaUsePtr, std::string> NumaNodes::Fit(const Node& node, const Shape::Key& shape, NumaHorizon horizon) const {
  const NumaAccount* account = shape.numa.empty() ? nullptr : Find(accounts_, node.name());
  if (account == nullptr) return NumaUsePtr();
  Result<ZoneUse, NumaRejection> zones =
      Admit(account->layout(), account->Room(AssignedUses(node, *account), horizon), shape.numa);
  if (!zones) return std::unexpected(Describe(zones.error(), account->layout(), names_));
  return std::make_shared<const NumaUse>(*std::move(zones), account->serial(), false);
}

std::vector<ResourceId> NumaNodes::Lacking(const Node& node, const Shape::Key& shape, NumaHorizon horizon) const {
  const NumaAccount* account = shape.numa.empty() ? nullptr : Find(accounts_, node.name());
  if (account == nullptr) return {};
  const NumaRoom room = account->Room(AssignedUses(node, *account), horizon);
  if (Admit(account->layout(), room, shape.numa)) return {};
  std::vector<ResourceId> lacking;
  std::vector<ResourceId> all;
  for (const auto& [key, value] : PinnedPart(shape.numa, account->layout().pinned).Peak()) {
    all.push_back(key);
    for (size_t zone = 0; zone < room.free.size(); ++zone) {
      if (room.free[zone][key] >= std::min(value, account->layout().totals[zone][key])) continue;
      lacking.push_back(key);
      break;
    }
  }
  return lacking.empty() ? all : lacking;
}

std::vector<ResourceId> NumaNodes::Overbooked(const Pod& pod, const NumaUse* also, NumaHorizon horizon) const {
  const NumaAccount* account = pod.assignment->numa ? Find(accounts_, pod.assignment->node->name()) : nullptr;
  if (account == nullptr || !BelongsTo(pod.assignment->numa.get(), *account)) return {};
  NumaAccount::Uses uses = AssignedUses(*pod.assignment->node, *account);
  if (BelongsTo(also, *account)) uses.push_back(also);
  const NumaRoom room = account->Room(uses, horizon);
  const ZoneUse& own = pod.assignment->numa->zones;
  const bool memory_clashes =
      std::ranges::any_of(own.memory_sets, [&](ZoneMask set) { return room.BarsMemoryFrom(set); });
  std::vector<ResourceId> keys;
  for (const auto& [zone, key, amount] : own.shares) {
    if (room.free[zone][key] < Quantity() || (memory_clashes && IsMemory(names_.Name(key)))) keys.push_back(key);
  }
  return keys;
}

bool NumaNodes::Lags(const Node& node) const {
  const NumaAccount* account = Find(accounts_, node.name());
  return account != nullptr && std::ranges::any_of(account->Lingering(AssignedUses(node, *account)),
                                                   [](const Totals& zone) { return !zone.Entries().empty(); });
}

}  // namespace berth::core
