#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/node/part.h"
#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/runtime/reconciler.h"

namespace berth::agent {

// One container's hold on a GPU or a part of one.
struct Holding {
  api::Ref pod;
  Instant pod_created;
  // A controller will make the pod again, and on any node.
  bool replaceable = false;
  // Empty if no container names the claim.
  std::string container;
  // The device's name in a claim, or its ID from a device plugin.
  std::string device;
  // Empty with a device plugin.
  std::string claim;
  // Its share of the memory, if other pods may be given the same device.
  std::optional<int64_t> memory_slice;

  // Whether all else that the pod holds is known too.
  bool complete = true;
  std::string gpu_uuid;
  // Where its MIG instance begins.
  std::optional<uint32_t> mig_start;
};

// Follows which pods of this node hold which GPUs: through their claims, and through the kubelet for device plugins.
// Admin access holds nothing.
class Holders {
 public:
  explicit Holders(const Context& context);

  // Of the pods that have not finished.
  [[nodiscard]] std::vector<Holding> All();

 private:
  // A container that gets the devices of one request of a claim, or of all its requests.
  struct Use {
    std::string container;
    std::string request;
  };
  struct Pod {
    api::Ref ref;
    Instant created;
    bool uses_plugin = false;
    bool replaceable = false;
    // By the claim's name.
    StringMap<std::vector<Use>> uses;
    StringMap<std::vector<Holding>> claimed;
    std::vector<Holding> assigned;
  };

  static StringMap<std::vector<Use>> UsesOf(api::Json pod);
  void Put(api::Json json);
  live::Task<live::Revisit> ReadClaims(std::string key);
  Result<> NoteClaim(Pod& pod, const std::string& name, const std::string& body) const;
  void AskKubelet();
  [[nodiscard]] bool Locate(Holding& holding);

  const Context& context_;
  StringMap<Pod> pods_;
  live::Reconciler claims_;
  // Says in which version the cluster serves DRA.
  live::Feed& slices_;
  // The GPU and the start of each MIG instance seen, by its UUID. A lost GPU lists none.
  StringMap<std::pair<std::string, uint32_t>> mig_places_;
  kube::Handle asking_;
};

}  // namespace berth::agent
