#include "core/placement/pod_placer.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "core/placement/eligibility.h"
#include "core/placement/regroup.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

constexpr int32_t kMostConsumers = 256;

bool AllFirstChoices(const devices::Solution& solution) {
  return std::ranges::all_of(solution.alternatives, [](uint8_t index) { return index == 0; });
}

// Whether the pod's queue takes over the cost of a claim that is already allocated.
bool TakesOver(const Pod& pod, const Claim& claim) {
  return claim.allocation && claim.allocation->payer != pod.gang->queue &&
         (claim.allocation->payer == nullptr || claim.users == 0);
}

// A new user would keep such a claim allocated, and its last users would have been evicted in vain.
bool IsMakingWay(const Claim& claim, Ledger& ledger) {
  if (!claim.allocation || claim.allocation->state == State::kNominated || claim.live_users > 0) return false;
  return std::ranges::any_of(claim.named_by, [](const Pod* user) { return user->assignment && user->evicted; }) ||
         ledger.inventory().Overbooked(*claim.allocation->result);
}

// Empty if nothing keeps one more pod from using the claim.
std::string_view WhyUnusable(const Claim& claim, Ledger& ledger, State state) {
  if (claim.allocation && claim.allocation->state == State::kNominated && state != State::kNominated) {
    return "waits for devices that are being freed";
  }
  if (IsMakingWay(claim, ledger)) return "is giving up its devices";
  return claim.users >= kMostConsumers ? "is in use by 256 pods, the most that it can have" : "";
}

}  // namespace

std::string ListCauses(const StringMap<size_t>& counts) {
  constexpr size_t kMostCauses = 6;
  std::vector<std::pair<std::string_view, size_t>> causes(counts.begin(), counts.end());
  std::ranges::stable_sort(causes, std::greater(), [](const auto& cause) { return cause.second; });
  std::string text;
  for (size_t i = 0; i < std::min(causes.size(), kMostCauses); ++i) {
    const auto& [cause, count] = causes[i];
    text += fmt::format("{}{} node{}: {}", i == 0 ? "" : "; ", count, count == 1 ? "" : "s", cause);
  }
  if (causes.size() > kMostCauses) text += fmt::format("; and {} rarer causes", causes.size() - kMostCauses);
  return text.empty() ? "the cluster has no nodes" : text;
}

PodPlacer::PodPlacer(Ledger& ledger, Pod& pod, const Terms& terms)
    : ledger_(ledger),
      index_(ledger.index()),
      pod_(pod),
      shape_(pod.shape->key),
      terms_(terms),
      feasible_(Survey(ledger, *shape_.feasible, terms.exclusive_accelerators)),
      neighbours_(ledger.neighbours().Prepare(pod.object)) {
  if (const std::optional<Bitset> fence = terms.FenceFor(*pod.shape)) Fence(*fence);
  if (shape_.neighbours) SkipKnownRefusals();
  if (terms.booked != nullptr || !pod.gang->kept.empty()) Reorder();
  for (Claim* claim : pod.claims) {
    if (claim == pod.extended) continue;
    if (TakesOver(pod, *claim)) workload::AddTo(adopted_, claim->allocation->charges);
    if (claim->allocation) continue;
    unallocated_.push_back(claim);
    wanted_.push_back({.demand = claim->demand.get(), .uid = claim->object->meta.uid});
  }
  if (!wanted_.empty() || !shape_.served.empty()) device_quota_ = DeviceQuota();
  accelerators_ = LeastAccelerators(pod, ledger.names());
}

void PodPlacer::Fence(const Bitset& fence) {
  fenced_ = Fenced{.nodes = feasible_.nodes, .tiers = feasible_.tiers};
  fenced_->nodes &= fence;
  for (FeasibleNodes::Tier& tier : fenced_->tiers) tier.nodes &= fence;
  if (const size_t unfit = terms_.explain ? fence.Count() - fenced_->nodes.Count() : 0) {
    fenced_->refusals["ruled out by the pod's node rules or claims"] = unfit;
  }
}

void PodPlacer::SkipKnownRefusals() {
  NeighbourProfile& profile = *shape_.neighbours;
  Reopen(ledger_, profile, neighbours_);
  if (!profile.any_refused) return;
  std::vector<FeasibleNodes::Tier> open = tiers();
  for (FeasibleNodes::Tier& tier : open) tier.nodes &= profile.open;
  open_tiers_ = std::move(open);
  refusal_.personal = true;
}

