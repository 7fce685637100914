#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/cel/selector.h"
#include "model/devices/test_world.h"

namespace berth::devices::testing {

// The rules of allocation, stated as plainly as can be and sharing no code with the allocator. It judges an answer,
// and finds one by trying everything.
class Referee {
 public:
  struct Listed {
    const api::ResourceSliceSpec* slice = nullptr;
    const api::Device* device = nullptr;
  };
  struct Choice {
    size_t claim = 0;
    const api::DeviceRequest* request = nullptr;
    const api::DeviceAsk* ask = nullptr;
    Listed listed;
  };

  Referee(const World& world, const std::vector<api::ClaimSpec>& claims, api::ResourceList quota = {})
      : world_(&world), claims_(&claims), quota_(std::move(quota)) {
    for (const api::ResourceSlice& slice : world.slices) {
      for (const api::Device& device : slice.spec.devices) {
        if (Reaches(slice.spec.per_device_reach ? device.reach : slice.spec.reach) && IsCurrent(slice.spec)) {
          visible_.push_back({.slice = &slice.spec, .device = &device});
        }
      }
    }
  }

  // What is wrong with the solution, or empty. Leaves its choices in place, for Charges.
  std::string Objection(const Solution& solution) {
    choices_.clear();
    if (solution.allocations.size() != claims_->size()) return "wrong number of allocations";
    for (size_t claim = 0; claim < claims_->size(); ++claim) {
      std::span<const api::DeviceResult> results = solution.allocations[claim].results;
      if (results.size() > 32) return "more than 32 results";
      for (const api::DeviceRequest& request : (*claims_)[claim].requests) {
        const std::string objection = Replay({.claim = claim, .request = &request}, results);
        if (!objection.empty()) return request.name + ": " + objection;
      }
      if (!results.empty()) return "results that no request asked for";
    }
    return "";
  }

  // The first choices that serve every request, with earlier alternatives first.
  std::optional<std::vector<Choice>> Solve() {
    choices_.clear();
    return SolveFrom(0, 0) ? std::optional(choices_) : std::nullopt;
  }

  api::ResourceList Charges() {
    api::ResourceList charges;
    for (const Choice& choice : choices_) {
      for (const api::DeviceClass& device_class : world_->classes) {
        if (choice.ask->admin_access || !Matches(device_class.selectors, choice.listed)) continue;
        const std::string key = "deviceclass/" + device_class.meta.name;
        charges[key] += Quantity::Units(1);
        const api::ResourceList used = Consumption(*choice.ask, *choice.listed.device).value();
        for (const auto& [name, amount] : used) charges[name + "." + key] += amount;
      }
    }
    return charges;
  }

 private:
  static std::string Label(const Choice& choice) {
    return choice.ask->name.empty() ? choice.request->name : choice.request->name + "/" + choice.ask->name;
  }
  static bool SamePool(const api::ResourceSliceSpec& a, const api::ResourceSliceSpec& b) {
    return a.driver == b.driver && a.pool == b.pool;
  }
  static bool Names(const api::DeviceResult& result, const Listed& listed) {
    return result.device == listed.device->name && result.pool == listed.slice->pool &&
           result.driver == listed.slice->driver;
  }

  [[nodiscard]] bool Reaches(const api::NodeReach& reach) const {
    const api::Meta& node = world_->node.meta;
    return reach.all_nodes || reach.node_name == node.name ||
           (reach.selector && api::Matches(*reach.selector, node.name, node.labels));
  }

  [[nodiscard]] bool IsCurrent(const api::ResourceSliceSpec& slice) const {
    int64_t peers = 0;
    for (const api::ResourceSlice& other : world_->slices) {
      if (!SamePool(other.spec, slice)) continue;
      if (other.spec.generation > slice.generation && Reaches(other.spec.reach)) return false;
      if (other.spec.generation == slice.generation) ++peers;
    }
    return peers >= slice.slice_count;
  }

  static bool Evaluate(const std::string& expression, const Listed& listed) {
    cel::Device variable{.driver = listed.slice->driver,
                         .allow_multiple_allocations = listed.device->allow_multiple_allocations};
    const auto split = [&](std::string_view key) {
      const size_t slash = key.find('/');
      return std::pair(slash == std::string_view::npos ? variable.driver : key.substr(0, slash), key.substr(slash + 1));
    };
    for (const auto& [key, value] : listed.device->attributes) {
      auto& attribute = variable.attributes.emplace_back(split(key).first, split(key).second);
      if (const auto* number = std::get_if<int64_t>(&value)) attribute.value = *number;
      if (const auto* flag = std::get_if<bool>(&value)) attribute.value = *flag;
      if (const auto* text = std::get_if<std::string>(&value)) attribute.value = std::string_view(*text);
      if (const auto* v = std::get_if<api::VersionAttribute>(&value)) attribute.value = cel::Device::Version{v->text};
    }
    for (const auto& [key, capacity] : listed.device->capacity) {
      variable.capacity.push_back({.domain = split(key).first, .id = split(key).second, .quantity = capacity.text});
    }
    return cel::Selector::Compile(expression).value().Matches(variable).value_or(false);
  }

