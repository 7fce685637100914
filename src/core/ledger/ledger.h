#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/interner.h"
#include "core/constraints/neighbours.h"
#include "core/constraints/volumes.h"
#include "core/ledger/gang.h"
#include "core/ledger/node_index.h"
#include "core/ledger/numa_nodes.h"
#include "core/ledger/records.h"
#include "core/ledger/rejections.h"
#include "core/quota/queue_tree.h"
#include "core/topology/network.h"
#include "model/devices/inventory.h"

namespace berth::core {

// Who holds what. Five operations change that, and each keeps the nodes, devices, quota, gangs, neighbours and volumes
// in step, so that one undo log serves for all. The caller owns the pods, claims and gangs, and must let go of their
// shapes and demands before the ledger goes.
class Ledger {
 public:
  // A pod's shape, gang, position and claims must not change while it is assigned.
  void AssumePod(Pod& pod, Assignment assignment);
  Assignment RemovePod(Pod& pod);
  void AllocateClaim(Claim& claim, Allocation allocation);
  Allocation DeallocateClaim(Claim& claim);
  void SetAdmitted(Gang& gang, bool admitted);

  // Each is two of the above.
  void ChangeState(Pod& pod, State state);
  // Makes the pod's queue pay for the claim.
  void Adopt(Claim& claim, const Pod& pod);

  // Not during a trial.
  void SetWholeUse(Gang& gang, Amounts amounts);

  // Creates a blank node if there is none of that name.
  Node& NodeNamed(std::string_view name);
  // Null if the id is not in use.
  [[nodiscard]] const Node* FindNode(NodeId id) const { return nodes_by_id_[id.index()]; }
  // The one node that an allocation is tied to, or null.
  Node* NodeOf(const api::Allocation& allocation);
  void PutNode(api::Node object);
  void EraseNode(std::string_view name);
  // Forgets the nodes that do not exist and that nothing is on.
  void DropUnusedNodes();
  void SetPool(const api::LabelSelector& pool);
  // Whether nodes with accelerators sort after all others.
  void SetAcceleratorsLast(bool last);
  // The models that go only to pods that ask for them. A change counts from the next epoch.
  void SetPremiumModels(std::vector<std::string> models) { premium_models_ = std::move(models); }
  [[nodiscard]] const std::vector<std::string>& premium_models() const { return premium_models_; }

  // A GPU key that some queue states. "gpu/all" is among them if any is.
  struct GpuKey {
    ResourceId id;
    devices::GpuKey what;
    // Some queue states that it deserves an amount of it.
    bool deserved = false;
    // By rank, the nodes that have such GPUs, in this epoch.
    Bitset nodes;
  };
  // Takes the keys from the queues' specs. True if they have changed, which counts from the next Settle.
  bool ReadGpuKeys();
  // "gpu/all" is the first.
  [[nodiscard]] const std::vector<GpuKey>& gpu_keys() const { return gpu_keys_; }

  // Takes in changes to nodes and devices. True if that began a new epoch.
  bool Settle();
  // Makes the devices count among what the cluster has. Call it after Settle, once charges are interned.
  void CountDevices();
  // Makes what open nodes no longer offer count for as long as it is in use, or it would take the place of what is
  // free elsewhere. CountDevices finds those nodes.
  void CountWithdrawnUse();
  // Call it once every pod is assigned that is to be.
  NumaNodes::Relief SettleNuma(Instant now) { return numa_.Settle(nodes_, now); }
  // Begins a new epoch at the next Settle.
  void Unsettle() { settled_ = false; }
  // Whatever depends only on the nodes and devices that exist holds for one epoch.
  [[nodiscard]] uint64_t epoch() const { return epoch_; }
  // Rises whenever a device that the node reaches is released.
  [[nodiscard]] uint64_t ReleaseStamp(const Node& node) const { return 1 + node.release_stamp + release_stamp_; }

  // Up to date until the next change.
  const NodeIndex& index();
  // The existing nodes by name, for one epoch.
  [[nodiscard]] const std::vector<Node*>& nodes() const { return index_.by_rank(); }
  [[nodiscard]] bool HasAccelerators(const Node& node) const;
  // By id, the nodes that have leavers.
  [[nodiscard]] const Bitset& vacating() const { return vacating_; }
  // The queue's own pods that are assumed or bound, in no order. Valid until the next change.
  [[nodiscard]] std::span<Pod* const> RunningIn(const Queue& queue) const;
  // The pods that would be deleted with this one, other than terminating ones. Valid until the next change.
  [[nodiscard]] std::span<Pod* const> OwnedBy(const Pod& owner) const;
  // The nodes that have a pod of the ComputeDomain, other than a terminating one.
  [[nodiscard]] std::vector<const Node*> NodesIn(std::string_view compute_domain) const;

  // A claim that serves an assigned pod's extended resources is not charged what that pod's requests are.
  [[nodiscard]] Amounts ChargesOf(const Claim& claim, const Allocation& allocation);

  // For telling apart things that are made anew when they change.
  uint64_t NextSerial() { return ++serial_; }

  // Counts work, so that it can be bounded without a clock. A step is about 50 ns.
  void Spend(int64_t steps) { steps_ += steps; }
  [[nodiscard]] int64_t steps() const { return steps_ + static_cast<int64_t>(inventory_.steps()); }