void PodPlacer::AlsoAllocate(const std::vector<Claim*>& claims) {
  unallocated_.insert(unallocated_.begin(), claims.begin(), claims.end());
  wanted_.clear();
  for (const Claim* claim : unallocated_) {
    wanted_.push_back({.demand = claim->demand.get(), .uid = claim->object->meta.uid});
  }
}

bool PodPlacer::plain() const {
  return pod_.claims.empty() && pod_.object.spec.volumes.empty() && !neighbours_.constrains() &&
         terms_.reserved == nullptr && terms_.booked == nullptr && terms_.cliques == nullptr &&
         !ledger_.numa().Concerns(shape_) && ledger_.rejections().empty() &&
         (shape_.accelerators == 0 || ledger_.gpu_keys().empty());
}

std::optional<Limit> PodPlacer::RoomFor(ResourceId key) const {
  if (terms_.quota == Terms::Quota::kIgnored) return std::nullopt;
  Asker asker = pod_.gang->AskerFor(*pod_.shape, terms_.quota == Terms::Quota::kDeferred);
  asker.below = terms_.relieved;
  return ledger_.queues().Room(asker, key);
}

api::ResourceList PodPlacer::DeviceQuota() const {
  api::ResourceList quota;
  std::vector<ResourceId> keys = ledger_.names().device_keys();
  for (const std::string& name : ledger_.inventory().ServedResources()) keys.push_back(ledger_.names().Intern(name));
  for (const ResourceId key : keys) {
    if (const std::optional<Limit> limit = RoomFor(key)) {
      quota.emplace(ledger_.names().Name(key),
                    Quantity::Nanos((limit->room - workload::AmountOf(adopted_, key)).nanos() / terms_.quota_parts));
    }
  }
  return quota;
}

std::optional<Refusal> PodPlacer::Veto() const {
  for (const Claim* claim : pod_.claims) {
    if (const std::string_view cause = WhyUnusable(*claim, ledger_, terms_.state); !cause.empty()) {
      return Refusal{
          .kind = Refusal::Kind::kClaim, .message = fmt::format("claim {} {}", claim->key, cause), .personal = true};
    }
  }
  Amounts with_adopted = adopted_;
  if (!adopted_.empty()) workload::AddTo(with_adopted, shape_.requests);
  for (const auto& [key, value] : adopted_.empty() ? shape_.requests : with_adopted) {
    const std::optional<Limit> limit = RoomFor(key);
    if (limit && value > limit->room) return OverLimit(*limit, value, ledger_.names());
  }
  for (const Ledger::GpuKey& key : ledger_.gpu_keys()) {
    const Quantity least = pod_.solo ? Quantity() : workload::AmountOf(shape_.nominal, key.id);
    const std::optional<Limit> limit = least.positive() ? RoomFor(key.id) : std::nullopt;
    if (limit && least > limit->room) return OverLimit(*limit, least, ledger_.names());
  }
  return std::nullopt;
}

ResourceId PodPlacer::Lacking(const Totals& free) const {
  // From the end, because a missing GPU says more than the CPU that is missing with it.
  for (const auto& [key, value] : std::views::reverse(shape_.requests)) {
    if (value > free[key] && std::ranges::find(shape_.served, key) == shape_.served.end()) return key;
  }
  return {};
}

PodPlacer::ClassIterator PodPlacer::FirstClass() const { return RoomyFrom(index_.classes().begin()); }

PodPlacer::ClassIterator PodPlacer::NextClass(ClassIterator entry) const { return RoomyFrom(std::next(entry)); }

// The index is in order of free accelerators and then of free CPU, so a run of classes short of either is one step.
PodPlacer::ClassIterator PodPlacer::SkipShortRuns(ClassIterator entry, int64_t accelerators) const {
  const Quantity cpu = workload::AmountOf(shape_.requests, workload::kCpu);
  constexpr Quantity kLeast = Quantity::Nanos(-(Int128{1} << 120));
  while (entry != index_.classes().end()) {
    const NodeState& state = entry->first;
    if (state.free_accelerators >= accelerators && (!cpu.positive() || state.free[workload::kCpu] >= cpu)) break;
    NodeState least{.accelerated = state.accelerated,
                    .free_accelerators = std::max(accelerators, state.free_accelerators)};
    least.free.at(workload::kMemory) = kLeast;
    least.free.at(workload::kCpu) = cpu.positive() ? cpu : kLeast;
    entry = index_.classes().lower_bound(least);
  }
  return entry;
}

