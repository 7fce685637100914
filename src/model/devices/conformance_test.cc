// Replays the cases recorded from Kubernetes' own allocator, in $BERTH_TEST_DATA/dra/allocator.jsonl.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "k8s/api/object.h"
#include "model/devices/test_referee.h"

namespace berth::devices::testing {
namespace {

using Verdicts = std::map<std::string_view, std::string_view>;

// These turn a feature gate off. berth has none, and honours the field.
const Verdicts kGateOff = {
    {"admin-access-disabled", "allocated"},
    {"binding-conditions-without-feature-gate", "allocated"},
    {"consumable-capacity-disabled-feature", "unsatisfiable"},
    {"consumable-capacity-disabled-feature-with-prioritized-list", "unsatisfiable"},
    {"device-binding-conditions-without-binding-conditions-feature-gate", "allocated"},
    {"device-binding-conditions-without-device-status-feature-gate", "allocated"},
    {"partitionable-devices-disabled-device-consumes-counters", "allocated"},
    {"partitionable-devices-disabled-per-device-node-selection", "allocated"},
    {"prioritized-list-disabled", "allocated"},
};

// Defects for which no release has a recorded answer.
const Verdicts kCorrected = {
    {"extra/counters-after-constraint-miss", "allocated"},
    {"extra/counters-after-tainted-candidate", "allocated"},
    {"extra/distinct-within-one-request", "unsatisfiable"},
};

// These constrain list attributes, which are alpha in 1.36.
const std::set<std::string_view> kRefused = {
    "list-attributes-distinct-constraint-list-of-bool-values-all-distinct",
    "list-attributes-distinct-constraint-list-of-int-values-all-distinct",
    "list-attributes-distinct-constraint-list-of-string-values-all-distinct",
    "list-attributes-distinct-constraint-list-of-string-values-with-common-elements",
    "list-attributes-distinct-constraint-list-of-version-values-all-distinct",
    "list-attributes-distinct-constraint-mixed-scalar-and-list-all-distinct",
    "list-attributes-distinct-constraint-mixed-scalar-and-list-with-common-elements",
    "list-attributes-match-constaint-list-of-bool-values-with-common-elements",
    "list-attributes-match-constaint-list-of-int-values-with-common-elements",
    "list-attributes-match-constaint-list-of-string-values-with-common-elements",
    "list-attributes-match-constaint-list-of-string-values-with-partially-common-elements",
    "list-attributes-match-constaint-list-of-string-values-without-common-elements",
    "list-attributes-match-constaint-list-of-version-values-with-common-elements",
    "list-attributes-match-constaint-mixed-scalar-and-list-of-string-values-with-common-elements",
    "list-attributes-match-constaint-mixed-scalar-and-list-of-string-values-with-partially-common-elements",
    "list-attributes-match-constaint-mixed-scalar-and-list-of-string-values-without-common-elements",
};

template <typename T>
T DecodeAs(std::string_view kind, api::Json json) {
  return std::get<T>(
      api::DecodeOrThrow({.api_version = kind == "Node" ? "v1" : "resource.k8s.io/v1", .kind = kind}, json));
}

World WorldOf(api::Json test) {
  World world{.node = DecodeAs<api::Node>("Node", test["node"])};
  for (const api::Json json : test["classes"].Items()) {
    world.classes.push_back(DecodeAs<api::DeviceClass>("DeviceClass", json));
  }
  for (const api::Json json : test["slices"].Items()) {
    api::ResourceSlice& slice = world.slices.emplace_back(DecodeAs<api::ResourceSlice>("ResourceSlice", json));
    // As an API server does with the gate off.
    if (test["features"]["deviceTaints"].Bool()) continue;
    for (api::Device& device : slice.spec.devices) device.taints.clear();
  }
  for (const std::string_view list : {"allocatedDevices", "allocatedCapacity"}) {
    for (const api::Json json : test[list].Items()) {
      api::DeviceResult result{.driver = json["driver"].String(),
                               .pool = json["pool"].String(),
                               .device = json["device"].String(),
                               .share_id = list == "allocatedCapacity" ? "share" : ""};
      json["consumed"].ForEachField(
          [&](std::string_view key, api::Json amount) { result.consumed.emplace(key, amount.AsQuantity()); });
      world.taken.results.push_back(result);
    }
  }
  return world;
}

api::Allocation DecodeAllocation(api::Json json) {
  api::JsonParser parser;
  const std::string claim = R"({"metadata":{"name":"c"},"spec":{},"status":{"allocation":)" + json.Dump() + "}}";
  return DecodeAs<api::ResourceClaim>("ResourceClaim", parser.Parse(claim).value()).allocation.value();
}

// Leaves what must agree: which requests are served how often, the node selector and the config.
api::Allocation Essence(api::Allocation allocation) {
  for (api::DeviceResult& result : allocation.results) result = {.request = result.request};
  std::ranges::sort(allocation.results);
  if (allocation.node_selector) {
    for (api::NodeSelectorTerm& term : allocation.node_selector->terms) {
      std::ranges::sort(term.expressions);
      std::ranges::sort(term.fields);
    }
  }
  // Up to 1.36, an entry is repeated for each request that it names.
  allocation.config.erase(std::unique(allocation.config.begin(), allocation.config.end()), allocation.config.end());
  return allocation;
}

std::string_view VerdictOf(const Result<Solution, Shortfall>& outcome) {
  if (outcome) return "allocated";
  if (outcome.error().kind == Shortfall::Kind::kUnavailable) return "unsatisfiable";
  return outcome.error().kind == Shortfall::Kind::kBudget ? "out of budget" : "error";
}

void ExpectResults(const Solution& solution, api::Json recorded) {
  const std::vector<api::Json> results = recorded.Items();
  ASSERT_EQ(solution.allocations.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const api::Allocation got = Essence(solution.allocations[i]);
    const api::Allocation wanted = Essence(DecodeAllocation(results[i]));
    EXPECT_TRUE(got.results == wanted.results);
    EXPECT_TRUE(got.node_selector == wanted.node_selector);
    EXPECT_TRUE(got.config == wanted.config);
    EXPECT_EQ(got.config.size(), solution.allocations[i].config.size());
  }
}

void ReplayCase(api::Json test) {
  const std::string_view name = test["name"].View();
  SCOPED_TRACE(name);
  const World world = WorldOf(test);
  std::vector<api::ClaimSpec> claims;
  for (const api::Json json : test["claims"].Items()) {
    claims.push_back(DecodeAs<api::ResourceClaim>("ResourceClaim", json).spec);
  }
  Inventory inventory;
  world.Fill(inventory);
  const Result<Solution, Shortfall> outcome = AllocateSpecs(inventory, claims);
  if (kRefused.contains(name)) {
    ASSERT_EQ(VerdictOf(outcome), "error");
    EXPECT_THAT(outcome.error().text, ::testing::HasSubstr("is a list or of another kind"));
    return;
  }

  const api::Json latest = test["in136"]["expect"].View("unsupported") == "unsupported" ? test : test["in136"];
  const std::string_view* own = kGateOff.contains(name) ? Find(kGateOff, name) : Find(kCorrected, name);
  ASSERT_EQ(VerdictOf(outcome), own != nullptr ? *own : latest["expect"].View())
      << (outcome ? "" : outcome.error().text);
  if (!outcome) {
    if (latest["errorScope"].View() != "node") return;
    EXPECT_EQ(outcome.error().kind, Shortfall::Kind::kNodeError);
    return;
  }
  EXPECT_EQ(Referee(world, claims).Objection(*outcome), "");
  if (own == nullptr) ExpectResults(*outcome, latest["results"]);
  for (const api::ClaimSpec& claim : claims) {
    EXPECT_EQ(inventory.NeverFits(*inventory.Compile(claim), kNode), std::nullopt);
  }
}

TEST(Conformance, AgreesWithKubernetes) {
  const char* data = std::getenv("BERTH_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "BERTH_TEST_DATA is not set";
  std::ifstream file(std::string(data) + "/dra/allocator.jsonl");
  api::JsonParser parser;
  int cases = 0;
  for (std::string line; std::getline(file, line); ++cases) {
    const api::Json test = parser.Parse(line).value();
    try {
      ReplayCase(test);
    } catch (const api::FieldError& error) {
      ADD_FAILURE() << test["name"].View() << ": " << error.what();
    }
  }
  EXPECT_GT(cases, 0);
}

}  // namespace
}  // namespace berth::devices::testing
