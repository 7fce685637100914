#pragma once

#include <set>
#include <string>
#include <string_view>

#include "core/engine/cache/part.h"
#include "model/workload/gang_spec.h"

namespace berth::core {

// Reads what a PodGroup says of its pods, works out what they will ask for, and makes their placeholders.
class PodSetCache : CachePart {
 public:
  explicit PodSetCache(Cache& cache) : CachePart(cache) {}

  void PutTemplate(const api::ResourceClaimTemplate& object);
  void EraseTemplate(const std::string& key);
  // Touches the gangs whose pod sets name the claim or template.
  void TouchDependants(std::string_view key);

  static bool Differ(const GangInfo& gang, const api::PodGroup& object);
  void Read(GangInfo& gang);
  // Brings the gang's pod sets in line with what an adapter says of its late pods.
  void Stage(GangInfo& gang, const workload::GangSpec& spec);
  void Forget(GangInfo& gang);
  void Reread();
  void Measure(GangInfo& gang);
  // Whether the gang's min_resources count as wanted by its queue.
  void Expect(GangInfo& gang, bool expected);

  // In dry_run.cc.
  void MakePlaceholders(GangInfo& gang);
  void DismissPlaceholders(GangInfo& gang);
  // Gives up what the gang holds or wants for pods that do not exist yet.
  void StandDown(GangInfo& gang);

  void MeasureLaterWaves(const GangInfo& gang, Totals& ask);
  void SetMinResources(GangInfo& gang, Amounts amounts);

 private:
  void ListDependencies(GangInfo& gang, bool listed);
  // Null for a shared claim that is allocated already.
  Result<devices::DemandPtr> DemandOf(std::string_view ns, const api::PodClaim& entry);
  Amounts LikelyCharges(const GangInfo& gang, const devices::Demand& demand);
  void MeasureSet(GangInfo& gang, const workload::PodSet& set, std::set<std::string>& shared, Totals& ask);

  void LinkPlaceholderClaim(Pod& pod, api::PodClaim& entry);

  StringMap<devices::DemandPtr> templates_;
  StringMap<std::set<GangInfo*, GangsByKey>> dependants_;
};

}  // namespace berth::core
