#include "core/constraints/neighbours.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/constraints/census.h"
#include "core/constraints/node_rules.h"

namespace berth::core {
namespace {

using Operator = api::Requirement::Operator;

api::LabelSelector App(const std::string& app) { return {{{.key = "app", .values = {app}}}}; }

api::PodAffinityTerm Near(const std::string& app, const std::string& key, int32_t weight = 0) {
  return {.selector = App(app), .namespaces = {"default"}, .topology_key = key, .weight = weight};
}

api::Pod AppPod(const std::string& app, api::NeighbourRules rules = {}, const std::string& ns = "default") {
  return {.meta = {.ns = ns, .labels = {{"app", app}}}, .spec = {.neighbour_rules = std::move(rules)}};
}

api::Pod Terminating(api::Pod pod) {
  pod.meta.deleted = Instant();
  return pod;
}

api::Pod InZoneA(api::Pod pod) {
  pod.spec.node_rules.selector = {{"zone", "a"}};
  return pod;
}

struct Resident {
  api::Pod pod;
  size_t node = 0;
};

// Nodes 0 and 1 are in zone a, node 2 is in zone b and tainted, and node 3 is in none.
std::unique_ptr<Neighbours> FourNodes(const std::vector<Resident>& residents) {
  auto neighbours = std::make_unique<Neighbours>();
  for (size_t i = 0; i < 4; ++i) {
    api::Node node{.meta = {.labels = {{"host", std::to_string(i)}}}};
    if (i < 3) node.meta.labels["zone"] = i < 2 ? "a" : "b";
    if (i == 2) node.taints = {{.key = "gpu", .effect = "NoSchedule"}};
    neighbours->PutNode(NodeId(i), std::make_shared<api::Node>(node));
  }
  neighbours->Put(api::Namespace{{.name = "ml", .labels = {{"team", "ml"}}}});
  for (const Resident& resident : residents) neighbours->Add(resident.pod, NodeId(resident.node));
  return neighbours;
}

TEST(Neighbours, HardRules) {
  struct Case {
    const char* name;
    std::vector<Resident> residents;
    api::Pod pod;
    std::string allowed;
  };
  const auto port = [](api::HostPort each) { return AppPod("x", {.host_ports = {std::move(each)}}); };
  const auto spread = [](api::SpreadConstraint each) { return AppPod("web", {.spread = {std::move(each)}}); };
  const api::SpreadConstraint zones{.selector = App("web"), .topology_key = "zone"};
  const api::PodAffinityTerm team_db{
      .selector = App("db"), .namespace_selector = {{{{.key = "team", .values = {"ml"}}}}}, .topology_key = "host"};
  const std::vector<Case> cases = {
      {"a port on every address", {{port({.ip = "10.0.0.1", .port = 80}), 0}}, port({.port = 80}), "123"},
      {"a port on another address",
       {{port({.ip = "10.0.0.1", .port = 80}), 0}},
       port({.ip = "10.0.0.2", .port = 80}),
       "0123"},
      {"a port of another protocol", {{port({.port = 80}), 0}}, port({.protocol = "UDP", .port = 80}), "0123"},
      {"affinity", {{AppPod("db"), 0}}, AppPod("web", {.affinity = {Near("db", "zone")}}), "01"},
      {"affinity to another namespace",
       {{AppPod("db", {}, "ml"), 0}},
       AppPod("web", {.affinity = {Near("db", "zone")}}),
       ""},
      {"a namespace selector",
       {{AppPod("db", {}, "ml"), 1}, {AppPod("db"), 2}},
       AppPod("web", {.affinity = {team_db}}),
       "1"},
      {"the first of its kind", {}, AppPod("web", {.affinity = {Near("web", "zone")}}), "012"},
      {"the second of its kind", {{AppPod("web"), 2}}, AppPod("web", {.affinity = {Near("web", "zone")}}), "2"},
      {"one pod must meet all terms",
       {{AppPod("db"), 0}, {AppPod("cache"), 0}},
       AppPod("web", {.affinity = {Near("db", "zone"), Near("cache", "zone")}}),
       ""},
      {"anti-affinity", {{Terminating(AppPod("db")), 0}}, AppPod("web", {.anti_affinity = {Near("db", "zone")}}), "23"},
      {"another's anti-affinity", {{AppPod("db", {.anti_affinity = {Near("web", "host")}}), 1}}, AppPod("web"), "023"},
      {"spread", {{AppPod("web"), 0}}, spread(zones), "2"},
      {"spread when level", {{AppPod("web"), 0}, {AppPod("web"), 2}}, spread(zones), "012"},
      {"spread past a terminating pod", {{Terminating(AppPod("web")), 0}}, spread(zones), "012"},
      {"spread over too few domains",
       {{AppPod("web"), 0}, {AppPod("web"), 2}},
       spread({.selector = App("web"), .topology_key = "zone", .min_domains = 3}),
       ""},
      {"spread over selected nodes", {{AppPod("web"), 0}}, InZoneA(spread(zones)), "012"},
      {"spread over all nodes",
       {{AppPod("web"), 0}},
       InZoneA(spread({.selector = App("web"), .topology_key = "zone", .honor_node_affinity = false})),
       "2"},
      {"spread over tolerated nodes",
       {{AppPod("web"), 0}},
       spread({.selector = App("web"), .topology_key = "zone", .honor_node_taints = true}),
       "012"},
  };
  for (const Case& each : cases) {
    const auto neighbours = FourNodes(each.residents);
    const Neighbours::Check check = neighbours->Prepare(each.pod);
    std::string allowed;
    for (size_t node = 0; node < 4; ++node) allowed += check.Refusal(NodeId(node)).empty() ? std::to_string(node) : "";
    EXPECT_EQ(allowed, each.allowed) << each.name;
  }
}

TEST(Neighbours, Preferences) {
  struct Case {
    std::vector<Resident> residents;
    api::Pod pod;
    std::vector<int64_t> preferences;
  };
  const std::vector<Case> cases = {
      {{{AppPod("db"), 0}, {AppPod("db"), 0}, {AppPod("db"), 2}},
       AppPod("web", {.affinity = {Near("db", "zone", 30)}}),
       {31, 31, 30, 0}},
      {{{AppPod("db"), 0}}, AppPod("web", {.anti_affinity = {Near("db", "host", 30)}}), {-30, 0, 0, 0}},
      {{{AppPod("db", {.affinity = {Near("web", "host", 5), Near("web", "zone")}}), 0}}, AppPod("web"), {6, 1, 0, 0}},
      {{{AppPod("db", {.anti_affinity = {Near("web", "zone", 5)}}), 2}}, AppPod("web"), {0, 0, -5, 0}},
      {{{AppPod("web"), 0}},
       AppPod("web", {.spread = {{.selector = App("web"), .topology_key = "zone", .hard = false}}}),
       {-100, -100, 0, -200}},
  };
  for (const Case& each : cases) {
    const auto neighbours = FourNodes(each.residents);
    const Neighbours::Check check = neighbours->Prepare(each.pod);
    EXPECT_TRUE(check.prefers());
    EXPECT_FALSE(check.constrains());
    for (size_t node = 0; node < 4; ++node) EXPECT_EQ(check.Preference(NodeId(node)), each.preferences[node]);
  }
}

TEST(Neighbours, CensusForgetsWhatNobodyAsks) {
  Topology topology;
  Residents residents;
  const NamespaceLabels namespaces;
  Census census(topology, residents, namespaces);
  const auto ask = [&](const std::string& app) {
    return census.Ask({.terms = {Near(app, "host")}, .division = {.key = "host"}});
  };
  topology.Put(NodeId(0), std::make_shared<api::Node>(api::Node{.meta = {.labels = {{"host", "0"}}}}));
  const api::Pod pod = AppPod("web");
  ask("web");
  ask("db");
  for (size_t i = 0; i <= Census::kLeastPatience; ++i) {
    residents.Add(pod, NodeId(0));
    census.Change(pod, NodeId(0), 1);
  }
  EXPECT_EQ(census.size(), 1U) << "the question about db is never shown these pods";
  EXPECT_EQ(ask("web")->At(NodeId(0)), Census::kLeastPatience + 1);

  for (size_t i = 0; i < Census::kMostQuestions + 10; ++i) ask(std::to_string(i));
  EXPECT_LE(census.size(), Census::kMostQuestions);
}

// Random changes to a small cluster, with every verdict worked out again from the definitions.
class RandomNeighbourhood {
 public:
  static constexpr size_t kNodes = 6;

