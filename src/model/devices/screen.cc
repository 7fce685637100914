#include "model/devices/screen.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "k8s/api/unsupported_field.h"
#include "model/devices/capacity.h"
#include "model/devices/product.h"
#include "model/devices/usage.h"

namespace berth::devices {
namespace {

bool ToleratesDevice(const Ask& ask, const Device& device) {
  const auto tolerated = [&](const api::Taint& taint) { return api::Tolerates(ask.spec->tolerations, taint); };
  return std::ranges::all_of(device.model->taints, tolerated) &&
         std::ranges::all_of(device.rule_taints, [&](const api::Taint* taint) { return tolerated(*taint); });
}

bool IsWithheld(const Ask& ask, const Model& model, Withheld withheld) {
  if (withheld.empty() || ask.spec->admin_access || !model.accelerator) return false;
  return std::ranges::any_of(withheld, [&](const std::string& premium) {
    return IsOfModel(model.product, premium) && !NamesModel(ask.selectors.words(), premium) &&
           !NamesModel(AsWords(ask.device_class->name) + ask.device_class->selectors.words(), premium);
  });
}

void AppendListed(std::string& list, std::string_view separator, std::string_view item) {
  list.append(list.empty() ? "" : separator).append(item);
}

std::string ListCapacity(const Ask& ask) {
  std::string list;
  for (const auto& [key, amount] : ask.spec->capacity) AppendListed(list, ", ", key + "=" + amount.ToString());
  return list.empty() ? "the default share" : list;
}

std::string ListAttributes(const Demand& demand, const Ask& ask) {
  std::string list;
  for (uint32_t bits = ask.constraints; bits != 0; bits &= bits - 1) {
    AppendListed(list, " and ", demand.spec->constraints[std::countr_zero(bits)].attribute);
  }
  return list;
}

std::string DescribeHurdle(const Demand& demand, const Ask& ask, Hurdle hurdle, bool none) {
  const std::string_view few = none ? "no" : "too few";
  const std::string& name = ask.device_class->name;
  switch (hurdle) {
    case Hurdle::kOtherClass:
      return fmt::format("{} devices of class {} for request \"{}\"", few, name, ask.label);
    case Hurdle::kUnselected:
      return fmt::format("{} devices of class {} match the selector of request \"{}\"", few, name, ask.label);
    case Hurdle::kTooSmall:
      return fmt::format("{} devices of class {} offer the capacity that request \"{}\" asks for ({})", few, name,
                         ask.label, ListCapacity(ask));
    case Hurdle::kPremium:
      return fmt::format(
          "devices of class {} are of a premium model, which neither a selector of request \"{}\" nor the pod's node "
          "selector names",
          name, ask.label);
    case Hurdle::kUnsupported:
      return fmt::format(
          "devices of class {} have a field that berth does not support: nodeAllocatableResources, compatibilityGroups "
          "or skipNodeOperations",
          name);
    case Hurdle::kTainted:
      return fmt::format("devices of class {} have a taint that request \"{}\" does not tolerate", name, ask.label);
    case Hurdle::kLacksAttribute:
      return fmt::format("devices of class {} lack attribute {}, by which request \"{}\" is constrained", name,
                         ListAttributes(demand, ask), ask.label);
    case Hurdle::kNoRoom:
      return fmt::format("too little capacity is free on devices of class {} for request \"{}\" ({})", name, ask.label,
                         ListCapacity(ask));
    case Hurdle::kNoCounters:
      return fmt::format("too few free devices of class {} for request \"{}\", as overlapping partitions are in use",
                         name, ask.label);
    default:
      return fmt::format("too few free devices of class {} for request \"{}\"", name, ask.label);
  }
}

}  // namespace

Hurdle ScreenIdle(const Demand& demand, const Ask& ask, const Device& device, Withheld withheld) {
  if (const Verdict verdict = ask.device_class->selectors.Judge(device); verdict != Verdict::kYes) {
    return verdict == Verdict::kNo ? Hurdle::kOtherClass : Hurdle::kUnreadable;
  }
  if (const Verdict verdict = ask.selectors.Judge(device, &demand.allowance); verdict != Verdict::kYes) {
    return verdict == Verdict::kNo ? Hurdle::kUnselected : Hurdle::kUnreadable;
  }
  if (!CouldHold(*device.model, ask.spec->capacity)) return Hurdle::kTooSmall;
  if (IsWithheld(ask, *device.model, withheld)) return Hurdle::kPremium;
  if (std::ranges::count(device.model->taints, api::kUnsupportedFieldTaint, &api::Taint::key) > 0)
    return Hurdle::kUnsupported;
  if (!ToleratesDevice(ask, device)) return Hurdle::kTainted;
  for (uint32_t bits = ask.constraints; bits != 0; bits &= bits - 1) {
    const std::string_view value = EncodedAttribute(device, demand.spec->constraints[std::countr_zero(bits)].attribute);
    if (value.empty()) return Hurdle::kLacksAttribute;
    if (IsOfUnknownKind(value)) return Hurdle::kUnreadable;
  }
  return Hurdle::kCleared;
}

Hurdle Screen(const Demand& demand, const Ask& ask, const Offer& offer, Withheld withheld) {
  const Device& device = *offer.device;
  const Hurdle idle = ScreenIdle(demand, ask, device, withheld);
  if (idle < Hurdle::kCleared) return idle;
  // Kubernetes never looks at a device in use, so nothing can fail on it, except to work out what All means.
  if (idle == Hurdle::kUnreadable && ask.all) return idle;
  if (device.held() && !ask.spec->admin_access) return Hurdle::kInUse;
  if (idle == Hurdle::kUnreadable) return idle;
  if (device.model->shareable && !HasRoom(device, ask.spec->capacity)) return Hurdle::kNoRoom;
  return CountersAllow(offer) ? Hurdle::kCleared : Hurdle::kNoCounters;
}

bool BelongsToAll(const Ask& ask, const Device& device, Hurdle hurdle) {
  return hurdle > Hurdle::kTooSmall && (!device.model->shareable || HasRoom(device, ask.spec->capacity));
}

std::string Tally::Explain(const Demand& demand, const Ask& ask, int64_t needed) const {
  // The hurdle to blame is the last before which enough devices were still running.
  auto hurdle = static_cast<size_t>(Hurdle::kNoCounters);
  int64_t past = at(Hurdle::kCleared);
  for (; hurdle > 0 && past + counts_[hurdle] < needed; --hurdle) past += counts_[hurdle];
  const auto blamed = static_cast<Hurdle>(hurdle);
  std::string text = DescribeHurdle(demand, ask, blamed, past == 0);
  if (blamed == Hurdle::kPremium || at(Hurdle::kPremium) == 0) return text;
  return text + ", and others are of a premium model that it does not name";
}

std::string WithPoolHint(std::string text, const View& view) {
  if (view.unusable.slice == nullptr) return text;
  const std::string& driver = view.unusable.slice->spec.driver;
  if (view.unusable.flaw == nullptr) return fmt::format("{} (a pool of driver {} is incomplete)", text, driver);
  return fmt::format("{} (a pool of driver {} is invalid: {})", text, driver, *view.unusable.flaw);
}

std::optional<std::string> ScreenNode(const Demand& demand, const View& view, Withheld withheld, uint64_t& steps) {
  for (const Request& request : demand.requests) {
    std::array<Tally, kMaxAlternatives> tallies;
    bool enough = false;
    for (size_t i = 0; i < request.asks.size() && !enough; ++i) {
      const Ask& ask = request.asks[i];
      Tally& tally = tallies[i];
      view.ForEachOffer([&](const Offer& offer) {
        if (enough) return;
        ++steps;
        tally.Add(ScreenIdle(demand, ask, *offer.device, withheld));
        enough = tally.at(Hurdle::kCleared) >= ask.least;
      });
      if (tally.at(Hurdle::kUnreadable) > 0) return std::nullopt;
    }
    if (enough) continue;
    std::string text;
    for (size_t i = 0; i < request.asks.size(); ++i) {
      AppendListed(text, ", and ", tallies[i].Explain(demand, request.asks[i], request.asks[i].least));
    }
    return WithPoolHint(std::move(text), view);
  }
  return std::nullopt;
}

}  // namespace berth::devices