PodPlacer::ClassIterator PodPlacer::RoomyFrom(ClassIterator entry) const {
  // A claim is taken to need some of a node's own devices, which LookEverywhere checks if no node is found.
  const bool needs_own_devices = !wanted_.empty() && !ledger_.inventory().HasSharedPools();
  const int64_t accelerators = std::max<int64_t>(accelerators_, needs_own_devices ? 1 : 0);
  entry = SkipShortRuns(entry, accelerators);
  while (entry != index_.classes().end() && Lacking(entry->first.free).valid()) {
    entry = SkipShortRuns(std::next(entry), accelerators);
  }
  return entry;
}

std::optional<Obstacle> PodPlacer::CheckNode(const Node& node) const {
  if (fenced_ && !fenced_->nodes.Test(node.rank)) return Obstacle{.kind = Obstacle::Kind::kOutsideFence};
  if (terms_.excluded != nullptr && terms_.excluded->Test(node.rank)) {
    return Obstacle{.kind = Obstacle::Kind::kNeighbours};
  }
  if (terms_.IsBooked(node)) return Obstacle{.kind = Obstacle::Kind::kBooked, .text = terms_.booked->cause};
  if (const ResourceId key = node.Lacks(*pod_.shape); key.valid()) return Obstacle{.key = key};
  for (const Claim* claim : pod_.claims) {
    if (!claim->allocation) continue;
    const std::optional<api::NodeSelector>& selector = claim->allocation->result->node_selector;
    if (selector && !api::Matches(*selector, node.name(), node.object->meta.labels)) {
      return Obstacle{.kind = Obstacle::Kind::kClaimElsewhere,
                      .text = "cannot reach the devices of an allocated claim"};
    }
  }
  if (const std::string_view cause = neighbours_.Refusal(node.id); !cause.empty()) {
    if (shape_.neighbours) {
      shape_.neighbours->open.Reset(node.rank);
      shape_.neighbours->any_refused = true;
    }
    return Obstacle{.kind = Obstacle::Kind::kNeighbours, .text = cause};
  }
  if (const std::optional<Obstacle> obstacle = CheckPluginGpus(node)) return obstacle;
  return CheckRejections(node);
}

std::optional<Obstacle> PodPlacer::CheckPluginGpus(const Node& node) const {
  if (node.gpu_rates.empty()) return std::nullopt;
  for (const auto& [key, value] : node.GpusIn(shape_.requests)) {
    const std::optional<Limit> limit = RoomFor(key);
    if (limit && value + workload::AmountOf(adopted_, key) > limit->room) {
      return Obstacle{.kind = Obstacle::Kind::kQuota, .key = key};
    }
  }
  return std::nullopt;
}

std::optional<Obstacle> PodPlacer::CheckRejections(const Node& node) const {
  if (ledger_.rejections().empty() || terms_.horizon() == NumaHorizon::kEventually) return std::nullopt;
  const Rejections::Likeness* like = ledger_.rejections().Against(pod_, node);
  if (like == nullptr) return std::nullopt;
  if (like->ns.empty()) {
    return Obstacle{.kind = Obstacle::Kind::kNuma,
                    .text = "the kubelet has just rejected a pod like it, which it could not align"};
  }
  return Obstacle{.kind = Obstacle::Kind::kNeighbours, .text = "the kubelet has just rejected a pod like it"};
}

bool PodPlacer::CutsIntoReserved(const Node& node, const ReservedRoom::OnNode& reserved) const {
  return std::ranges::any_of(shape_.requests, [&](const Amount& ask) {
    return ask.value > node.Free(ask.key) - reserved.requests[ask.key] && node.Supplies(*pod_.shape, ask.key);
  });
}

