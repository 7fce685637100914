#pragma once

#include <functional>
#include <optional>
#include <string>

#include "model/usage/advance.h"
#include "scheduler/usage/store.h"
#include "scheduler/usage/tracker.h"

namespace berth::usage {

// Keeps the ledger of usage, one namespace at a time and in slices, and tells the engine what happened before its
// first decision. Make it after the engine's own subscription to pods.
class Accountant {
 public:
  struct Options {
    // Only tells the engine what is stored.
    bool read_only = false;
    // Asks for a decision.
    std::function<void()> wake;
  };

  Accountant(kube::Loop& loop, live::Watches& watches, live::WriteQueue& writes, core::Engine& engine, Options options);

  // Whether the records are in, or are no longer waited for.
  [[nodiscard]] bool ready() const { return store_.known() || impatient_; }
  void BeforeDecision();
  void AfterDecision();
  [[nodiscard]] const Records& records() const { return store_.records(); }

  // From now on it writes only the starts and ends that it has yet to, and is then idle.
  void Stop() { stopping_ = true; }
  [[nodiscard]] bool idle();

 private:
  live::Task<> Run();
  live::Task<> RecallGap();
  live::Task<> Count(std::string ns);
  live::Task<> Trim();
  live::Task<Step> Advanced(Record last, Instant now);
  [[nodiscard]] bool MayCount() const;
  // The namespace that has been due for longest.
  std::optional<std::string> NextDue();
  void DropUnstorable();

  kube::Loop& loop_;
  core::Engine& engine_;
  Options options_;
  Tracker tracker_;
  live::Feed& pods_;
  Store store_;
  bool impatient_ = false;
  kube::Handle patience_;
  bool recalled_ = false;
  // When the engine first decided. It counts the time since then itself.
  std::optional<Instant> began_;
  // Every pod of the first list has its stays.
  bool settled_ = false;
  bool counting_ = false;
  bool stopping_ = false;
  Duration next_trim_{};
  live::TaskSet running_;
};

}  // namespace berth::usage