  bool Matches(const api::DeviceSelectors& selectors, const Listed& listed) {
    return std::ranges::all_of(selectors, [&](const std::optional<std::string>& expression) {
      const auto [verdict, added] = verdicts_.try_emplace({&expression, listed.device});
      if (added) verdict->second = Evaluate(expression.value(), listed);
      return verdict->second;
    });
  }

  static std::optional<Quantity> Rounded(Quantity wanted, const api::RequestPolicy& policy) {
    if (const auto& range = policy.valid_range) {
      Quantity amount = range->step ? range->min : std::max(wanted, range->min);
      while (amount < wanted) amount += *range->step;
      return range->max && amount > *range->max ? std::nullopt : std::optional(amount);
    }
    if (policy.valid_values.empty()) return wanted;
    const auto value = std::ranges::lower_bound(policy.valid_values, wanted);
    return value == policy.valid_values.end() ? std::nullopt : std::optional(*value);
  }

  static std::optional<api::ResourceList> Consumption(const api::DeviceAsk& ask, const api::Device& device) {
    for (const auto& [key, wanted] : ask.capacity) {
      if (!device.capacity.contains(key) || wanted > device.capacity.at(key).value) return std::nullopt;
    }
    api::ResourceList used;
    for (const auto& [key, capacity] : device.capacity) {
      const api::RequestPolicy policy = capacity.policy.empty() ? api::RequestPolicy() : capacity.policy.front();
      std::optional<Quantity> amount = capacity.value;
      if (device.allow_multiple_allocations) {
        amount = ask.capacity.contains(key) ? Rounded(ask.capacity.at(key), policy)
                                            : policy.default_value.value_or(capacity.value);
      }
      if (!amount) return std::nullopt;
      used[key] = *amount;
    }
    return used;
  }

  // Whether the ask fits on the device beside the shares that are taken and those among `others`.
  [[nodiscard]] bool HasRoom(const api::DeviceAsk& ask, const Listed& listed, std::span<const Choice> others) const {
    std::optional<api::ResourceList> used = Consumption(ask, *listed.device);
    if (!used || !listed.device->allow_multiple_allocations) return used.has_value();
    const auto add = [&](const api::ResourceList& share) {
      for (const auto& [key, amount] : share) (*used)[key] += amount;
    };
    for (const api::DeviceResult& result : world_->taken.results) {
      if (Names(result, listed)) add(result.consumed);
    }
    for (const Choice& other : others) {
      if (other.listed.device == listed.device) add(Consumption(*other.ask, *listed.device).value());
    }
    return std::ranges::all_of(listed.device->capacity,
                               [&](const auto& entry) { return (*used)[entry.first] <= entry.second.value; });
  }

  bool Suits(const api::DeviceAsk& ask, const Listed& listed) {
    const auto named = std::ranges::find_if(world_->classes, [&](auto& c) { return c.meta.name == ask.device_class; });
    return Matches(named->selectors, listed) && Matches(ask.selectors, listed) && HasRoom(ask, listed, {});
  }

  int64_t CountFor(const api::DeviceAsk& ask) {
    if (ask.mode != "All") return ask.count;
    return std::max<int64_t>(1, std::ranges::count_if(visible_, [&](const Listed& l) { return Suits(ask, l); }));
  }

  [[nodiscard]] bool IsAvailable(const Choice& choice) const {
    const bool shareable = choice.listed.device->allow_multiple_allocations;
    const bool admin = choice.ask->admin_access;
    for (const api::DeviceResult& result : world_->taken.results) {
      if (Names(result, choice.listed) && !admin && (!shareable || result.share_id.empty())) return false;
    }
    return std::ranges::none_of(choices_, [&](const Choice& other) {
      const bool same_claim = other.claim == choice.claim;
      return other.listed.device == choice.listed.device &&
             (shareable ? same_claim && other.request == choice.request : !admin || same_claim);
    });
  }

  // How many times a device draws on its counters.
  [[nodiscard]] int64_t TimesDrawn(const Listed& listed) const {
    const bool taken = std::ranges::any_of(world_->taken.results, [&](auto& result) { return Names(result, listed); });
    const int64_t times = std::ranges::count(choices_, listed.device, [](const Choice& c) { return c.listed.device; });
    return listed.device->allow_multiple_allocations && (taken || times > 0) ? 1 : times + (taken ? 1 : 0);
  }

  [[nodiscard]] bool CountersHaveRoom(const Listed& listed) const {
    if (listed.device->consumes.empty()) return true;
    if (listed.device->allow_multiple_allocations && TimesDrawn(listed) > 0) return true;
    std::map<std::pair<std::string, std::string>, Quantity> room;
    const auto add = [&](const std::vector<api::CounterSet>& sets, int64_t times) {
      for (const api::CounterSet& set : sets) {
        for (const auto& [name, amount] : set.counters) room[{set.name, name}] += amount.Times(times);
      }
    };
    for (const api::ResourceSlice& slice : world_->slices) {
      if (listed.slice->shared_counters.empty() ? !SamePool(slice.spec, *listed.slice) : &slice.spec != listed.slice)
        continue;
      add(slice.spec.shared_counters, 1);
      for (const api::Device& device : slice.spec.devices) add(device.consumes, -TimesDrawn({&slice.spec, &device}));
    }
    add(listed.device->consumes, -1);
    return std::ranges::all_of(room, [](const auto& entry) { return entry.second >= Quantity(); });
  }