Result<Slot, Obstacle> PodPlacer::Fit(Node& node) {
  ledger_.Spend(1);
  if (const std::optional<Obstacle> obstacle = CheckNode(node)) return std::unexpected(*obstacle);
  Result<VolumePlan, std::string_view> volumes = ledger_.volumes().Fit(pod_.object, node.id);
  if (!volumes) return std::unexpected(Obstacle{.kind = Obstacle::Kind::kVolumes, .text = volumes.error()});
  Slot slot{.node = &node, .volumes = *std::move(volumes)};
  if (ledger_.numa().Concerns(shape_)) {
    Result<NumaUsePtr, std::string> zones = ledger_.numa().Fit(node, shape_, terms_.horizon());
    if (!zones) {
      obstacle_text_ = std::move(zones.error());
      return std::unexpected(Obstacle{.kind = Obstacle::Kind::kNuma, .text = obstacle_text_});
    }
    slot.numa = *std::move(zones);
  }
  if (!shape_.served.empty()) AddExtendedClaim(slot);
  if (const std::optional<Obstacle> obstacle = FindDevices(slot)) return std::unexpected(*obstacle);
  const ReservedRoom::OnNode* reserved = terms_.ReservedOn(node);
  if (reserved != nullptr && (CutsIntoReserved(node, *reserved) || FindUnreservedDevices(slot, *reserved))) {
    return std::unexpected(Obstacle{.kind = Obstacle::Kind::kReserved, .text = reserved->gang});
  }
  return slot;
}

std::optional<Obstacle> PodPlacer::DeviceObstacle(Node& node) {
  Slot slot{.node = &node};
  if (!shape_.served.empty()) AddExtendedClaim(slot);
  return FindDevices(slot);
}

void PodPlacer::AddExtendedClaim(Slot& slot) {
  StringMap<std::string> classes;
  for (const ResourceId key : shape_.served) {
    const std::string& name = ledger_.names().Name(key);
    if (!slot.node->listed.Test(key.index())) classes.emplace(name, *ledger_.inventory().ClassServing(name));
  }
  if (classes.empty()) return;
  if (classes != extended_classes_) {
    extended_ = std::make_shared<const workload::ExtendedClaim>(workload::MakeExtendedClaim(pod_.object, classes));
    extended_demand_ = ledger_.inventory().Compile(extended_->spec);
    extended_classes_ = std::move(classes);
  }
  slot.extended = extended_;
  slot.extended_demand = extended_demand_;
}

std::optional<Obstacle> PodPlacer::FindDevices(Slot& slot) {
  if (wanted_.empty() && !slot.extended) return std::nullopt;
  const Node& node = *slot.node;
  const bool memorable =
      !slot.extended && !ignoring_misses_ && wanted_.size() == feasible_.key.demands.size() && !pod_.solo;
  if (memorable && !feasible_.misses.empty() && feasible_.misses[node.rank].stamp == ledger_.ReleaseStamp(node)) {
    return Obstacle{.kind = Obstacle::Kind::kDevices, .text = feasible_.miss_causes[feasible_.misses[node.rank].cause]};
  }
  if (slot.extended) wanted_.push_back({.demand = slot.extended_demand.get(), .uid = pod_.object.meta.uid});
  // What a device plugin gives the pod comes out of the same quota as its claims.
  api::ResourceList quota = device_quota_;
  for (const ResourceId key : shape_.served) {
    Quantity* room = node.listed.Test(key.index()) ? Find(quota, ledger_.names().Name(key)) : nullptr;
    if (room != nullptr) *room -= workload::AmountOf(shape_.requests, key);
  }
  for (const auto& [key, value] : node.GpusIn(shape_.requests)) {
    if (Quantity* room = Find(quota, ledger_.names().Name(key))) *room -= value;
  }
  Result<devices::Solution, devices::Shortfall> solution =
      ledger_.inventory().Allocate(node.id, wanted_,
                                   {.quota = quota.empty() ? nullptr : &quota,
                                    .budget = terms_.search_budget,
                                    .withheld = feasible_.withheld,
                                    .aim = aim_,
                                    .only = only_});
  if (slot.extended) wanted_.pop_back();
  if (!solution && slot.extended) workload::NameResources(*slot.extended, solution.error().text);
  if (!solution) return Describe(std::move(solution.error()), node, memorable);
  slot.devices = *std::move(solution);
  return std::nullopt;
}

