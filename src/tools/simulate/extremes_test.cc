// A small cluster that uses every feature with a number in it, with those numbers set to the ends of their ranges.
// `./dev test sanitize` makes any overflow on the way a failure too.

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <sstream>

#include "core/engine/engine.h"
#include "k8s/api/manifest.h"
#include "model/workload/offline.h"
#include "model/workload/requests.h"
#include "tools/simulate/alterations.h"
#include "tools/simulate/manifest_trace.h"
#include "tools/simulate/replay.h"
#include "tools/simulate/summary.h"

namespace berth::simulate {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr auto kExtremes = std::to_array<const char*>(
    {"0", "2147483647", "4294967297", "9223372036854775807", "-9223372036854775808", "1e-9"});

// The cluster, with each <NAME=NUMBER> as written, unless `changed` has another under that name.
std::string ClusterWith(const std::map<std::string, std::string>& changed, std::set<std::string>* names = nullptr) {
  static const std::string kText = [] {
    std::ostringstream text;
    text << std::ifstream(BERTH_SOURCE_DIR "/src/tools/simulate/testdata/extremes.txt").rdbuf();
    return text.str();
  }();
  std::string text = kText;
  for (size_t open = 0; (open = text.find('<', open)) != std::string::npos;) {
    const size_t equals = text.find('=', open);
    const size_t close = text.find('>', open);
    const std::string name = text.substr(open + 1, equals - open - 1);
    if (names != nullptr) names->insert(name);
    const std::string* other = Find(changed, name);
    text.replace(open, close + 1 - open, other != nullptr ? *other : text.substr(equals + 1, close - equals - 1));
  }
  return text;
}

// Returns the pods that start. None may take more than its node has left.
std::set<std::string> DecideSoundly(const api::Manifests& manifests, const core::Policy& policy) {
  const Instant now = Trace().origin;
  core::Engine engine(policy);
  StringMap<api::ResourceList> room;
  const auto take = [&](const api::Pod& pod, const std::string& node, bool must_fit) {
    for (const auto& [name, amount] : workload::EffectiveRequests(pod.spec)) {
      EXPECT_TRUE((room[node][name] -= amount) >= Quantity() || !must_fit) << pod.meta.name << " overruns " << name;
    }
  };
  for (const api::Object& object : workload::ApplyOffline(manifests, now).objects) {
    if (const auto* node = std::get_if<api::Node>(&object)) room[node->meta.name] = node->allocatable;
    if (const auto* pod = std::get_if<api::Pod>(&object)) take(*pod, pod->spec.node_name, false);
    engine.Put(object);
  }
  std::set<std::string> started;
  for (const core::Start& start : engine.Decide(now).starts) {
    for (const core::Binding& binding : start.bindings) {
      take(*engine.FindPod(binding.pod.key()), binding.node, true);
      started.insert(binding.pod.name);
    }
  }
  EXPECT_THAT(engine.Audit(), IsEmpty());
  for (const core::PodWait& wait : engine.TakeReport().waits) EXPECT_NE(wait.message, "") << wait.pod.name;
  for (const core::NodeView& node : engine.Describe(now).nodes) {
    EXPECT_TRUE(node.free_accelerators >= 0 && node.accelerators >= 0) << node.name;
  }
  return started;
}

void ExpectSoundReplay(const api::Manifests& manifests, const core::Policy& policy) {
  Result<Trace> trace = TraceOfManifests(manifests, policy);
  if (!trace) return;
  SpeedUp(*trace, 0.001);
  const Result<History> history = Replay(*trace, {.policy = policy});
  ASSERT_TRUE(history) << history.error().message;
  for (const Run& run : history->runs) EXPECT_LE(run.start, run.end);
  const Summary summary = Summarise(*trace, *history);
  EXPECT_TRUE(summary.wait.mean >= 0 && std::isfinite(summary.allocated) && summary.allocated >= 0);
}

// False if the manifests are refused.
bool ExpectSound(const std::map<std::string, std::string>& changed, const core::Policy& policy = {}) {
  SCOPED_TRACE(fmt::format("{}", changed));
  const Result<api::Manifests> manifests = api::ParseManifests(ClusterWith(changed), "f");
  if (!manifests) {
    EXPECT_THAT(manifests.error().message, StartsWith("f:"));
    return false;
  }
  // Under strict reclaim, another queue's weight may rightly leave it no share.
  EXPECT_TRUE(DecideSoundly(*manifests, policy).contains("bystander") ||
              policy.reclaim == core::Policy::Reclaim::kStrict);
  ExpectSoundReplay(*manifests, policy);
  return true;
}

std::set<std::string> NumberNames() {
  std::set<std::string> names;
  ClusterWith({}, &names);
  return names;
}

TEST(Extremes, TheClusterAsWrittenIsWellFormedAndRuns) {
  const Result<api::Manifests> manifests = api::ParseManifests(ClusterWith({}), "f");
  ASSERT_TRUE(manifests) << manifests.error().message;
  EXPECT_THAT(manifests->warnings, IsEmpty());
  EXPECT_THAT(DecideSoundly(*manifests, {}), ::testing::IsSupersetOf({"gang-0", "gang-1", "sharer", "bystander"}));
}

TEST(Extremes, NoOneNumberBreaksADecision) {
  for (const std::string& name : NumberNames()) {
    int read = 0;
    for (const char* extreme : kExtremes) read += ExpectSound({{name, extreme}}) ? 1 : 0;
    EXPECT_GE(read, 2) << name;
  }
}

TEST(Extremes, NorDoSeveralTogether) {
  using core::Policy;
  const std::set<std::string> names = NumberNames();
  std::mt19937 random(1);
  for (int round = 0; round < 150 && !HasFailure(); ++round) {
    std::map<std::string, std::string> changed;
    const size_t one_in = 1 + (random() % 6);
    for (const std::string& name : names) {
      if (random() % one_in == 0) changed[name] = kExtremes.at(std::array{0, 1, 2, 3, 3, 3, 3, 3}.at(random() % 8));
    }
    Policy policy;
    policy.reclaim = round % 3 == 0 ? Policy::Reclaim::kStrict : Policy::Reclaim::kOnDemand;
    policy.placement = round % 4 == 0 ? Policy::Placement::kSpread : Policy::Placement::kPack;
    if (round % 5 == 0) policy.max_evicted_devices_per_minute = policy.search_budget = INT64_MAX;
    EXPECT_TRUE(ExpectSound(changed, policy));
  }
}

TEST(Extremes, AReplayStopsAtItsBounds) {
  const Trace trace = TraceOfManifests(api::ParseManifests(ClusterWith({})).value(), {}).value();
  const auto error = [&](const ReplayOptions& options) {
    const Result<History> history = Replay(trace, options);
    return history ? "none" : history.error().message;
  };
  EXPECT_THAT(error({.most_pods = 3}), HasSubstr("more than 3 pods wait or run at one time"));
  EXPECT_THAT(error({.most_evictions = 0}), HasSubstr("more than 0 pods are evicted"));
}

}  // namespace
}  // namespace berth::simulate