  explicit RandomNeighbourhood(unsigned seed) : random_(seed) {
    for (size_t node = 0; node < kNodes; ++node) PutNode(node);
  }

  void Change() {
    const size_t node = Below(kNodes);
    const size_t kind = Below(12);
    if (kind == 0) {
      if (std::ranges::count(residents_, node, &Resident::node) == 0) neighbours_.RemoveNode(NodeId(node));
      PutNode(node);
    } else if (kind == 1) {
      const api::Namespace ns{{.name = Pick({"a", "b"}), .labels = SomeLabels()}};
      namespaces_[ns.meta.name] = ns.meta.labels;
      neighbours_.Put(ns);
    } else if (Below(12) < residents_.size()) {
      const auto resident = std::next(residents_.begin(), static_cast<ptrdiff_t>(Below(residents_.size())));
      neighbours_.Remove(resident->pod, NodeId(resident->node));
      residents_.erase(resident);
    } else {
      neighbours_.Add(residents_.emplace_back(SomePod(), node).pod, NodeId(node));
    }
  }

  // Returns how many nodes the probe may use.
  size_t Probe() {
    const api::Pod pod = SomePod();
    const Neighbours::Check check = neighbours_.Prepare(pod);
    size_t allowed = 0;
    for (size_t node = 0; node < kNodes; ++node) {
      const bool expected = MeetsAffinity(pod, node) && MeetsAntiAffinity(pod, node) && MeetsSpread(pod, node);
      if (NodeRefusal(pod.spec.node_rules, nodes_[node]).empty()) {
        EXPECT_EQ(check.Refusal(NodeId(node)).empty(), expected) << check.Refusal(NodeId(node));
        EXPECT_TRUE(expected || check.constrains());
      }
      allowed += expected ? 1 : 0;
    }
    return allowed;
  }

