#include "model/usage/advance.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace berth::usage {
namespace {

using std::chrono::days;

constexpr size_t kMostEndsAStep = 250;
// With more ended jobs than this in arrears, their time is counted and most of their records are dropped.
constexpr size_t kMostEndsInArrears = 20'000;
constexpr size_t kEntriesThatSeal = 500;
constexpr days kAgeThatSeals{31};
// How long a job that was stopped may be without pods, and still be the same job when it runs again.
constexpr Duration kLongestPause = std::chrono::hours(24);
// Kubernetes' times are in whole seconds.
constexpr Duration kStampPrecision = std::chrono::seconds(1);

int64_t TotalOf(const Gpus& gpus) {
  int64_t total = 0;
  for (const auto& [model, amount] : gpus) total += amount;
  return total;
}

Record Successor(const Record& last) {
  Record next{.ns = last.ns, .number = last.number + 1};
  if (last.number > 0 && !last.sealed) {
    next.number = last.number;
    next.days = last.days;
    next.finished = last.finished;
  } else if (const Day* day = Find(last.days, DateOf(last.until))) {
    next.days.emplace(DateOf(last.until), *day);
  }
  return next;
}

bool IsFull(const Record& record) {
  return record.finished.size() + record.rows() >= kEntriesThatSeal ||
         (!record.days.empty() && record.until - record.days.begin()->first > kAgeThatSeals);
}

// The record outranks the pod, whose claims may be gone and whose annotations may have changed.
void Recover(const Job& job, const Gpus& gpus, Instant until, Stay& stay) {
  stay.start = std::min(stay.start, until);
  stay.job_id = job.id;
  stay.queue = job.queue;
  stay.user = job.user;
  stay.gpus = gpus;
}

}  // namespace

Advance::Advance(const Record& last, Stays& stays, Present present)
    : stays_(stays),
      present_(std::move(present)),
      from_(std::max(last.until, present_.now - (last.number == 0 ? kFirstReach : kRetention))),
      was_abridged_(last.abridged || last.number == 0),
      step_{.record = Successor(last)} {
  const Instant guess = from_ + std::clamp((present_.now - from_) / 2, Duration(), kLongestGuess);
  const Stay deleted{.start = from_, .end = guess, .outcome = Outcome::kStopped, .found_ended = true};
  for (const Job& job : last.unfinished) {
    for (const auto& [id, gpus] : job.pods) {
      Recover(job, gpus, from_, stays_.try_emplace(id, deleted).first->second);
      listed_.emplace(id, true);
    }
    tracks_.emplace(job.id, Track{.job = job, .has_past = true}).first->second.job.pods.clear();
  }
  ChooseHorizon();
  next_ = stays_.begin();
}

bool Advance::IsCounted(const Stays::value_type& entry) const {
  const Stay& stay = entry.second;
  if (!stay.end || listed_.contains(entry.first)) return false;
  // It would be listed if it had still run then.
  const bool unlisted = stay.found_ended && !was_abridged_ && stay.start + kStampPrecision <= from_;
  return unlisted || *stay.end <= from_ || stay.gpus.empty();
}

// Goes as far as one write has room for, and follows the jobs that lose a pod by then.
void Advance::ChooseHorizon() {
  std::vector<const Stay*> ended;
  Instant first = present_.now;
  size_t open = 0;
  for (const auto& entry : stays_) {
    if (IsCounted(entry) || entry.second.gpus.empty()) continue;
    ++open;
    first = std::min(first, std::max(entry.second.start, from_));
    if (entry.second.end) ended.push_back(&entry.second);
  }
  Instant to = std::min(present_.now, first + days(std::clamp<size_t>(kMostRowsADay / (1 + open), 1, 31)));
  const size_t earliest = std::min(ended.size(), kMostEndsInArrears);
  std::ranges::partial_sort(ended, ended.begin() + static_cast<ptrdiff_t>(earliest), {}, &Stay::end);
  const size_t most_tracks = tracks_.size() + kMostEndsAStep;
  std::set<std::string_view> jobs;
  for (size_t i = 0; i < earliest && ended[i]->end <= to; ++i) {
    const Instant end = ended[i]->end.value_or(to);
    jobs.insert(ended[i]->job_id);
    // Half of the room is kept for jobs that end at the same time.
    if (jobs.size() == kMostEndsAStep / 2 && ended.size() <= kMostEndsInArrears) to = end;
    if (tracks_.size() < most_tracks) tracks_[ended[i]->job_id].has_past = true;
  }
  step_.record.until = std::max(to, from_ + Duration(1));
}

bool Advance::Continue(size_t stays) {
  std::vector<const Stays::value_type*> sharers;
  for (size_t done = 0; done < stays && next_ != stays_.end();) {
    sharers.clear();
    for (const std::string_view held = HeldIn(next_->first); next_ != stays_.end() && HeldIn(next_->first) == held;
         ++next_, ++done) {
      const Stay& stay = next_->second;
      const bool counted = IsCounted(*next_);
      if (counted || (stay.end && *stay.end <= until())) step_.counted.push_back(next_->first);
      if (counted || stay.gpus.empty()) continue;
      if (stay.start <= until()) {
        sharers.push_back(&*next_);
      } else if (Track* track = Find(tracks_, stay.job_id)) {
        track->running = true;
      }
    }
    CountSharers(sharers);
  }
  return next_ != stays_.end();
}