  static const api::Attribute* ValueFor(const api::DeviceConstraint& constraint, const Listed& listed) {
    for (const auto& [key, value] : listed.device->attributes) {
      if (key == constraint.attribute || listed.slice->driver + "/" + key == constraint.attribute) return &value;
    }
    return nullptr;
  }

  [[nodiscard]] bool Keeps(const api::DeviceConstraint& constraint, const Choice& choice) const {
    const auto applies = [&](const Choice& c) {
      const std::vector<std::string>& names = constraint.requests;
      return c.claim == choice.claim &&
             (names.empty() || std::ranges::count(names, c.request->name) + std::ranges::count(names, Label(c)) > 0);
    };
    if (!applies(choice)) return true;
    const api::Attribute* value = ValueFor(constraint, choice.listed);
    const bool match = constraint.kind == api::DeviceConstraint::Kind::kMatch;
    return value != nullptr && std::ranges::all_of(choices_, [&](const Choice& other) {
             return !applies(other) || (*ValueFor(constraint, other.listed) == *value) == match;
           });
  }

  // Adds the choice if it may follow those so far.
  bool TryAdd(const Choice& choice) {
    if (!Suits(*choice.ask, choice.listed) || !IsAvailable(choice)) return false;
    if (!HasRoom(*choice.ask, choice.listed, choices_) || !CountersHaveRoom(choice.listed)) return false;
    for (const api::Taint& taint : choice.listed.device->taints) {
      if (taint.effect != "None" && !api::Tolerates(choice.ask->tolerations, taint)) return false;
    }
    for (const api::DeviceConstraint& constraint : (*claims_)[choice.claim].constraints) {
      if (!Keeps(constraint, choice)) return false;
    }
    choices_.push_back(choice);
    if (std::ranges::all_of(quota_, [&](auto& limit) { return Charges()[limit.first] <= limit.second; })) return true;
    choices_.pop_back();
    return false;
  }

  // Takes the results of one request off the front of `results`.
  std::string Replay(Choice choice, std::span<const api::DeviceResult>& results) {
    const auto ask = std::ranges::find_if(choice.request->alternatives, [&](const api::DeviceAsk& alternative) {
      choice.ask = &alternative;
      return !results.empty() && results.front().request == Label(choice);
    });
    if (ask == choice.request->alternatives.end()) return "not served";
    for (int64_t left = CountFor(*ask); left > 0; --left, results = results.subspan(1)) {
      if (results.empty() || results.front().request != Label(choice)) return "too few devices";
      const api::DeviceResult& result = results.front();
      const auto listed = std::ranges::find_if(visible_, [&](const Listed& l) { return Names(result, l); });
      if (listed == visible_.end()) return result.device + " is out of reach";
      choice.listed = *listed;
      if (!TryAdd(choice)) return result.device + " is not allowed";
      const api::Device& device = *listed->device;
      const bool shared = device.allow_multiple_allocations;
      if (result.admin_access != ask->admin_access || result.tolerations != ask->tolerations ||
          result.binding_conditions != device.binding_conditions ||
          result.binding_failure_conditions != device.binding_failure_conditions || result.share_id.empty() == shared ||
          result.consumed != (shared ? Consumption(*ask, device).value() : api::ResourceList())) {
        return result.device + " is described wrongly";
      }
    }
    return "";
  }

  bool SolveFrom(size_t claim, size_t request) {
    if (claim == claims_->size()) return true;
    const std::vector<api::DeviceRequest>& requests = (*claims_)[claim].requests;
    if (request == requests.size()) return SolveFrom(claim + 1, 0);
    return std::ranges::any_of(requests[request].alternatives, [&](const api::DeviceAsk& ask) {
      return Choose({.claim = claim, .request = &requests[request], .ask = &ask}, request, 0, CountFor(ask));
    });
  }

  bool Choose(Choice choice, size_t request, size_t from, int64_t left) {
    if (left == 0) return SolveFrom(choice.claim, request + 1);
    for (size_t i = from; i < visible_.size(); ++i) {
      choice.listed = visible_[i];
      if (!TryAdd(choice)) continue;
      if (Choose(choice, request, i + 1, left - 1)) return true;
      choices_.pop_back();
    }
    return false;
  }

  const World* world_;
  const std::vector<api::ClaimSpec>* claims_;
  api::ResourceList quota_;
  std::vector<Listed> visible_;
  std::vector<Choice> choices_;
  std::map<std::pair<const void*, const void*>, bool> verdicts_;
};

}  // namespace berth::devices::testing
