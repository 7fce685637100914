#include "core/placement/premium.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/devices/product.h"

namespace berth::core {
namespace {

// The labels and values that draw the pod to a node. Those that keep it away ask for nothing.
std::string WordsAskedFor(const FeasibleNodes::Key& key) {
  std::string words;
  const auto add = [&](const std::string& text) { words += devices::AsWords(text); };
  const auto add_term = [&](const api::NodeSelectorTerm& term) {
    using Operator = api::Requirement::Operator;
    for (const api::Requirement& requirement : term.expressions) {
      if (requirement.op != Operator::kIn && requirement.op != Operator::kExists) continue;
      add(requirement.key);
      std::ranges::for_each(requirement.values, add);
    }
  };
  for (const auto& [label, value] : key.rules.selector) {
    add(label);
    add(value);
  }
  if (key.rules.required) std::ranges::for_each(key.rules.required->terms, add_term);
  for (const api::PreferredNodeTerm& preferred : key.rules.preferred) add_term(preferred.term);
  std::ranges::for_each(key.node_groups.required, add);
  std::ranges::for_each(key.node_groups.preferred, add);
  return words;
}

}  // namespace

std::vector<std::string> PremiumNotAskedFor(const Ledger& ledger, const FeasibleNodes::Key& key) {
  if (ledger.premium_models().empty() || key.daemon) return {};
  const std::string asked = WordsAskedFor(key);
  std::vector<std::string> withheld;
  for (const std::string& name : ledger.premium_models()) {
    std::string model = devices::AsWords(name);
    if (!devices::NamesModel(asked, model)) withheld.push_back(std::move(model));
  }
  return withheld;
}

std::string PremiumRefusal(const Node& node, devices::Withheld withheld) {
  if (withheld.empty() || node.product.empty()) return {};
  const std::string product = devices::AsWords(node.product);
  const auto is_of = [&](const std::string& model) { return devices::IsOfModel(product, model); };
  if (std::ranges::none_of(withheld, is_of)) return {};
  return fmt::format("{} is a premium model, which the pod's node selector or affinity does not name", node.product);
}

}  // namespace berth::core
