#include "model/devices/catalogue.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "model/devices/packed.h"

namespace berth::devices {
namespace {

// Tells what reaches one node, unpacking its labels only if a selector asks for them.
class ReachTest {
 public:
  ReachTest(std::string_view name, std::string_view packed_labels) : name_(name), packed_labels_(packed_labels) {}

  std::optional<View::Part> PartOf(Slice& slice) {
    View::Part part{.slice = &slice};
    if (!slice.spec.per_device_reach) return Reaches(slice.spec.reach) ? std::optional(part) : std::nullopt;
    for (uint32_t i = 0; i < slice.devices.size(); ++i) {
      if (Reaches(slice.devices[i].model->reach)) part.only.push_back(i);
    }
    return part.only.empty() ? std::nullopt : std::optional(std::move(part));
  }

 private:
  bool Reaches(const api::NodeReach& reach) {
    if (!reach.node_name.empty()) return reach.node_name == name_;
    if (!reach.selector) return reach.all_nodes;
    while (!packed_labels_.empty()) {
      const std::string_view key = PopField(packed_labels_);
      labels_.emplace_hint(labels_.end(), key, PopField(packed_labels_));
    }
    return api::Matches(*reach.selector, name_, labels_);
  }

  std::string_view name_;
  std::string_view packed_labels_;
  api::Labels labels_;
};

// The nodes that the slice reaches, or nothing if it does not simply name them all.
std::optional<std::set<std::string_view>> NamedNodes(const Slice& slice) {
  std::set<std::string_view> names;
  const auto add = [&](const api::NodeReach& reach) {
    names.insert(reach.node_name);
    return !reach.node_name.empty();
  };
  const bool named = slice.spec.per_device_reach
                         ? std::ranges::all_of(slice.devices, [&](const Device& d) { return add(d.model->reach); })
                         : add(slice.spec.reach);
  return named ? std::optional(std::move(names)) : std::nullopt;
}

bool ReachSameNodes(const Slice& a, const Slice& b) {
  return a.pool == b.pool && !a.spec.per_device_reach && !b.spec.per_device_reach && a.spec.reach == b.spec.reach;
}

// Adds one pool to a view. `parts` are the pool's slices that reach the node, newest generation first.
void AddToView(View& view, std::span<View::Part> parts) {
  Pool& pool = *parts.front().slice->pool;
  std::vector<Slice*> newest;
  for (const View::Part& part : parts) {
    if (part.slice->spec.generation == parts.front().slice->spec.generation) newest.push_back(part.slice);
  }
  const Pool::Standing standing = pool.StandingOf(newest);
  if (standing == Pool::Standing::kIncomplete && view.unusable.slice == nullptr) view.unusable.slice = newest.front();
  if (standing != Pool::Standing::kComplete) return;

  Edition& edition = pool.EditionOf(newest);
  if (!edition.flaw().empty()) {
    if (view.unusable.flaw == nullptr) view.unusable = {.slice = newest.front(), .flaw = &edition.flaw()};
    return;
  }
  for (View::Part& part : parts.first(newest.size())) {
    part.edition = &edition;
    part.draws = edition.DrawsOf(*part.slice);
    view.parts.push_back(std::move(part));
  }
}

}  // namespace

void Catalogue::PutNode(NodeId id, const api::Node& node) {
  if (id.index() >= nodes_.size()) nodes_.resize(id.index() + 1);
  Node& known = nodes_[id.index()];
  if (known.name != node.meta.name) {
    RemoveNode(id);
    known.name = node.meta.name;
    node_ids_[known.name] = id;
    roster_changed_ = true;
    MarkStale(id);
  }
  std::string labels;
  for (const auto& [key, value] : node.meta.labels) {
    AppendField(labels, key);
    AppendField(labels, value);
  }
  if (labels == known.labels) return;
  labels.shrink_to_fit();
  known.labels = std::move(labels);
  MarkStale(id);
}

void Catalogue::RemoveNode(NodeId id) {
  if (NameOf(id).empty()) return;
  Node& node = nodes_[id.index()];
  if (const NodeId* named = Find(node_ids_, node.name); named != nullptr && *named == id) node_ids_.erase(node.name);
  node.name.clear();
  node.labels.clear();
  roster_changed_ = true;
  MarkStale(id);
}

void Catalogue::PutSlice(api::ResourceSlice slice) {
  std::unique_ptr<Slice> packed = PackSlice(std::move(slice), models_);
  const std::string name = packed->name;
  if (const auto* listed = Find(slices_, name); listed != nullptr && SameContent(**listed, *packed)) {
    staged_.erase(name);
  } else {
    staged_[name] = std::move(packed);
  }
}

void Catalogue::RemoveSlice(std::string_view name) {
  if (slices_.contains(name)) {
    staged_[std::string(name)] = nullptr;
  } else {
    staged_.erase(std::string(name));
  }
}

Catalogue::Changes Catalogue::Settle() {
  Changes changes{.any = std::exchange(roster_changed_, false) || !staged_.empty()};
  ApplyStaged(changes);
  for (const NodeId id : std::exchange(stale_, {})) RebuildView(id, changes);
  for (const std::unique_ptr<Slice>& slice : changes.retired) {
    for (const Device& device : slice->devices) free_indexes_.push_back(device.index);
    DropIfUnused(slice->spec.driver, slice->spec.pool);
  }
  for (const auto& [driver, name] : std::exchange(with_released_, {})) {
    Pool* pool = FindPool(driver, name);
    if (pool != nullptr && pool->ForgetReleased()) changes.any = true;
    DropIfUnused(driver, name);
  }
  return changes;
}

void Catalogue::ApplyStaged(Changes& changes) {
  std::map<std::pair<std::string_view, std::string_view>, Pool*> touched;
  std::vector<Slice*> unmatched;
  for (auto& [name, slice] : staged_) {
    const Slice* before = nullptr;
    if (auto entry = slices_.extract(name)) {
      before = changes.retired.emplace_back(std::move(entry.mapped())).get();
      Unlist(*before);
      touched[{before->spec.driver, before->spec.pool}] = before->pool;
    }
    if (slice == nullptr) continue;
    List(*slice);
    touched[{slice->spec.driver, slice->spec.pool}] = slice->pool;
    if (roaming_.contains(name) && (before == nullptr || !ReachSameNodes(*before, *slice))) {
      unmatched.push_back(slice.get());
    }
    changes.added.push_back(slice.get());
    slices_[name] = std::move(slice);
  }
  staged_.clear();
  for (const auto& [key, pool] : touched) {
    pool->Reindex();
    for (const NodeId id : pool->viewers()) MarkStale(id);
  }
  if (!unmatched.empty()) MarkReached(unmatched);
}

void Catalogue::List(Slice& slice) {
  slice.pool = &PoolOf(slice.spec.driver, slice.spec.pool);
  slice.pool->Add(slice);
  ++slices_by_driver_[slice.spec.driver];
  for (Device& device : slice.devices) {
    if (free_indexes_.empty()) free_indexes_.push_back(next_index_++);
    device.index = free_indexes_.back();
    free_indexes_.pop_back();
  }
  const auto names = NamedNodes(slice);
  if (!names) {
    roaming_[slice.name] = &slice;
    return;
  }
  for (const std::string_view name : *names) {
    slices_by_node_[std::string(name)].push_back(&slice);
    if (const NodeId* id = Find(node_ids_, name)) MarkStale(*id);
  }
}

void Catalogue::Unlist(const Slice& slice) {
  slice.pool->Remove(slice);
  if (--slices_by_driver_[slice.spec.driver] == 0) slices_by_driver_.erase(slice.spec.driver);
  const auto names = NamedNodes(slice);
  if (!names) {
    roaming_.erase(slice.name);
    return;
  }
  for (const std::string_view name : *names) {
    const auto entry = slices_by_node_.find(name);
    std::erase(entry->second, &slice);
    if (entry->second.empty()) slices_by_node_.erase(entry);
  }
}

void Catalogue::MarkReached(std::span<Slice* const> roaming) {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.stale || node.name.empty()) continue;
    ReachTest test(node.name, node.labels);
    if (std::ranges::any_of(roaming, [&](Slice* slice) { return test.PartOf(*slice).has_value(); })) {
      MarkStale(NodeId(i));
    }
  }
}

