#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "k8s/api/dra.h"
#include "model/devices/catalogue.h"
#include "model/devices/classes.h"

namespace berth::devices {

// Keeps Device::rule_taints in line with the DeviceTaintRules.
class TaintRules {
 public:
  void Put(api::DeviceTaintRule rule);
  void Remove(std::string_view name);
  // The rules that select by this class have to be matched again.
  void ClassChanged(std::string_view name);

  // Matches changed rules against every slice, and every rule against the `added` slices. True if a rule changed.
  bool Settle(const Catalogue& catalogue, std::span<Slice* const> added, Classes& classes, SelectorCache& cache);

 private:
  struct Spec {
    api::DeviceTaintRule::Selector selector;
    api::Taint taint;
  };
  struct Rule {
    Spec spec;
    std::shared_ptr<const Class> device_class;
    SelectorList selectors;
  };

  static void Apply(const Rule& rule, Slice& slice);
  static void Lift(const Rule& rule, Slice& slice);

  StringMap<Rule> rules_;
  // Nothing stands for removal.
  StringMap<std::optional<Spec>> staged_;
};

}  // namespace berth::devices
