#pragma once

#include <optional>
#include <vector>

#include "core/eviction/vacancy.h"
#include "core/placement/terms.h"

// What would fit as running pods end by themselves. Nothing here changes the ledger.
namespace berth::core {

// Why the gang's minimum would not fit even if only DaemonSet pods and its own ran. Nothing if it would, or might.
std::optional<Refusal> WhyNeverFits(Ledger& ledger, Gang& gang, const Terms& terms);

// A queue's bound on devices that the pods of one shape would pass on empty nodes, with its use as it is. What a claim
// is charged shows only once devices are found for it, which on full nodes they are not.
std::optional<Limit> DeviceLimitAhead(Ledger& ledger, const Unit& pods, const Terms& terms);

struct Prospect {
  ReservedRoom room;
  // When the last pod that is in the way ends, if that is known.
  std::optional<Instant> start;
  // Nothing is in the way.
  bool ready = false;
};

// Where the gang's minimum can start soonest: on the nodes whose pods are known to end first, or else on those with the
// least to drain. Nothing if no such place is found. `ends_known` says that some running pod has a known end.
// With `bounded`, it also waits for the pods that fill its queues' ceilings.
std::optional<Prospect> FindProspect(Ledger& ledger, Gang& gang, const Terms& terms, Instant now, bool ends_known,
                                     bool bounded);

}  // namespace berth::core