std::vector<View::Part> Catalogue::PartsReaching(const Node& node) const {
  std::vector<View::Part> parts;
  if (node.name.empty()) return parts;
  ReachTest test(node.name, node.labels);
  const auto consider = [&](Slice* slice) {
    if (std::optional<View::Part> part = test.PartOf(*slice)) parts.push_back(*std::move(part));
  };
  if (const auto* own = Find(slices_by_node_, node.name)) std::ranges::for_each(*own, consider);
  for (const auto& [name, slice] : roaming_) consider(slice);
  std::ranges::sort(parts, [](const View::Part& first, const View::Part& second) {
    const Slice& a = *first.slice;
    const Slice& b = *second.slice;
    return std::tie(a.spec.driver, a.spec.pool, b.spec.generation, a.name) <
           std::tie(b.spec.driver, b.spec.pool, a.spec.generation, b.name);
  });
  return parts;
}

void Catalogue::RebuildView(NodeId id, Changes& changes) {
  Node& node = nodes_[id.index()];
  node.stale = false;
  for (Pool* pool : std::exchange(node.pools, {})) pool->viewers().erase(id);

  View view;
  std::vector<View::Part> parts = PartsReaching(node);
  for (auto begin = parts.begin(); begin != parts.end();) {
    Pool* pool = begin->slice->pool;
    const auto end = std::find_if(begin, parts.end(), [&](const View::Part& part) { return part.slice->pool != pool; });
    pool->viewers().insert(id);
    node.pools.push_back(pool);
    AddToView(view, std::span(begin, end));
    begin = end;
  }
  changes.any = changes.any || view != node.view;
  CountReach(id, -1, changes.lost);
  node.view = std::move(view);
  CountReach(id, +1, changes.gained);
}

