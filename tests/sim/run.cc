#include "sim/run.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "scheduler/scheduler.h"
#include "sim/big_jobs.h"
#include "sim/cluster.h"
#include "sim/network.h"
#include "sim/operators.h"
#include "sim/rogues.h"
#include "sim/users.h"

namespace berth::sim {
namespace {

using namespace std::chrono_literals;

// Longer than any fault outlasts the storm, a request's timeout included.
constexpr Duration kAftermath = 32s;
// Nothing has changed for this long in a cluster that is at rest.
constexpr Duration kQuiet = 11s;
// Above berth's longest pauses between tries, several times over.
constexpr Duration kPatience = 10min;
// Less than berth bars a pod from evicting after its binding was refused.
constexpr Duration kRefusedFor = 4min;
// Enough for berth to start again, and to wait out a refused eviction.
constexpr Duration kRestart = 45s;

// Where the log goes.
const Scene* running = nullptr;

class Run {
 public:
  Run(uint64_t seed, const RunOptions& options, Tally& tally)
      : scene_(seed, options.trace, tally),
        plan_(Plan::Draw(scene_.chance)),
        network_(
            scene_, plan_, options.sabotage,
            {.crash = [this] { Kill(); }, .interfere = [this](const std::string& key) { users_.Interfere(key); }}) {
    running = &scene_;
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { running = nullptr; }

  Verdict Play() {
    scene_.Later(scene_.chance.UpTo(plan_.storm / 8), [this] { Start(); });
    for (int i = 0; i < plan_.mishaps; ++i) {
      scene_.Later(plan_.storm - scene_.chance.UpTo(plan_.storm * 4 / 5), [this] { Upset(); });
    }
    for (int left = plan_.rogues ? scene_.chance.Between(0, 4) : 0; left > 0; --left) {
      scene_.Later(plan_.storm - scene_.chance.UpTo(plan_.storm * 4 / 5), [this] { rogues_.Upset(); });
    }
    if (plan_.big_jobs && scene_.chance.OneIn(2)) {
      scene_.Later(scene_.chance.UpTo(plan_.storm), [this] { big_jobs_.Book(scene_.chance.OneOf({2s, 15s})); });
    }
    scene_.loop.Advance(plan_.storm);

    scene_.Tell("PHASE", "faults stop");
    network_.Calm();
    cluster_.Calm();
    scene_.loop.Advance(kAftermath);
    if (Verdict verdict = ComeToRest()) return verdict;
    if (Verdict verdict = plan_.big_jobs ? TryABooking() : std::nullopt) return verdict;
    if (Verdict verdict = plan_.rogues ? TryTheRules() : std::nullopt) return verdict;
    if (!plan_.drains) return plan_.big_jobs && !plan_.rogues ? TryAMove() : std::nullopt;

    scene_.Tell("PHASE", "all work finishes");
    watchman_.ExpectFreshView();
    cluster_.LetPodsFinish();
    if (Verdict verdict = ComeToRest()) return verdict;

    scene_.Tell("PHASE", "new pods ask for everything");
    users_.AskForEverything();
    return ComeToRest();
  }

 private:
  void Start() {
    scene_.Tell("PHASE", "berth starts");
    network_.Fence();
    berth_ = std::make_unique<scheduler::Scheduler>(scene_.loop, network_.transport(), plan_.config,
                                                    scheduler::Scheduler::Options());
  }

  void Kill() {
    berth_.reset();
    exit_ = {};
    stopping_ = false;
    scene_.Later(scene_.chance.UpTo(plan_.storm / 4), [this] { Start(); });
  }

  void Upset() {
    const int roll = scene_.chance.Between(0, 10);
    if (roll < 5) return users_.Upset();
    if (roll < 7) return operators_.Upset();
    if (roll < 10) return network_.Upset();
    if (!berth_) return;
    if (stopping_ || scene_.chance.OneIn(2)) {
      scene_.NoteFault("a crash between writes");
      return Kill();
    }
    scene_.NoteFault("an orderly stop");
    stopping_ = true;
    berth_->Stop([this] { exit_ = scene_.loop.Post([this] { Kill(); }); });
  }

  // With no fault to excuse berth, the rules between tenants hold to the letter.
  Verdict TryTheRules() {
    Chance& chance = scene_.chance;
    scene_.Tell("PHASE", "tenants misbehave");
    watchman_.ExpectFreshView();
    referee_.ExpectFreshView();
    if (chance.OneIn(4)) {
      rogues_.SubmitRefusedPod();
      scene_.loop.Advance(kRefusedFor);
      scene_.store.Delete(fmt::format("pods/{}", kRefusedPod));
      if (Verdict verdict = ComeToRest()) return verdict;
    }
    for (int left = chance.Between(0, 3); left > 0; --left) {
      rogues_.Upset();
      scene_.loop.Advance(1s);
    }
    if (Verdict verdict = ComeToRest()) return verdict;
    if (Verdict verdict = ClaimShare()) return verdict;
    return ComeToRest();
  }

  Verdict ClaimShare() {
    Chance& chance = scene_.chance;
    scene_.Tell("PHASE", "a queue claims its share");
    cluster_.SetStubborn(true);
    if (chance.OneIn(2)) rogues_.LeaveSlowly();
    if (chance.OneIn(3)) rogues_.HoldForNobody();
    scene_.loop.Advance(1s);
    std::vector<std::string> waiting = rogues_.ClaimShare();
    const std::optional<Duration>& delay = plan_.reclaim_delay;
    const bool owed = delay && plan_.config.reclaim != core::Policy::Reclaim::kOff;
    // A warning and a grace period for each pod, if they take turns.
    const Duration most = owed ? ((2 * *delay) + kRestart) * std::ssize(waiting) : kQuiet;
    const Duration crash = chance.OneIn(3) ? std::chrono::ceil<std::chrono::seconds>(chance.UpTo(20s)) : most;
    for (Duration waited{}; waited < most && !waiting.empty(); waited += 1s) {
      if (waited == crash) Kill();
      scene_.loop.Advance(1s);
      std::erase_if(waiting, [this](const std::string& name) { return !scene_.census.pods.at(name).node.empty(); });
    }
    cluster_.SetStubborn(false);
    if (!owed || waiting.empty() || broken()) return broken();
    return {{kSharesComeBack, fmt::format("after {}, pod {} waits: {}", FormatDuration(most), waiting.front(),
                                          scene_.census.pods.at(waiting.front()).why)}};
  }

  Verdict TryABooking() {
    scene_.Tell("PHASE", "a node is booked");
    big_jobs_.ExpectFreshView();
    const BigJobs::Booking booking = big_jobs_.Book(kRestart + kQuiet);
    if (scene_.chance.OneIn(3)) {
      scene_.loop.Advance(scene_.chance.UpTo(20s));
      Kill();
    }
    scene_.loop.Advance(booking.start + kRestart - scene_.loop.Now());
    if (Verdict verdict = broken() ? broken() : big_jobs_.CheckBooking(booking)) return verdict;
    scene_.loop.Advance(kQuiet);
    return ComeToRest();
  }

  // With no crash, since the place that is kept for a move is not stored.
  Verdict TryAMove() {
    scene_.Tell("PHASE", "small pods fragment the nodes");
    users_.WithdrawAll();
    scene_.loop.Advance(kAftermath);
    if (Verdict verdict = ComeToRest()) return verdict;
    big_jobs_.Fragment();
    scene_.loop.Advance(kAftermath);
    if (Verdict verdict = ComeToRest()) return verdict;
    return big_jobs_.CheckMoves();
  }

  [[nodiscard]] Verdict broken() const {
    if (big_jobs_.violation()) return big_jobs_.violation();
    return watchman_.violation() ? watchman_.violation() : referee_.violation();
  }

  Verdict ComeToRest() {
    Verdict verdict;
    for (Duration waited{}; waited < kPatience && !broken(); waited += kQuiet) {
      const int64_t before = scene_.store.version();
      scene_.loop.Advance(kQuiet);
      verdict = CheckAtRest(scene_, plan_);
      if (!verdict) verdict = referee_.CheckAtRest();
      if (!verdict && scene_.store.version() == before) break;
      if (!verdict) verdict = {kWritesEnd, "objects are still changing"};
    }
    return broken() ? broken() : verdict;
  }

  Scene scene_;
  Plan plan_;
  Watchman watchman_{scene_};
  Referee referee_{scene_, plan_};
  Cluster cluster_{scene_, plan_};
  Operators operators_{scene_, plan_};
  Users users_{scene_, plan_, cluster_};
  Rogues rogues_{scene_};
  BigJobs big_jobs_{scene_};
  Network network_;
  std::unique_ptr<scheduler::Scheduler> berth_;
  bool stopping_ = false;
  kube::Handle exit_;
};

ssize_t TakeLogLine(void* /*cookie*/, const char* data, size_t size) {
  std::string_view line(data, size);
  // That is a broken invariant, and the last thing that the process says.
  if (line.starts_with("berth: ")) return write(STDERR_FILENO, data, size);
  line.remove_prefix(line.find(' ') + 1);
  if (running != nullptr && !line.starts_with("info watching")) running->Tell("log", line.substr(0, line.find('\n')));
  return static_cast<ssize_t>(size);
}

}  // namespace

Verdict RunSeed(uint64_t seed, const RunOptions& options, Tally& tally) { return Run(seed, options, tally).Play(); }

void DivertLog() {
  stderr = fopencookie(nullptr, "w", {.write = TakeLogLine});
  (void)std::setvbuf(stderr, nullptr, _IONBF, 0);
}

}  // namespace berth::sim