 private:
  size_t Below(size_t limit) { return random_() % limit; }
  std::string Pick(const std::vector<std::string>& words) { return words[Below(words.size())]; }

  api::Labels SomeLabels() {
    api::Labels labels;
    for (const char* key : {"x", "y"}) {
      if (Below(5) > 0) labels[key] = Pick({"1", "2"});
    }
    return labels;
  }

  std::optional<api::LabelSelector> SomeSelector() {
    if (Below(20) == 0) return std::nullopt;
    api::LabelSelector selector;
    for (size_t i = Below(10) == 0 ? 2 : Below(2); i < 2; ++i) {
      const auto op = Below(2) == 0 ? Operator::kIn : static_cast<Operator>(Below(4));
      selector.requirements.push_back({.key = Pick({"x", "y"}), .op = op});
      if (op <= Operator::kNotIn) selector.requirements.back().values = {Pick({"1", "2"}), Pick({"1", "3"})};
    }
    return selector;
  }

  api::PodAffinityTerm SomeTerm() {
    api::PodAffinityTerm term{.selector = SomeSelector(), .topology_key = Pick({"host", "x", "y"})};
    if (Below(3) == 0) term.namespace_selector = SomeSelector();
    if (!term.namespace_selector || Below(2) == 0) term.namespaces = {Pick({"a", "b"})};
    return term;
  }

  api::Pod SomePod() {
    api::Pod pod{.meta = {.ns = Pick({"a", "b"}), .labels = SomeLabels()}};
    if (Below(8) == 0) pod.meta.deleted = Instant();
    if (Below(5) == 0) pod.spec.node_rules.selector = {{"x", "1"}};
    api::NeighbourRules& rules = pod.spec.neighbour_rules;
    while (Below(4) == 0) rules.affinity.push_back(SomeTerm());
    while (Below(4) == 0) rules.anti_affinity.push_back(SomeTerm());
    while (Below(3) == 0) {
      rules.spread.push_back({.selector = SomeSelector(),
                              .topology_key = Pick({"host", "x", "y"}),
                              .max_skew = Below(4) == 0 ? 2 : 1,
                              .min_domains = Below(4) == 0 ? 3 : 1,
                              .honor_node_affinity = Below(2) == 0,
                              .honor_node_taints = Below(2) == 0});
    }
    return pod;
  }

  void PutNode(size_t node) {
    nodes_[node] = {.meta = {.labels = SomeLabels()}};
    nodes_[node].meta.labels["host"] = std::to_string(node);
    if (Below(5) == 0) nodes_[node].taints = {{.key = "gpu", .effect = "NoSchedule"}};
    neighbours_.PutNode(NodeId(node), std::make_shared<api::Node>(nodes_[node]));
  }

  bool Labelled(size_t node, const std::string& key) { return nodes_[node].meta.labels.contains(key); }

