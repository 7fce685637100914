#include "core/constraints/node_rules.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace berth::core {
namespace {

api::NodeSelectorTerm InZone(const std::string& zone) { return {.expressions = {{.key = "zone", .values = {zone}}}}; }

api::Node ZonedNode(std::vector<api::Taint> taints = {}, bool cordoned = false) {
  return {.meta = {.name = "n1", .labels = {{"zone", "a"}, {"volcano.sh/nodegroup-name", "fast"}}},
          .unschedulable = cordoned,
          .taints = std::move(taints)};
}

TEST(NodeRules, RefusalsNameTheirCause) {
  struct Case {
    api::NodeRules rules;
    api::Node node;
    std::string refusal;
  };
  const std::vector<Case> cases = {
      {{}, ZonedNode(), ""},
      {{}, ZonedNode({}, true), "cordoned"},
      {{.tolerations = {{.key = "node.kubernetes.io/unschedulable", .op = "Exists"}}}, ZonedNode({}, true), ""},
      {{}, ZonedNode({{"gpu", "yes", "NoSchedule"}}), "untolerated taint gpu=yes:NoSchedule"},
      {{}, ZonedNode({{"down", "", "NoExecute"}}), "untolerated taint down:NoExecute"},
      {{}, ZonedNode({{"gpu", "yes", "PreferNoSchedule"}}), ""},
      {{.tolerations = {{.key = "gpu", .value = "yes"}}}, ZonedNode({{"gpu", "yes", "NoSchedule"}}), ""},
      {{.selector = {{"zone", "a"}}}, ZonedNode(), ""},
      {{.selector = {{"zone", "a"}, {"rack", ""}}}, ZonedNode(), "not matched by the pod's node selector"},
      {{.required = api::NodeSelector{{InZone("b"), InZone("a")}}}, ZonedNode(), ""},
      {{.required = api::NodeSelector{{InZone("b")}}}, ZonedNode(), "not matched by the pod's required node affinity"},
  };
  for (const Case& each : cases) EXPECT_EQ(NodeRefusal(each.rules, each.node), each.refusal);
}

TEST(NodeRules, ASoftTaintOutweighsAPreferredTerm) {
  api::NodeRules rules{.preferred = {{100, InZone("a")}, {7, InZone("b")}}};
  const api::Node tainted = ZonedNode({{"spot", "", "PreferNoSchedule"}});
  EXPECT_EQ(NodePreference(rules, ZonedNode()), 100);
  EXPECT_LT(NodePreference(rules, tainted), 0);
  rules.tolerations = {{.key = "spot", .op = "Exists"}};
  EXPECT_EQ(NodePreference(rules, tainted), 100);
}

TEST(NodeRules, NodeGroups) {
  using Groups = api::NodeGroupRules;
  EXPECT_EQ(NodeRefusal(Groups{.required = {"slow", "fast"}}, ZonedNode()), "");
  EXPECT_NE(NodeRefusal(Groups{.required = {"slow"}}, ZonedNode()), "");
  EXPECT_NE(NodeRefusal(Groups{.required = {"fast"}}, api::Node()), "");
  EXPECT_NE(NodeRefusal(Groups{.required = {"fast"}, .forbidden = {"fast"}}, ZonedNode()), "");
  EXPECT_EQ(NodeRefusal(Groups{.preferred = {"slow"}, .forbidden = {"fast"}}, api::Node()), "");
  EXPECT_GT(NodePreference(Groups{.preferred = {"fast"}}, ZonedNode()), 0);
  EXPECT_LT(NodePreference(Groups{.avoided = {"fast"}}, ZonedNode()), 0);
}

}  // namespace
}  // namespace berth::core
