#include "sim/run.h"

#include <unistd.h>

#include <cstdio>
#include <memory>

#include "scheduler/scheduler.h"
#include "sim/cluster.h"
#include "sim/network.h"
#include "sim/operators.h"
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
    scene_.loop.Advance(plan_.storm);

    scene_.Tell("PHASE", "faults stop");
    network_.Calm();
    cluster_.Calm();
    scene_.loop.Advance(kAftermath);
    if (Verdict verdict = ComeToRest(); verdict || !plan_.drains) return verdict;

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

  Verdict ComeToRest() {
    Verdict verdict;
    for (Duration waited{}; waited < kPatience && !watchman_.violation(); waited += kQuiet) {
      const int64_t before = scene_.store.version();
      scene_.loop.Advance(kQuiet);
      verdict = CheckAtRest(scene_, plan_);
      if (!verdict && scene_.store.version() == before) break;
      if (!verdict) verdict = {kWritesEnd, "objects are still changing"};
    }
    return watchman_.violation() ? watchman_.violation() : verdict;
  }

  Scene scene_;
  Plan plan_;
  Watchman watchman_{scene_};
  Cluster cluster_{scene_, plan_};
  Operators operators_{scene_, plan_};
  Users users_{scene_, plan_, cluster_};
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