std::optional<Obstacle> PodPlacer::FindUnreservedDevices(Slot& slot, const ReservedRoom::OnNode& reserved) {
  if (slot.devices.allocations.empty() || reserved.allocations.empty()) return std::nullopt;
  for (const auto& allocation : reserved.allocations) ledger_.inventory().Take(*allocation);
  ignoring_misses_ = true;
  const std::optional<Obstacle> obstacle = FindDevices(slot);
  ignoring_misses_ = false;
  for (const auto& allocation : reserved.allocations) ledger_.inventory().Release(*allocation);
  return obstacle;
}

Obstacle PodPlacer::Describe(devices::Shortfall shortfall, const Node& node, bool memorable) {
  using Kind = devices::Shortfall::Kind;
  obstacle_text_ = std::move(shortfall.text);
  if (shortfall.kind == Kind::kQuota) {
    return {.kind = Obstacle::Kind::kQuota, .key = ledger_.names().Intern(obstacle_text_)};
  }
  if (shortfall.kind == Kind::kClaimError) return {.kind = Obstacle::Kind::kClaimError, .text = obstacle_text_};
  if (shortfall.kind == Kind::kBudget) {
    ++exhausted_searches_;
    return {.kind = Obstacle::Kind::kBudget, .text = obstacle_text_};
  }
  if (memorable && shortfall.kind == Kind::kUnavailable) {
    std::vector<std::string>& causes = feasible_.miss_causes;
    const auto cause = static_cast<uint32_t>(std::ranges::find(causes, obstacle_text_) - causes.begin());
    if (cause == causes.size()) causes.push_back(obstacle_text_);
    feasible_.misses.resize(index_.by_rank().size());
    feasible_.misses[node.rank] = {.stamp = ledger_.ReleaseStamp(node), .cause = cause};
  }
  return {.kind = Obstacle::Kind::kDevices, .text = obstacle_text_};
}

bool PodPlacer::IsOverQuotaAnywhere() const {
  return std::ranges::any_of(AskOf(ledger_, {&pod_}, true), [&](const Amount& least) {
    const Quantity* left = Find(device_quota_, ledger_.names().Name(least.key));
    return !pod_.solo && left != nullptr && least.value > *left;
  });
}

void PodPlacer::Note(const Obstacle& obstacle) {
  using Kind = Obstacle::Kind;
  const bool personal = refusal_.personal || obstacle.kind == Kind::kNeighbours || obstacle.kind == Kind::kVolumes ||
                        obstacle.kind == Kind::kClaimElsewhere;
  const bool reserved = refusal_.reserved || obstacle.kind == Kind::kReserved;
  if (obstacle.kind == Kind::kClaimError) {
    refusal_ = {.kind = Refusal::Kind::kClaim, .message = std::string(obstacle.text)};
  } else if (obstacle.kind == Kind::kBudget && refusal_.kind != Refusal::Kind::kSearchBudget) {
    refusal_ = {.kind = Refusal::Kind::kSearchBudget,
                .message = fmt::format("the search for devices ran out of its budget of {} steps on a node, so whether "
                                       "the claims fit is not known; ask for fewer devices or loosen the constraints",
                                       terms_.search_budget)};
  } else if (obstacle.kind == Kind::kQuota && refusal_.message.empty()) {
    if (const std::optional<Limit> limit = RoomFor(obstacle.key)) {
      refusal_ = OverLimit(*limit, limit->room + Quantity::Nanos(1), ledger_.names());
      over_quota_ = IsOverQuotaAnywhere();
    }
  }
  refusal_.personal = personal;
  refusal_.reserved = reserved;
}

// No claim may stall the others' turn, so a search that runs out on a few nodes is not tried on thousands more.
bool PodPlacer::GaveUp() const {
  constexpr int kMostExhaustedSearches = 4;
  return over_quota_ || refusal_.kind == Refusal::Kind::kClaim || exhausted_searches_ >= kMostExhaustedSearches;
}

