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
inline constexpr std::string_view kQueuesAreTheirOwners = "no pod starts in another namespace's queue";
inline constexpr std::string_view kPinnedPodsStartWithinShare = "pods that may not be evicted start within their share";
inline constexpr std::string_view kWarningsAreKept = "a protected pod goes only after its warning";
// Once faults have stopped.
inline constexpr std::string_view kNothingGoneIsUsed = "nothing that is gone is given out";
inline constexpr std::string_view kNoGangStaysPartial = "no gang stays partial";
inline constexpr std::string_view kNoClaimLeaks = "no claim leaks";
inline constexpr std::string_view kAllThatFitsRuns = "all that fits runs";
inline constexpr std::string_view kJobsMoveOn = "every Job moves on";
inline constexpr std::string_view kStatusIsTrue = "status is true";
inline constexpr std::string_view kWritesEnd = "writes come to an end";

inline constexpr std::string_view kProtectionHoldsWithinShare = "protection holds within the share";
inline constexpr std::string_view kWarningsEnd = "a warning is carried out or withdrawn";
inline constexpr std::string_view kCeilingsAreRestored = "a pod that passes a ceiling goes";
inline constexpr std::string_view kHoldsEnd = "nothing stays held for nobody";
inline constexpr std::string_view kRefusedPodsEvictOnce = "a pod that cannot be bound evicts only once";
inline constexpr std::string_view kSharesComeBack = "a queue gets its stated share";

inline constexpr std::string_view kNoticeIsGiven = "a pod that asks for notice gets it";
inline constexpr std::string_view kBookingsAreKept = "nothing foreign starts or stays on a booked node";
inline constexpr std::string_view kMovedWorkHasAPlace = "no work is moved without its new place";
inline constexpr std::string_view kMovesEnd = "moves end";
inline constexpr std::string_view kMovesAreMade = "a move that makes room is made";

struct Violation {
  std::string_view invariant;
  std::string detail;
};

using Verdict = std::optional<Violation>;

// Checks devices, claims, nodes, ceilings and retries after every change to the store.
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

// Checks the rules between tenants.
class Referee {
 public:
  Referee(Scene& scene, const Plan& plan);

  // From now on berth sees every change at once, and its writes arrive.
  void ExpectFreshView();
  // The first.
  [[nodiscard]] const Verdict& violation() const { return violation_; }
  [[nodiscard]] Verdict CheckAtRest() const;

 private:
  // What was last seen of a pod.
  struct Past {
    std::optional<int> grace;
    std::optional<Instant> warned;
    bool trespassed = false;
    // It began to trespass while berth was sure to see that.
    bool caught = false;
    bool room_freed = false;
    int times_room_freed = 0;
  };

  Verdict Inspect(const std::string& name, const Json& object);
  [[nodiscard]] Verdict CheckStart(const Census::Pod& pod) const;
  [[nodiscard]] Verdict CheckEviction(const std::string& name, const Json& object, const Past& past) const;
  [[nodiscard]] Verdict CheckWarning(const Census::Pod& pod, const Past& past) const;
  void NotePeaks();

  Scene& scene_;
  std::optional<Duration> delay_;
  bool fresh_ = false;
  Verdict violation_;
  // By uid.
  StringMap<Past> pasts_;
  // The most that each queue has used since the view is fresh.
  StringMap<Amounts> peaks_;
};

// What is still wrong with a cluster that has come to rest.
Verdict CheckAtRest(const Scene& scene, const Plan& plan);

}  // namespace berth::sim
