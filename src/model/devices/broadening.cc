#include "model/devices/broadening.h"

#include <algorithm>

#include "model/devices/product.h"

namespace berth::devices {
namespace {

// Whether what it reads is never the same on two of the nodes.
bool TellsNodesApart(const CachedSelector& selector, const Class& device_class, const Catalogue& catalogue,
                     std::span<const NodeId> sample) {
  constexpr int kFewestNodes = 3;
  StringTable<NodeId> seen_on;
  int nodes = 0;
  for (const NodeId node : sample) {
    const size_t before = seen_on.size();
    bool repeated = false;
    catalogue.ViewOf(node).ForEachOffer([&](const Offer& offer) {
      if (repeated || !device_class.Selects(*offer.device)) return;
      repeated = seen_on.try_emplace(selector.ValuesOf(*offer.device), node).first->second != node;
    });
    if (repeated) return false;
    if (seen_on.size() > before) ++nodes;
  }
  return nodes >= kFewestNodes;
}

}  // namespace

std::optional<api::ClaimSpec> BroaderSpec(const Demand& demand, const Catalogue& catalogue,
                                          std::span<const NodeId> sample, Withheld withheld) {
  std::optional<api::ClaimSpec> broader;
  if (ProblemOf(demand)) return broader;
  for (size_t r = 0; r < demand.requests.size(); ++r) {
    for (size_t a = 0; a < demand.requests[r].asks.size(); ++a) {
      const Ask& ask = demand.requests[r].asks[a];
      for (size_t s = ask.selectors.all().size(); s-- > 0;) {
        // Without such a selector the request would get fewer devices, not more.
        const auto named = [&](const std::string& model) {
          return NamesModel(AsWords(*ask.spec->selectors[s]), model);
        };
        if (std::ranges::any_of(withheld, named)) continue;
        if (!TellsNodesApart(*ask.selectors.all()[s], *ask.device_class, catalogue, sample)) continue;
        if (!broader) broader = *demand.spec;
        api::DeviceSelectors& selectors = broader->requests[r].alternatives[a].selectors;
        selectors.erase(selectors.begin() + static_cast<std::ptrdiff_t>(s));
      }
    }
  }
  return broader;
}

}  // namespace berth::devices