// Keeps to the nodes that the pod likes best, and leaves a pod with alternatives to its own order.
std::optional<Slot> PodPlacer::SearchDeservedModels() {
  const std::vector<Ledger::GpuKey>& keys = ledger_.gpu_keys();
  const auto has_alternatives = [](const devices::Wanted& claim) { return HasAlternatives(*claim.demand); };
  if (keys.size() < 2 || tiers().empty() || std::ranges::any_of(wanted_, has_alternatives)) return std::nullopt;
  const Quantity gpus = workload::AmountOf(shape_.nominal, keys.front().id);
  if (!gpus.positive()) return std::nullopt;
  for (const Ledger::GpuKey& key : keys | std::views::drop(1)) {
    if (workload::AmountOf(shape_.nominal, key.id).positive()) continue;
    const Queue* queue = pod_.gang->queue;
    while (queue != nullptr && !StatedShare(*queue, key.id).positive()) queue = queue->parent;
    if (queue == nullptr || queue->usage.used[key.id] + gpus > StatedShare(*queue, key.id)) continue;
    std::vector<FeasibleNodes::Tier> confined = {tiers().front()};
    confined.front().nodes &= key.nodes;
    auto open = std::exchange(open_tiers_, std::move(confined));
    Refusal refusal = refusal_;
    only_ = key.what.name;
    std::optional<Slot> slot = Search();
    only_ = {};
    refusal_ = std::move(refusal);
    open_tiers_ = std::move(open);
    if (slot) return slot;
  }
  return std::nullopt;
}

std::optional<Slot> PodPlacer::Search() {
  std::optional<Slot> best;
  int64_t best_preference = 0;
  ForEachByStrategy([&](Node& node, int64_t tier_preference) {
    ledger_.Spend(1);
    const int64_t preference = tier_preference + neighbours_.Preference(node.id);
    if (best && AllFirstChoices(best->devices) && preference <= best_preference) return true;
    Result<Slot, Obstacle> slot = Fit(node);
    if (!slot) {
      Note(slot.error());
      return !GaveUp();
    }
    if (!best ||
        std::tie(slot->devices.alternatives, best_preference) < std::tie(best->devices.alternatives, preference)) {
      best = *std::move(slot);
      best_preference = preference;
    }
    const bool could_be_liked_better = neighbours_.attracts() || best_preference < tier_preference;
    return could_be_liked_better || !AllFirstChoices(best->devices);
  });
  aim_.reset();
  if (refusal_.kind == Refusal::Kind::kClaim) best.reset();
  return best;
}

Result<Slot, Refusal> PodPlacer::Best() {
  if (std::optional<Refusal> veto = Veto()) return std::unexpected(*std::move(veto));
  if (std::optional<Slot> deserved = SearchDeservedModels()) return *std::move(deserved);
  if (std::optional<Slot> best = Search()) return *std::move(best);
  if (refusal_.message.empty() && (terms_.explain || (!wanted_.empty() && (pod_.solo || feasible_.least_stock == 0)))) {
    return LookEverywhere();
  }
  return std::unexpected(std::move(refusal_));
}

void PodPlacer::Count(const Obstacle& obstacle, size_t nodes, StringMap<size_t>& causes) const {
  if (!terms_.explain || nodes == 0) return;
  if (obstacle.kind == Obstacle::Kind::kResource) {
    causes["too little " + ledger_.names().Name(obstacle.key)] += nodes;
  } else if (obstacle.kind == Obstacle::Kind::kReserved) {
    causes[fmt::format("what is free is reserved for job {}", obstacle.text)] += nodes;
  } else if (size_t* known = Find(causes, obstacle.text)) {
    *known += nodes;
  } else {
    causes.emplace(obstacle.text, nodes);
  }
}

// Of the nodes that SkipShortRuns passed over, the first without the accelerators speaks for all such. The rest lack
// CPU.
void PodPlacer::CountSkipped(size_t nodes, StringMap<size_t>& causes) {
  const Bitset& roomy = index_.WithAccelerators(accelerators_);
  const size_t without = allowed().Count() - allowed().CountShared(roomy);
  Count({.key = workload::kCpu}, nodes - without, causes);
  if (without == 0) return;
  size_t rank = allowed().Next(0);
  while (roomy.Test(rank)) rank = allowed().Next(rank + 1);
  Node& node = *index_.by_rank()[rank];
  for (const auto& [key, value] : std::views::reverse(shape_.requests)) {
    if (ledger_.names().IsAccelerator(key) && value > node.Free(key)) return Count({.key = key}, without, causes);
  }
  const std::optional<Obstacle> obstacle = DeviceObstacle(node);
  const Obstacle too_few{.kind = Obstacle::Kind::kDevices, .text = "too few free devices"};
  Count(obstacle && obstacle->kind == too_few.kind ? *obstacle : too_few, without, causes);
}