  bool Together(size_t a, size_t b, const std::string& key) {
    return Labelled(a, key) && Labelled(b, key) && nodes_[a].meta.labels[key] == nodes_[b].meta.labels[key];
  }

  bool About(const api::PodAffinityTerm& term, const api::Pod& pod) {
    const bool in_namespace = std::ranges::count(term.namespaces, pod.meta.ns) > 0 ||
                              (term.namespace_selector && Matches(*term.namespace_selector, namespaces_[pod.meta.ns]));
    return in_namespace && term.selector && Matches(*term.selector, pod.meta.labels);
  }

  bool MeetsAffinity(const api::Pod& pod, size_t node) {
    const auto& terms = pod.spec.neighbour_rules.affinity;
    const auto meets_all = [&](const api::Pod& other) {
      return std::ranges::all_of(terms, [&](const auto& term) { return About(term, other); });
    };
    bool anywhere = false;
    bool all_nearby = true;
    for (const api::PodAffinityTerm& term : terms) {
      if (!Labelled(node, term.topology_key)) return false;
      bool nearby = false;
      for (const Resident& other : residents_) {
        anywhere |= meets_all(other.pod) && Labelled(other.node, term.topology_key);
        nearby |= meets_all(other.pod) && Together(node, other.node, term.topology_key);
      }
      all_nearby &= nearby;
    }
    return all_nearby || (!anywhere && meets_all(pod));
  }

  bool MeetsAntiAffinity(const api::Pod& pod, size_t node) {
    return std::ranges::none_of(residents_, [&](const Resident& other) {
      const auto shuns = [&](const api::Pod& owner, const api::Pod& target) {
        return std::ranges::any_of(owner.spec.neighbour_rules.anti_affinity, [&](const auto& term) {
          return About(term, target) && Together(node, other.node, term.topology_key);
        });
      };
      return shuns(pod, other.pod) || shuns(other.pod, pod);
    });
  }

  std::map<std::string, int> SpreadCounts(const api::Pod& pod, const api::SpreadConstraint& rule) {
    std::map<std::string, int> counts;
    for (size_t node = 0; node < kNodes; ++node) {
      const auto labelled = [&](const auto& each) { return Labelled(node, each.topology_key); };
      if (!std::ranges::all_of(pod.spec.neighbour_rules.spread, labelled)) continue;
      if (rule.honor_node_affinity && !Selects(pod.spec.node_rules, nodes_[node])) continue;
      if (rule.honor_node_taints && !nodes_[node].taints.empty()) continue;
      int& count = counts[nodes_[node].meta.labels[rule.topology_key]];
      if (!rule.selector || rule.selector->requirements.empty()) continue;
      for (const auto& [other, at] : residents_) {
        const bool peer = other.meta.ns == pod.meta.ns && Matches(*rule.selector, other.meta.labels);
        if (at == node && peer && !other.meta.deleted) ++count;
      }
    }
    return counts;
  }

  bool MeetsSpread(const api::Pod& pod, size_t node) {
    return std::ranges::all_of(pod.spec.neighbour_rules.spread, [&](const api::SpreadConstraint& rule) {
      if (!Labelled(node, rule.topology_key)) return false;
      std::map<std::string, int> counts = SpreadCounts(pod, rule);
      int fewest = std::ssize(counts) < rule.min_domains ? 0 : INT32_MAX;
      for (const auto& [domain, count] : counts) fewest = std::min(fewest, count);
      const int itself = rule.selector && Matches(*rule.selector, pod.meta.labels) ? 1 : 0;
      return counts[nodes_[node].meta.labels[rule.topology_key]] + itself - fewest <= rule.max_skew;
    });
  }

  std::mt19937 random_;
  std::vector<api::Node> nodes_{kNodes};
  std::map<std::string, api::Labels> namespaces_;
  std::list<Resident> residents_;
  Neighbours neighbours_;
};

TEST(Neighbours, CountsAgreeWithRecomputation) {
  std::map<size_t, int> probes_by_allowed_nodes;
  for (unsigned seed = 0; seed < 8; ++seed) {
    RandomNeighbourhood world(seed);
    for (int step = 0; step < 1000; ++step) {
      world.Change();
      ++probes_by_allowed_nodes[world.Probe()];
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
  for (size_t nodes = 0; nodes <= RandomNeighbourhood::kNodes; ++nodes) EXPECT_GT(probes_by_allowed_nodes[nodes], 100);
}

}  // namespace
}  // namespace berth::core
