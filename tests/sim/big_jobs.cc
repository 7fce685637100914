#include "sim/big_jobs.h"

#include <algorithm>

#include "fake_server/api_server.h"
#include "sim/manifests.h"

namespace berth::sim {
namespace {

using namespace std::chrono_literals;

bool IsForeign(const Census::Pod& pod, const BigJobs::Booking& booking) {
  return pod.node == booking.node && pod.queue != booking.queue;
}

// The Job controller deletes pods too, but marks none.
bool IsDisrupted(const Json& pod) {
  return std::ranges::any_of(At(pod, "status", "conditions"),
                             [](const Json& condition) { return At(condition, "type") == "DisruptionTarget"; });
}

}  // namespace

BigJobs::BigJobs(Scene& scene) : scene_(scene) {
  scene.store.Observe([this](const std::string& key, const Json& object, Change change) {
    if (violation_ || !key.starts_with("pods/")) return;
    const std::string name(fake::NameIn(key));
    if (change == Change::kDeleted) {
      if (const Work* work = Find(small_, name)) scene_.Later(scene_.chance.UpTo(2s), [this, work] { Submit(*work); });
      return;
    }
    violation_ = Inspect(name, object);
    if (violation_) scene_.Tell("BROKEN", fmt::format("{}: {}", violation_->invariant, violation_->detail));
  });
}

Verdict BigJobs::Inspect(const std::string& name, const Json& object) {
  const Census::Pod& pod = scene_.census.pods.at(name);
  const bool leaves = pod.deleted && leaving_.insert(pod.uid).second;
  if (!fresh_ || scene_.serving == nullptr) return std::nullopt;
  const Instant now = scene_.loop.Now();
  // A binding may be under way at the start.
  if (scene_.serving->path.contains("/binding") && booking_ && IsForeign(pod, *booking_) &&
      booking_->start + 1s <= now && now < booking_->end) {
    return {{kBookingsAreKept, fmt::format("pod {} is bound to {}", pod.uid, pod.node)}};
  }
  if (!leaves || !IsDisrupted(object)) return std::nullopt;
  // A pod that started just before a booking cannot have its notice.
  const bool booked = booking_ && booking_->start <= now && now < booking_->end;
  if (pod.wants_notice && pod.phase == "Running" && !booked) {
    ++scene_.tally["evictions after notice"];
    if (!pod.checkpointed && (!pod.evict_at || pod.evict_at > now))
      return {{kNoticeIsGiven, fmt::format("pod {} goes before its time", pod.uid)}};
  }
  if (!small_.contains(name)) return std::nullopt;
  ++scene_.tally["moves"];
  if (!moved_.insert(name).second) return {{kMovesEnd, fmt::format("pod {} is moved again", name)}};
  for (int i = 0; moved_.size() == 1 && i < total_; ++i)
    scene_.Later({}, [this, i] { Submit(WorkFor(fmt::format("filler{}", i), 1)); });
  return std::nullopt;
}

BigJobs::Booking BigJobs::Book(Duration length) {
  Chance& chance = scene_.chance;
  Booking booking{.key = fmt::format("reservations/r{}", ++bookings_),
                  .node = chance.AnyOf(scene_.census.nodes).first,
                  .queue = chance.OneOf({"", "a"}),
                  .start = std::chrono::ceil<std::chrono::seconds>(scene_.loop.Now() + 1s + chance.UpTo(15s))};
  booking.end = booking.start + length;
  Json object = fake::Parse(
      fmt::format(R"({{"spec":{{"nodeSelector":{{"matchLabels":{{"host":"{}"}}}},"start":"{}","end":"{}"}}}})",
                  booking.node, FormatTime(booking.start), FormatTime(booking.end)));
  if (!booking.queue.empty()) object["spec"]["queues"].push_back(booking.queue);
  scene_.NoteFault("a node is booked", booking.node);
  scene_.store.Create(booking.key, std::move(object));
  if (fresh_) booking_ = booking;
  return booking;
}

Verdict BigJobs::CheckBooking(const Booking& booking) const {
  if (!scene_.census.nodes.at(booking.node).exists) return std::nullopt;
  for (const auto& [name, pod] : scene_.census.pods) {
    if (IsForeign(pod, booking) && pod.holds_room() && !pod.deleted)
      return {{kBookingsAreKept, fmt::format("pod {} stays on {}", name, pod.node)}};
  }
  const Json& status = At(scene_.store.Get(booking.key), "status");
  if (At(status, "phase") == "Active" && At(status, "nodes") == Json::array({booking.node})) return std::nullopt;
  return {{kStatusIsTrue, fmt::format("{} says {}", booking.key, status.dump())}};
}

Work BigJobs::WorkFor(std::string name, int count) const {
  return {.name = std::move(name),
          .queue = "default",
          .cpus = resource_ == kCpus ? count : 0,
          .gpus = resource_ == kCpus ? Work::Gpus::kNone : Work::Gpus::kPlugin,
          .gpu_count = count};
}

void BigJobs::Submit(const Work& work, const std::string& node) {
  Json pod = PodManifest(work);
  if (!node.empty()) pod["spec"]["nodeName"] = node;
  fake::CreatePod(scene_.store, "pods/" + work.name, std::move(pod));
}

void BigJobs::Fragment() {
  Chance& chance = scene_.chance;
  resource_ = chance.OneOf({kCpus, kGpus});
  struct Place {
    int offers = 0;
    int used = 0;
  };
  std::vector<Place> places;
  int largest = 0;
  for (const auto& [name, node] : scene_.census.nodes) {
    const int offers = node.offers[resource_];
    if (!node.exists || node.cordoned || node.silent || offers == 0) continue;
    const int used = chance.Between(1, std::max(1, offers - 1));
    Work& work = small_["small-" + name] = WorkFor("small-" + name, used);
    work.movable = true;
    work.notice = chance.OneOf({0, 2, 12});
    work.saves = chance.OneIn(2);
    Submit(work, name);
    places.push_back({.offers = offers, .used = used});
    largest = std::max(largest, offers);
    total_ += offers;
  }
  for (const Place& from : places) {
    for (const Place& to : places) {
      if (&from != &to && from.offers == largest && from.used <= to.offers - to.used) one_move_helps_ = true;
    }
  }
  if (largest > 0) Submit(WorkFor("large", largest));
}

Verdict BigJobs::CheckMoves() const {
  const auto has_node = [this](const std::string& name) {
    const Census::Pod* pod = Find(scene_.census.pods, name);
    return pod != nullptr && pod->holds_room() && !pod->deleted;
  };
  for (const std::string& name : moved_) {
    if (!has_node(name)) return {{kMovedWorkHasAPlace, fmt::format("pod {} has no node", name)}};
  }
  if ((!one_move_helps_ && moved_.empty()) || has_node("large")) return std::nullopt;
  return {{kMovesAreMade, "pod large waits: " + scene_.census.pods.at("large").why}};
}

}  // namespace berth::sim