// Counts the nodes by what is wrong with each. A node with no free device can still turn out to fit, since admin
// access takes none and a share need not draw on the capacity that has run out.
Result<Slot, Refusal> PodPlacer::LookEverywhere() {
  StringMap<size_t> causes = fenced_ ? fenced_->refusals : feasible_.refusals;
  // Among many classes, those that plainly lack room are counted in bulk.
  constexpr size_t kMostClassesCounted = 64;
  const bool skips = index_.classes().size() > kMostClassesCounted && accelerators_ <= NodeIndex::kMostLevels * 1000;
  const auto from = [&](ClassIterator entry) { return skips ? SkipShortRuns(entry, accelerators_) : entry; };
  size_t skipped = allowed().Count();
  for (auto entry = from(index_.classes().begin()); entry != index_.classes().end(); entry = from(std::next(entry))) {
    const auto& [state, node_class] = *entry;
    const Bitset& members = node_class.members;
    const size_t first = members.NextShared(allowed(), 0);
    if (first == Bitset::kEnd) continue;
    const size_t nodes = node_class.size == 1 ? 1 : members.CountShared(allowed());
    skipped -= nodes;
    if (const ResourceId key = Lacking(state.free); key.valid()) {
      Count({.key = key}, nodes, causes);
      continue;
    }
    size_t seen = 0;
    for (size_t rank = first; rank != Bitset::kEnd && !GaveUp(); rank = members.NextShared(allowed(), rank + 1)) {
      Result<Slot, Obstacle> slot = Fit(*index_.by_rank()[rank]);
      if (slot) return *std::move(slot);
      if (state.free_accelerators < accelerators_ && slot.error().kind == Obstacle::Kind::kDevices) {
        // The rest of the class has too few devices as well.
        Count(slot.error(), nodes - seen, causes);
        break;
      }
      ++seen;
      Count(slot.error(), 1, causes);
      Note(slot.error());
    }
  }
  if (refusal_.message.empty() && terms_.explain) {
    if (skips) CountSkipped(skipped, causes);
    refusal_.message = ListCauses(causes);
  }
  return std::unexpected(std::move(refusal_));
}

void PodPlacer::Take(Slot slot) {
  for (Claim* claim : pod_.claims) {
    if (TakesOver(pod_, *claim)) ledger_.Adopt(*claim, pod_);
  }
  ledger_.AssumePod(
      pod_,
      {.node = slot.node, .state = terms_.state, .volumes = std::move(slot.volumes), .numa = std::move(slot.numa)});
  for (size_t i = 0; i < slot.devices.allocations.size(); ++i) {
    const bool extended = i == unallocated_.size();
    Claim& claim = extended ? *pod_.extended : *unallocated_[i];
    Allocation allocation{.result = std::make_shared<const api::Allocation>(std::move(slot.devices.allocations[i])),
                          .demand = extended ? slot.extended_demand : claim.demand,
                          .state = terms_.state,
                          .payer = pod_.gang->queue,
                          .pinned = shape_.pinned,
                          .node = slot.node,
                          .to_create = extended ? slot.extended : nullptr,
                          .moment = terms_.moment,
                          .unwritten = true};
    allocation.charges = ledger_.ChargesOf(claim, allocation);
    ledger_.AllocateClaim(claim, std::move(allocation));
  }
}

Result<void, Refusal> PlacePod(Ledger& ledger, Pod& pod, const Terms& terms) {
  PodPlacer placer(ledger, pod, terms);
  Result<Slot, Refusal> slot = placer.Best();
  if (!slot && AssumeByRegrouping(ledger, pod, terms, slot.error())) return {};
  if (!slot) return std::unexpected(std::move(slot.error()));
  placer.Take(*std::move(slot));
  return {};
}

void Withdraw(Ledger& ledger, Pod& pod) {
  ledger.RemovePod(pod);
  // A pod that was placed before the claim lost its last devices is no reason to keep these.
  const auto counts_on_it = [](const Pod* user) { return user->assignment && user->pending(); };
  for (Claim* claim : pod.claims) {
    if (!claim->allocation || !claim->allocation->unwritten) continue;
    if (claim->users == 0 || std::ranges::none_of(claim->named_by, counts_on_it)) ledger.DeallocateClaim(*claim);
  }
}

}  // namespace berth::core
