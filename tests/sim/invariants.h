#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "sim/plan.h"
#include "sim/scene.h"

// What must be true of the server's objects. Nothing here asks berth.
namespace berth::sim {

// After every change.
inline constexpr std::string_view kNoDeviceIsHeldTwice = "no device is held twice";
inline constexpr std::string_view kBoundPodsHaveTheirClaims = "a bound pod has its claim";
inline constexpr std::string_view kNoNodeIsOverrun = "no node is overrun";
inline constexpr std::string_view kNoCeilingIsOverrun = "no ceiling is overrun";
inline constexpr std::string_view kNoRetryWithoutCause = "no Job is retried without cause";
// Once faults have stopped.
inline constexpr std::string_view kNothingGoneIsUsed = "nothing that is gone is given out";
inline constexpr std::string_view kNoGangStaysPartial = "no gang stays partial";
inline constexpr std::string_view kNoClaimLeaks = "no claim leaks";
inline constexpr std::string_view kAllThatFitsRuns = "all that fits runs";
inline constexpr std::string_view kJobsMoveOn = "every Job moves on";
inline constexpr std::string_view kStatusIsTrue = "status is true";
inline constexpr std::string_view kWritesEnd = "writes come to an end";

struct Violation {
  std::string_view invariant;
  std::string detail;
};

using Verdict = std::optional<Violation>;

// Checks the first five after every change to the store.
class Watchman {
 public:
  explicit Watchman(Scene& scene);

  // berth has had time to learn of every node and device that is gone.
  void ExpectFreshView() { fresh_ = true; }
  // The first.
  [[nodiscard]] const Verdict& violation() const { return violation_; }

 private:
  Verdict Inspect(const std::string& key, const Json& object, Change change);
  void CountCauses(const std::string& key, const Json& object, Change change);
  [[nodiscard]] Verdict CheckFreshness(const Census::Pod& pod) const;

  Scene& scene_;
  bool fresh_ = false;
  Verdict violation_;
  // By a Job's name: failures and deletions of its pods that were not berth's doing, and Commands.
  StringMap<int> causes_;
  std::set<std::string, std::less<>> leaving_;
  std::set<std::string, std::less<>> failed_;
};

// What is still wrong with a cluster that has come to rest.
Verdict CheckAtRest(const Scene& scene, const Plan& plan);

}  // namespace berth::sim
