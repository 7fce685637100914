#include "core/placement/packer.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

namespace berth::core {
namespace {

// One pod changes a large cluster little, so prices are renewed only every few.
constexpr size_t kMostPodsPerUpdate = 8;
constexpr size_t kNodesPerSkippedUpdate = 16;
// Renewing them costs by the classes of nodes, so among very many it is done less often, even for a new shape of pod.
constexpr size_t kMostClassesPerPod = 160;
constexpr int32_t kLargeNode = 4;
constexpr size_t kMostGiants = 32;
// Daemons have the rest.
constexpr double kGiantsPart = 0.9;

double AsNumber(Quantity quantity) { return static_cast<double>(quantity.nanos()) / Quantity::kNanosPerUnit; }

packing::Room RoomOf(const NodeState& state) {
  return {.model = state.spare.model,
          .cpu = std::max(0.0, AsNumber(state.free[workload::kCpu])),
          .memory = std::max(0.0, AsNumber(state.free[workload::kMemory])),
          .whole = state.spare.whole,
          .holes = state.spare.holes};
}

int64_t DevicesRequested(const Shape::Key& shape, const ResourceNames& names) {
  Quantity sum;
  for (const auto& [key, value] : shape.requests) {
    if (names.IsAccelerator(key)) sum += value;
  }
  return std::min<int64_t>(sum.Value(), INT32_MAX);
}

}  // namespace

Grade GradeForSpreading(const Pod& pod, const NodeState& state) {
  const Spare& spare = state.spare;
  return {.loss = pod.accelerators() > 0 ? -state.free_accelerators : 0,
          .tie = -state.free[workload::kCpu].MilliValue(),
          .aim = spare.whole > 0 || spare.holes.empty() ? packing::kWholeDevice : spare.holes.back()};
}

void Packer::SurveyFleet(const Ledger& ledger) {
  largest_.clear();
  // Nodes of one kind differ a little in what they report.
  std::map<std::tuple<int32_t, int64_t, uint32_t>, packing::Ask, std::greater<>> kinds;
  for (const Node* node : ledger.nodes()) {
    if (node->model >= largest_.size()) largest_.resize(node->model + 1);
    largest_[node->model] = std::max(largest_[node->model], node->accelerators);
    if (node->accelerators < kLargeNode) continue;
    const Quantity cpu = node->allocatable[workload::kCpu];
    packing::Ask& giant = kinds[{node->accelerators, cpu.Value(), node->model}];
    if (!giant.bites.empty()) continue;
    giant.bites.resize(node->model + 1);
    giant.bites.back().count = node->accelerators;
    giant.cpu = kGiantsPart * AsNumber(cpu);
    giant.memory = kGiantsPart * AsNumber(node->allocatable[workload::kMemory]);
  }
  giants_.clear();
  for (auto& [kind, giant] : kinds) {
    if (giants_.size() < kMostGiants) giants_.push_back(std::move(giant));
  }
}

void Packer::Reappraise(const NodeIndex& index) {
  std::vector<packing::Room> rooms;
  for (const auto& [state, node_class] : index.classes()) {
    if (state.spare.empty()) continue;
    rooms.push_back(RoomOf(state));
    rooms.back().nodes = static_cast<int32_t>(node_class.size);
  }
  appraiser_.Update(rooms, giants_);
  pods_since_update_ = 0;
}

packing::Ask Packer::Meet(Ledger& ledger, Pod& pod) {
  bool stale = std::exchange(epoch_, ledger.epoch()) != ledger.epoch();
  if (stale) SurveyFleet(ledger);

  const Shape::Key& shape = pod.shape->key;
  packing::Ask ask{.cpu = AsNumber(workload::AmountOf(shape.requests, workload::kCpu)),
                   .memory = AsNumber(workload::AmountOf(shape.requests, workload::kMemory))};
  const int64_t requested = DevicesRequested(shape, ledger.names());
  const auto& portions = shape.feasible->portions;
  for (size_t model = 0; model < portions.size(); ++model) {
    const std::optional<devices::Portion>& portion = portions[model];
    const int64_t count = portion ? portion->count + requested : 0;
    if (!portion || count == 0 || count > largest_[model]) continue;
    ask.bites.resize(model + 1);
    ask.bites.back() = {.count = static_cast<int32_t>(count),
                        .share = requested > 0 ? packing::kWholeDevice : portion->share};
  }

  if (!ask.bites.empty() && !std::exchange(pod.sampled, true)) {
    const bool is_new = appraiser_.Observe(ask);
    const size_t period = std::min(kMostPodsPerUpdate, ledger.nodes().size() / kNodesPerSkippedUpdate);
    const size_t classes = ledger.index().classes().size();
    const size_t least_period = classes > kMostClassesPerPod * kMostPodsPerUpdate ? classes / kMostClassesPerPod : 0;
    ++pods_since_update_;
    stale = stale || (pods_since_update_ >= least_period && (pods_since_update_ >= period || is_new));
  }
  if (stale) Reappraise(ledger.index());
  return ask;
}

Grade Packer::GradeOf(const packing::Ask& ask, const NodeState& state) const {
  if (state.spare.empty()) return {};
  const std::optional<packing::Appraisal> appraisal = appraiser_.Appraise(ask, RoomOf(state));
  if (!appraisal) return {.loss = INT64_MAX};
  if (ask.On(state.spare.model).count == 0) return {.loss = appraisal->loss};
  return {.loss = appraisal->loss, .aim = appraisal->hole};
}

}  // namespace berth::core
