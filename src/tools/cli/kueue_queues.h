#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"

namespace berth::cli {

// Turns Kueue's ClusterQueues, Cohorts, ResourceFlavors and LocalQueues into a tree of Queues.
class KueueImport {
 public:
  // In any order. Passes over other kinds. Throws FieldError.
  void Add(std::string_view kind, api::Json object);
  // Once, after all are added. Parents come before their children.
  Result<std::vector<nlohmann::json>> TakeQueues();
  // What could not be carried over, each naming its object.
  [[nodiscard]] const std::set<std::string>& losses() const { return losses_; }

 private:
  struct Quota {
    std::string flavor;
    std::string resource;
    Quantity nominal;
    std::optional<Quantity> borrowing;
    std::optional<Quantity> lending;
  };

  // A ClusterQueue or a Cohort.
  struct Holder {
    std::string name;
    bool cohort = false;
    std::string parent;
    std::vector<Quota> quotas;
    int64_t weight = 1;
    bool fifo = false;
    std::vector<Holder*> children;
    api::ResourceList deserved;
    api::ResourceList guarantee;
    api::ResourceList capability;

    [[nodiscard]] std::string title() const { return (cohort ? "Cohort " : "ClusterQueue ") + name; }
  };

  void AddHolder(Holder& holder, api::Json spec);
  void AddFlavor(const std::string& name, api::Json spec);
  void NoteLostPolicies(const Holder& holder, api::Json spec);
  [[nodiscard]] std::vector<std::string> KeysOf(const Quota& quota) const;
  void Sum(Holder& holder);
  void ForbidUncovered(Holder& holder) const;
  [[nodiscard]] std::string QueueNameOf(const Holder& holder) const;
  void Emit(Holder& holder, const Holder* parent, std::vector<nlohmann::json>& queues) const;

  StringMap<Holder> cluster_queues_;
  StringMap<Holder> cohorts_;
  // The GPU model of each flavor, or empty.
  StringMap<std::string> models_;
  // As "namespace/name", by ClusterQueue.
  StringMap<std::set<std::string>> local_queues_;
  // Every key on which some holder has quota.
  std::set<std::string> keys_;
  std::set<std::string> losses_;
};

}  // namespace berth::cli