void Catalogue::CountReach(NodeId id, int sign, std::vector<const Device*>& crossed) {
  // Not ForEachOffer: the editions of a view that is being replaced may have gone.
  for (const View::Part& part : nodes_[id.index()].view.parts) {
    const auto count = [&](Device& device) {
      const uint32_t others = sign > 0 ? device.reached_by++ : --device.reached_by;
      device.reached_by_xor ^= static_cast<uint32_t>(id.index());
      if (others == 0) crossed.push_back(&device);
      if (others == 1) shared_devices_ += sign;
    };
    if (part.only.empty()) std::ranges::for_each(part.slice->devices, count);
    for (const uint32_t i : part.only) count(part.slice->devices[i]);
  }
}

Pool* Catalogue::FindPool(std::string_view driver, std::string_view name) {
  auto* pools = Find(pools_, driver);
  return pools == nullptr ? nullptr : Find(*pools, name);
}

Pool& Catalogue::PoolOf(const std::string& driver, const std::string& name) { return pools_[driver][name]; }

void Catalogue::DropIfUnused(std::string_view driver, std::string_view name) {
  const Pool* pool = FindPool(driver, name);
  if (pool == nullptr || !pool->unused()) return;
  const auto pools = pools_.find(driver);
  pools->second.erase(pools->second.find(name));
  if (pools->second.empty()) pools_.erase(pools);
}

void Catalogue::Book(const api::DeviceResult& result, int sign) {
  Pool& pool = PoolOf(result.driver, result.pool);
  const Device* device = pool.Book(result, sign);
  if (sign < 0 && pool.unlisted().contains(result.device)) with_released_.emplace(result.driver, result.pool);
  if (pool.has_counters() || (device != nullptr && device->usage->listings > 1)) {
    for (const NodeId id : pool.viewers()) MarkRestocked(id);
  } else if (device == nullptr) {
    DropIfUnused(result.driver, result.pool);
  } else if (device->reached_by == 1) {
    MarkRestocked(NodeId(device->reached_by_xor));
  }
}

void Catalogue::DrainRestocked(std::vector<NodeId>& nodes) {
  for (const NodeId id : restocked_) {
    nodes_[id.index()].restocked = false;
    if (!NameOf(id).empty()) nodes.push_back(id);
  }
  restocked_.clear();
}

void Catalogue::MarkStale(NodeId id) {
  if (!std::exchange(nodes_[id.index()].stale, true)) stale_.push_back(id);
}

void Catalogue::MarkRestocked(NodeId id) {
  if (!std::exchange(nodes_[id.index()].restocked, true)) restocked_.push_back(id);
}

}  // namespace berth::devices
