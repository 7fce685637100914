#include "tools/why/remedies.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "model/workload/accelerators.h"
#include "tools/why/loosenings.h"

namespace berth::inspect {
namespace {

using Outcome = WhatIf::Outcome;

// Something that can be turned from where the gang waits to where it starts.
struct Dial {
  int64_t present = 0;
  // The furthest that it can go, above or below.
  int64_t furthest = 1;
  std::function<void(Ask&, int64_t)> set;
  std::function<std::string(int64_t)> say;
};

struct Remedy {
  std::string text;
  // What is left of the ask, as a fraction.
  double kept = 0;
};

std::string WithOutcome(const std::string& text, Outcome outcome) {
  return outcome == Outcome::kEvicts ? text + ", after an eviction" : text;
}

std::optional<Remedy> Turn(WhatIf& what_if, const Dial& dial) {
  const auto attempt = [&](int64_t value) {
    Ask ask = what_if.ask();
    dial.set(ask, value);
    return what_if.Try(std::move(ask));
  };
  if (dial.present == dial.furthest || dial.present <= 0) return std::nullopt;
  int64_t good = dial.furthest;
  int64_t bad = dial.present;
  Outcome outcome = attempt(good);
  if (outcome == Outcome::kWaits) return std::nullopt;
  while (std::abs(good - bad) > 1) {
    const int64_t middle = good + ((bad - good) / 2);
    const Outcome tried = attempt(middle);
    (tried == Outcome::kWaits ? bad : good) = middle;
    if (tried != Outcome::kWaits) outcome = tried;
  }
  return Remedy{.text = WithOutcome(dial.say(good), outcome),
                .kept = static_cast<double>(good) / static_cast<double>(dial.present)};
}

std::string NounFor(std::string_view resource, int64_t count) {
  const bool gpu = resource.ends_with("/gpu") || resource.starts_with("gpu.");
  if (gpu) return count == 1 ? "GPU" : "GPUs";
  return std::string(resource);
}

// The step in which an amount is worth stating.
Quantity StepFor(std::string_view resource, Quantity amount) {
  constexpr int64_t kMebi = 1 << 20;
  if (amount >= Quantity::Units(4096 * kMebi)) return Quantity::Units(1024 * kMebi);
  if (amount >= Quantity::Units(4 * kMebi)) return Quantity::Units(kMebi);
  return resource == "cpu" && amount <= Quantity::Units(2) ? Quantity::Millis(100) : Quantity::Units(1);
}

// Caps an amount wherever `each` finds it.
Dial AmountDial(const Ask& ask, const std::string& resource, const std::string& noun,
                const std::function<void(Ask&, const std::function<void(Quantity&)>&)>& each) {
  Quantity most;
  Ask copy = ask;
  each(copy, [&](Quantity& amount) { most = std::max(most, amount); });
  const Quantity step = StepFor(resource, most);
  const char* per_pod = ask.pods.size() > 1 ? " a pod" : "";
  return {
      .present = Quantity::Nanos((most.nanos() + step.nanos() - 1) / step.nanos() * Quantity::kNanosPerUnit).Value(),
      .set =
          [=](Ask& changed, int64_t steps) {
            each(changed, [&](Quantity& amount) { amount = std::min(amount, step.Times(steps)); });
          },
      .say =
          [=](int64_t steps) {
            return fmt::format("fits with {} {}{} instead of {}", step.Times(steps).ToString(), NounFor(noun, steps),
                               per_pod, most.ToString());
          }};
}

Dial RequestDial(const Ask& ask, const std::string& resource) {
  return AmountDial(ask, resource, resource, [resource](Ask& changed, const std::function<void(Quantity&)>& visit) {
    const auto visit_in = [&](api::ResourceList& list) {
      if (Quantity* amount = Find(list, resource)) visit(*amount);
    };
    if (changed.group) visit_in(changed.group->spec.min_resources);
    for (api::Pod& pod : changed.pods) {
      visit_in(pod.spec.pod_requests);
      for (api::Container& container : pod.spec.containers) visit_in(container.requests);
    }
  });
}

// Of the devices of that class, or with a `capacity` of that capacity of each.
Dial ClaimDial(const Ask& ask, const std::string& device_class, const std::string& capacity) {
  const auto each = [=](Ask& changed, const std::function<void(Quantity&)>& visit) {
    ForEachDeviceAsk(changed, [&](api::DeviceAsk& devices) {
      if (devices.device_class != device_class) return;
      if (Quantity* amount = Find(devices.capacity, capacity)) visit(*amount);
      if (!capacity.empty() || devices.mode != "ExactCount") return;
      Quantity count = Quantity::Units(devices.count);
      visit(count);
      devices.count = count.Value();
    });
  };
  return AmountDial(ask, capacity, capacity.empty() ? device_class : "of device " + capacity, each);
}

Dial SizeDial(const Ask& ask, const core::WaitView& wait) {
  const bool fixed = ask.pods.empty() || (ask.group && !ask.group->spec.sub_groups.empty());
  return {.present = fixed ? 0 : wait.minimum,
          .set =
              [](Ask& changed, int64_t minimum) {
                for (api::Pod& pod : changed.pods)
                  pod.meta.annotations["berth.dev/min-member"] = std::to_string(minimum);
                if (!changed.group) return;
                changed.group->spec.min_member = static_cast<int32_t>(minimum);
                changed.group->spec.min_task_member.clear();
              },
          .say =
              [=](int64_t minimum) {
                return fmt::format("fits with a minimum of {} pod{} instead of {}", minimum, minimum == 1 ? "" : "s",
                                   wait.minimum);
              }};
}

std::vector<Dial> SizeDials(const Ask& ask, const core::Diagnosis& diagnosis) {
  std::vector<Dial> dials;
  for (const auto& [resource, amount] : diagnosis.wait.ask) {
    if (resource == diagnosis.resource || workload::NamesAnAccelerator(resource))
      dials.push_back(RequestDial(ask, resource));
  }
  std::set<std::pair<std::string, std::string>> devices;
  Ask copy = ask;
  ForEachDeviceAsk(copy, [&](const api::DeviceAsk& each) {
    devices.emplace(each.device_class, "");
    for (const auto& [capacity, amount] : each.capacity) devices.emplace(each.device_class, capacity);
  });
  for (const auto& [device_class, capacity] : devices) dials.push_back(ClaimDial(ask, device_class, capacity));
  dials.push_back(SizeDial(ask, diagnosis.wait));
  return dials;
}

std::optional<Remedy> RaiseCapability(WhatIf& what_if, const core::Diagnosis& diagnosis) {
  const api::Queue* queue = nullptr;
  ForEach<api::Queue>(what_if.objects(), [&](const api::Queue& each) {
    if (each.meta.name == diagnosis.limiting_queue) queue = &each;
  });
  const Quantity* present = queue != nullptr ? Find(queue->spec.capability, diagnosis.resource) : nullptr;
  if (present == nullptr) return std::nullopt;
  const Quantity step = StepFor(diagnosis.resource, diagnosis.needed);
  // Gangs ahead of it may take what is added.
  const Quantity most = diagnosis.in_use + diagnosis.needed.Times(static_cast<int64_t>(diagnosis.wait.place) + 1);
  // The dial stands at one for the present capability.
  const auto raised = [&](int64_t value) { return *present + step.Times(value - 1); };
  return Turn(what_if, {.present = 1,
                        .furthest = 2 + static_cast<int64_t>(std::min<Int128>(most.nanos() / step.nanos(), INT32_MAX)),
                        .set =
                            [&](Ask& changed, int64_t value) {
                              changed.queue = *queue;
                              changed.queue->spec.capability[diagnosis.resource] = raised(value);
                            },
                        .say =
                            [&](int64_t value) {
                              return fmt::format("fits if queue \"{}\" has a capability of {} {} instead of {}",
                                                 queue->meta.name, raised(value).ToString(), diagnosis.resource,
                                                 present->ToString());
                            }});
}

}  // namespace

std::vector<std::string> FindRemedies(WhatIf& what_if, const core::Diagnosis& diagnosis) {
  constexpr size_t kMostRemedies = 3;
  if (const Outcome as_it_is = what_if.Try(what_if.ask()); as_it_is != Outcome::kWaits) {
    // Only what its group asks beyond its pods stands in the way.
    if (!what_if.has_min_resources() || diagnosis.wait.waiting_pods == 0) return {};
    return {WithOutcome("fits if its PodGroup's minResources is no more than its pods need", as_it_is)};
  }
  std::vector<Remedy> cuts;
  for (const Dial& dial : SizeDials(what_if.ask(), diagnosis)) {
    if (std::optional<Remedy> remedy = Turn(what_if, dial)) cuts.push_back(*std::move(remedy));
  }
  std::ranges::stable_sort(cuts, std::greater(), &Remedy::kept);
  std::vector<std::string> remedies;
  for (size_t i = 0; i < std::min(cuts.size(), kMostRemedies - 1); ++i) remedies.push_back(cuts[i].text);
  if (const std::optional<Remedy> raise = RaiseCapability(what_if, diagnosis)) remedies.push_back(raise->text);
  for (const Loosening& loosening : LooseningsOf(what_if.ask(), what_if.objects())) {
    if (remedies.size() == kMostRemedies) break;
    Ask ask = what_if.ask();
    loosening.apply(ask);
    const Outcome outcome = what_if.Try(std::move(ask));
    if (outcome != Outcome::kWaits) remedies.push_back(WithOutcome("fits " + loosening.text, outcome));
  }
  return remedies;
}

}  // namespace berth::inspect
