#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "core/engine/effects.h"
#include "scheduler/context.h"
#include "scheduler/status.h"

namespace berth::scheduler {

// Keeps the status of waiting pods, groups, queues, HyperNodes and Reservations as the engine last reported it. An
// object is written in the background lane, only when it differs, and at most every kPause; where only a message
// differs, or someone else has overwritten what berth wrote, at most every kLongPause.
class Reporter {
 public:
  static constexpr Duration kPause = std::chrono::milliseconds(500);
  static constexpr Duration kLongPause = std::chrono::seconds(10);

  explicit Reporter(Context context) : context_(context) {}

  // To be told of every object that the watches bring or take.
  void Put(const api::Object& object);
  void Erase(const api::Object& object);

  void Add(core::Report report);
  // The pod has been placed, so it no longer waits.
  void Forget(const api::Ref& pod);
  // While Volcano's scheduler runs, queues and the groups without a pod of another scheduler name are its to write.
  void YieldToVolcano(bool yield);
  // For when the way to write a custom resource's status may have changed.
  void ReviewAllButPods();
  // Begins no more writes.
  void Stop() { stopped_ = true; }

 private:
  enum class Topic : uint8_t { kPodGroup, kQueue, kQueueProblem, kQueueWarning, kHyperNode, kReservation, kPod };

  struct Key {
    Topic topic = Topic::kPod;
    std::string object;

    auto operator<=>(const Key&) const = default;
  };

  // A condition is why a pod waits, and a string is a queue's problem or warning.
  using Wanted = std::variant<api::Condition, api::PodGroupStatus, api::QueueStatus, api::HyperNodeStatus,
                              api::ReservationStatus, std::string>;

  struct Entry {
    api::Ref ref;
    Wanted wanted;
    // `wanted` has changed since it was last written.
    bool news = true;
    bool queued = false;
    bool writing = false;
    // To be looked at again once the write in flight is answered.
    bool stale = false;
    std::optional<Duration> written;
    kube::Handle pause;
  };

  [[nodiscard]] Kind KindOfKey(const Key& key) const;
  void Want(Topic topic, const api::Ref& ref, Wanted wanted, std::string_view api_version = {});
  void Review(const Key& key);
  // An empty `group` is none.
  void TrackMember(const std::string& pod, const std::string& group);
  // Whether pods wait for this write to be made, which makes it urgent.
  [[nodiscard]] bool IsAdmission(const Key& key, const Entry& entry) const;
  [[nodiscard]] bool IsVolcanos(const api::PodGroup& group) const;
  void WriteDueSoon();
  void WriteDue(Lane lane);
  // Nothing if it is as wanted, or must pause.
  std::optional<StatusChange> TakeChange(const Key& key);
  Task<> WriteOne(Lane lane, Key key, StatusChange change);
  live::FairQueue<Key>& DueIn(Lane lane) { return lane == Lane::kUrgent ? due_admissions_ : due_; }
  [[nodiscard]] std::optional<StatusChange> ChangeFor(const Key& key, const Entry& entry) const;
  bool MustPause(const Key& key, Entry& entry, const StatusChange& change);
  void Settle(const Key& key, const kube::Reply& reply, bool was_news);

  Context context_;
  bool yielding_ = false;
  bool stopped_ = false;

  // By key, which for a foreign one ends in its API version.
  StringTable<api::PodGroup> groups_;

  StringTable<api::Queue> queues_;
  StringTable<api::HyperNode> hypernodes_;
  StringTable<api::Reservation> reservations_;
  // Of the pods that are not Volcano's: the group of each, and how many each group has.
  StringTable<std::string> group_of_;
  StringTable<int> members_;

  std::map<Key, Entry> entries_;
  // By namespace. Groups go before pods, since controllers wait for them.
  live::FairQueue<Key> due_admissions_;
  live::FairQueue<Key> due_;
  kube::Handle starting_;
  TaskSet writers_;
};

}  // namespace berth::scheduler
