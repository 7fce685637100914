#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/numa/topology_manager.h"
#include "k8s/api/topology.h"

namespace berth::core {

// The zones that a pod is taken to have.
struct NumaUse {
  ZoneUse zones;
  // The serial of the account that it belongs to. To any other it means nothing.
  uint64_t account = 0;
  // The node's report counts it already.
  bool reported = false;
};
using NumaUsePtr = std::shared_ptr<const NumaUse>;

// How far ahead room is counted.
enum class NumaHorizon : uint8_t {
  // By the report, less the pods that it does not count yet.
  kNow,
  // Also what pods that have gone still have in the report.
  kSoon,
  // Also what the report shows in use by no known pod.
  kEventually,
};

// Squares one node's report with its pods. A report lags behind and names no pod, so it is taken to count those pods
// whose asks explain what it shows in use; the others are predicted on top of it. The account keeps no sum that pods
// change: callers pass the uses of the pods that are seated, so a trial has nothing here to undo.
class NumaAccount {
 public:
  using Uses = std::vector<const NumaUse*>;

  struct Tenant {
    // How far it has come. A later stage has first call on what a report shows.
    enum class Stage : uint8_t {
      kHeld,
      kEnding,
      kBound,
      kAdmitted,
      // Admitted so long ago that any live report counts it.
      kSettled,
    };

    const NumaAsk* ask = nullptr;
    Stage stage = Stage::kBound;
    // Null if it has none yet.
    NumaUsePtr use;
  };

  // Nothing if the report's kubelet admits every pod.
  static std::optional<NumaAccount> Open(const api::NumaReport& report, workload::ResourceNames& names);

  // Whether the two differ at most in what is available.
  [[nodiscard]] bool SameMachine(const NumaAccount& other) const;
  void set_serial(uint64_t serial) { serial_ = serial; }
  [[nodiscard]] uint64_t serial() const { return serial_; }
  [[nodiscard]] const NumaLayout& layout() const { return layout_; }

  // Gives every tenant a use. They come in the order in which they were placed. `newer` is a later report on the same
  // machine, or null.
  void Reconcile(std::vector<Tenant>& tenants, const NumaAccount* newer);

  [[nodiscard]] NumaRoom Room(const Uses& seated, NumaHorizon horizon) const;
  // What the report shows in use by pods that have gone.
  [[nodiscard]] ByZone Lingering(const Uses& seated) const;

 private:
  [[nodiscard]] NumaAsk ReportedPart(const NumaAsk& ask) const;
  bool Match(Tenant& tenant, const ByZone& budget) const;
  void Predict(std::vector<Tenant>& tenants, bool afresh) const;

  NumaLayout layout_;
  uint64_t serial_ = 0;
  ByZone allocatable_;
  // By the report.
  ByZone in_use_;
  // The part of that which no pod has ever explained.
  ByZone foreign_;
  bool reconciled_ = false;
};

}  // namespace berth::core