// GPUs that several pods hold at once are charged to the one that came first.
void Advance::CountSharers(std::vector<const Stays::value_type*>& sharers) {
  std::ranges::sort(sharers, {}, [](const auto* each) { return std::tie(each->second.start, each->first); });
  Instant paid = from_;
  std::map<std::string_view, Instant> held_by_job;
  for (const auto* entry : sharers) {
    const Stay& stay = entry->second;
    const Instant end = std::min(stay.end.value_or(until()), until());
    Charge(stay, std::max(stay.start, paid), end);
    paid = std::max(paid, end);
    Instant& held = held_by_job[stay.job_id];
    AddToJob(*entry, held <= stay.start);
    held = std::max(held, stay.end.value_or(Instant::max()));
  }
}

void Advance::Charge(const Stay& stay, Instant from, Instant to) {
  const int64_t* share = Find(present_.fair_shares, stay.queue);
  while (from < to) {
    const Date date = DateOf(from);
    const Instant stop = std::min<Instant>(to, date + days(1));
    Day& day = step_.record.days[date];
    if (share != nullptr) day.fair_shares[stay.queue] = *share;
    for (const auto& [model, amount] : stay.gpus) {
      Payer payer{.queue = stay.queue, .user = stay.user, .model = model};
      if (day.usage.size() >= kMostRowsADay && !day.usage.contains(payer)) {
        payer.user = kOthers;
        if (share == nullptr) payer.queue = kOthers;
      }
      AddTime(day.usage[payer], amount * (stop - from).count());
      AddTime(step_.added[{date, std::move(payer)}], amount * (stop - from).count());
    }
    from = stop;
  }
}

void Advance::AddToJob(const Stays::value_type& entry, bool adds_gpus) {
  const auto& [id, stay] = entry;
  const bool running = !stay.end || *stay.end > until();
  Track* track = Find(tracks_, stay.job_id);
  if (track == nullptr && tracks_.size() < kMostListedJobs) track = &tracks_[stay.job_id];
  if (running && (track == nullptr || pods_listed_ == kMostListedPods)) step_.record.abridged = true;
  if (track == nullptr) return;

  Job& job = track->job;
  if (job.id.empty()) {
    job = {.id = stay.job_id,
           .name = stay.job_name,
           .group = stay.group,
           .submitted = stay.submitted,
           .started = stay.start};
  }
  job.started = std::min(job.started, stay.start);
  job.submitted = std::min(job.submitted, job.started);
  job.queue = stay.queue;
  job.user = stay.user;
  if (running && pods_listed_ < kMostListedPods) {
    job.pods.emplace(id, stay.gpus);
    ++pods_listed_;
  }
  track->running = track->running || running;
  // Before `from_`, a listed pod is measured already.
  track->pieces.push_back({.start = listed_.contains(id) ? from_ : stay.start,
                           .end = std::min(stay.end.value_or(until()), until()),
                           .gpus = adds_gpus ? TotalOf(stay.gpus) : 0,
                           .outcome = running ? Outcome::kCompleted : stay.outcome});
  for (const auto& [model, amount] : stay.gpus) track->models[model] += amount;
}

// Brings the job's size, length and outcome up to date with its pieces.
void Advance::Measure(Track& track) {
  if (track.pieces.empty()) return;
  Job& job = track.job;
  // At equal times, one pod leaves before the next comes.
  std::vector<std::tuple<Instant, int, int64_t>> changes;
  for (const Piece& piece : track.pieces) {
    changes.emplace_back(std::min(piece.start, piece.end), +1, piece.gpus);
    changes.emplace_back(piece.end, -1, piece.gpus);
    job.gpus = std::max(job.gpus, piece.gpus);
  }
  std::ranges::sort(changes);
  int64_t pods = 0;
  int64_t gpus = 0;
  for (const auto& [time, sign, amount] : changes) {
    if (pods > 0 && time > job.ended) job.ran += time - job.ended;
    job.ended = std::max(job.ended, time);
    pods += sign;
    gpus += sign * amount;
    job.gpus = std::max(job.gpus, gpus);
  }
  job.model = std::ranges::max_element(track.models, {}, &Gpus::value_type::second)->first;

  // Pods that were replaced along the way do not say how it ended.
  constexpr Duration kTogether = std::chrono::seconds(5);
  job.outcome = Outcome::kCompleted;
  for (const Piece& piece : track.pieces) {
    if (!track.running && piece.end + kTogether >= job.ended) job.outcome = std::max(job.outcome, piece.outcome);
  }
}

bool Advance::IsOver(const Track& track) const {
  const Job& job = track.job;
  if (track.running) return false;
  const Prospect prospect = job.group.empty() ? Prospect::kGone : present_.prospect(job);
  if (prospect != Prospect::kIdle) return prospect == Prospect::kGone;
  return job.outcome != Outcome::kStopped || present_.now - job.ended > kLongestPause;
}

Step Advance::Finish() {
  Continue(SIZE_MAX);
  Record& record = step_.record;
  std::vector<Track*> open;
  for (auto& [id, track] : tracks_) {
    if (track.job.id.empty()) continue;
    Measure(track);
    if (IsOver(track)) {
      track.job.group.clear();
      record.finished.push_back(std::move(track.job));
      ++step_.finished;
    } else {
      open.push_back(&track);
    }
  }
  std::ranges::stable_partition(open, &Track::has_past);
  for (Track* track : open) {
    if (record.unfinished.size() < kMostListedJobs) {
      record.unfinished.push_back(std::move(track->job));
    } else {
      record.abridged = true;
    }
  }
  record.sealed = IsFull(record);
  return std::move(step_);
}

}  // namespace berth::usage