  // What differs between the running sums and sums made afresh.
  [[nodiscard]] std::vector<std::string> Audit(const std::vector<const Pod*>& pods,
                                               const std::vector<const Claim*>& claims,
                                               const std::vector<const Gang*>& gangs) const;

  ResourceNames& names() { return names_; }
  [[nodiscard]] const ResourceNames& names() const { return names_; }
  QueueTree& queues() { return queues_; }
  devices::Inventory& inventory() { return inventory_; }
  Neighbours& neighbours() { return neighbours_; }
  // A change counts from the Settle after an Unsettle.
  Network& network() { return network_; }
  [[nodiscard]] const Network& network() const { return network_; }
  NumaNodes& numa() { return numa_; }
  Rejections& rejections() { return rejections_; }
  Volumes& volumes() { return volumes_; }
  [[nodiscard]] const Volumes& volumes() const { return volumes_; }
  std::shared_ptr<FeasibleNodes> Intern(const FeasibleNodes::Key& key) { return feasible_nodes_.Get(key); }
  std::shared_ptr<NeighbourProfile> Intern(const NeighbourProfile::Key& key) { return profiles_.Get(key); }
  std::shared_ptr<const Shape> Intern(const Shape::Key& key) { return shapes_.Get(key, ++shape_serial_); }

 private:
  friend class Trial;

  // What was there before each change.
  struct OldAssignment {
    Pod* pod;
    std::optional<Assignment> assignment;
  };
  struct OldAllocation {
    Claim* claim;
    std::unique_ptr<Allocation> allocation;
  };
  struct OldAdmission {
    Gang* gang;
    bool admitted;
  };
  using Undo = std::variant<OldAssignment, OldAllocation, OldAdmission>;

  void Rewind(size_t mark);
  void PostPod(Pod& pod, const Assignment& assignment, int sign);
  void PostAmounts(const Pod& pod, const Assignment& assignment, const Amounts& amounts, int sign);
  void PostClaim(const Claim& claim, int sign);
  void CountLeaver(Node& node, int64_t accelerators, int sign);
  void ListRunning(Pod& pod, int sign);
  void ListOwned(Pod& pod, int sign);
  void CountInComputeDomain(const std::string& compute_domain, NodeId node, int sign);
  void CountUser(Claim& claim, bool live, int sign);
  void RenewPromise(Gang& gang);
  void ReplaceNode(Node& node, api::Node object, bool exists);
  // Adds the extended resources that the classes serve.
  Amounts WithServedResources(api::ResourceList devices);
  Amounts WithdrawnUse(const Node& node);
  void Identify(Node& node);
  void RateGpus(Node& node);
  void LocateGpus();

  [[nodiscard]] Amounts GpusOnOpenNodes();
  [[nodiscard]] int32_t WholeAccelerators(const Totals& amounts) const;
  [[nodiscard]] NodeState StateOf(const Node& node) const;

  ResourceNames names_;
  QueueTree queues_{names_};
  devices::Inventory inventory_;
  Neighbours neighbours_;
  Volumes volumes_;
  Network network_;
  NumaNodes numa_{names_};
  Rejections rejections_;
  Bitset vacating_;
  // By queue.
  std::vector<std::vector<Pod*>> running_;
  // By the uid of their owner.
  StringTable<std::vector<Pod*>> owned_;
  // How many live pods of each are on each node.
  StringMap<std::map<NodeId, int32_t>> compute_domains_;
  Interner<FeasibleNodes::Key, FeasibleNodes> feasible_nodes_;
  Interner<NeighbourProfile::Key, NeighbourProfile> profiles_;
  Interner<Shape::Key, Shape> shapes_;
  uint64_t shape_serial_ = 0;
  uint64_t serial_ = 0;

  StringMap<Node> nodes_;
  std::vector<Node*> nodes_by_id_;
  std::vector<NodeId> spare_ids_;
  std::set<std::string> absent_nodes_;
  NodeIndex index_;
  std::vector<NodeId> restocked_;
  // The open nodes on which, as the epoch began, more was in use than on offer, and how much more is now.
  std::vector<const Node*> overdrawn_;
  Amounts withdrawn_use_;
  // By Node::model. A number stands for the same model in every epoch.
  std::vector<std::string> models_;
  std::vector<std::string> premium_models_;
  std::vector<GpuKey> gpu_keys_;
  api::LabelSelector pool_;
  bool accelerators_last_ = true;
  bool settled_ = false;
  uint64_t epoch_ = 0;
  uint64_t release_stamp_ = 0;

  std::vector<Undo> undo_;
  int trials_ = 0;
  int64_t steps_ = 0;
};

// Undoes every change to the ledger made during its life, unless it is kept. An enclosing trial can still undo those.
class Trial {
 public:
  explicit Trial(Ledger& ledger) : ledger_(ledger), mark_(ledger.undo_.size()) { ++ledger_.trials_; }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    if (!kept_) ledger_.Rewind(mark_);
    if (--ledger_.trials_ == 0) ledger_.undo_.clear();
  }

  void Keep() { kept_ = true; }

 private:
  Ledger& ledger_;
  size_t mark_;
  bool kept_ = false;
};

}  // namespace berth::core
