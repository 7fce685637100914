#include "core/engine/report/forecast.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <queue>
#include <set>
#include <tuple>

#include "core/engine/actions/awaited.h"
#include "core/engine/gang/readiness.h"
#include "core/engine/report/user_limits.h"
#include "core/eviction/candidates.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// About 100 ms, beyond one look at what runs.
constexpr int64_t kMostForecastSteps = 2'000'000;
constexpr StartEstimate kNever{.at = Instant::max()};

StartEstimate After(StartEstimate start, const std::optional<RunTime>& run) {
  constexpr Duration kLongest = std::chrono::days(36'500);
  if (!run || start.at == kNever.at) return kNever;
  return {.at = start.at + std::min(run->length, kLongest), .learnt = start.learnt || run->learnt};
}

// When each part of one resource is free.
class Availability {
 public:
  void Add(StartEstimate from, Quantity amount) {
    if (amount != Quantity()) parts_.emplace(std::ranges::upper_bound(parts_, from, {}, &Part::first), from, amount);
  }

  [[nodiscard]] StartEstimate When(Quantity amount) const {
    if (!amount.positive()) return {};
    for (const auto& [from, part] : parts_) {
      amount -= part;
      if (!amount.positive()) return from;
    }
    return kNever;
  }

  // Takes the parts that come free last, and leaves the earlier ones to later gangs.
  void Take(Quantity amount, StartEstimate start, StartEstimate end) {
    Quantity left = amount;
    auto part = std::ranges::upper_bound(parts_, start, {}, &Part::first);
    while (part != parts_.begin() && left.positive()) {
      --part;
      const Quantity taken = std::clamp(part->second, Quantity(), left);
      left -= taken;
      part->second -= taken;
      if (part->second == Quantity()) part = parts_.erase(part);
    }
    Add(end, amount);
  }

 private:
  using Part = std::pair<StartEstimate, Quantity>;

  std::vector<Part> parts_;
};

// GPUs, CPU and memory.
using Size = std::array<Quantity, 3>;

Size Plus(Size a, const Size& b) {
  for (size_t i = 0; i < a.size(); ++i) a.at(i) += b.at(i);
  return a;
}

// What those pods of its next step ask for that may not be evicted.
Amounts PinnedAsk(Ledger& ledger, const GangInfo& gang) {
  if (gang.phase == Phase::kQueued) {
    if (gang.summary.pinned == 0) return {};
    Unit pods = NextPods(gang);
    ledger.Spend(std::ssize(pods));
    std::erase_if(pods, [](const Pod* pod) { return !pod->shape->key.pinned; });
    return AskOf(ledger, pods, false);
  }
  if (!gang.pod_sets || gang.pod_sets->gists.empty()) return {};
  if (std::ranges::all_of(gang.pod_sets->gists, &PodSets::Gist::pinned)) return gang.filing.equals->ask.amounts;
  Amounts amounts;
  for (const PodSets::Gist& gist : gang.pod_sets->gists) {
    if (!gist.pinned) continue;
    for (const auto& [key, value] : gist.requests)
      workload::AddTo(amounts, {{.key = key, .value = value.Times(gist.count)}});
  }
  return amounts;
}

// When the last warning ends that pods have been given for the gang.
std::optional<StartEstimate> EndOfWarnings(Context& context, const GangInfo& gang) {
  std::optional<StartEstimate> last;
  for (const api::Ref& ref : gang.claimant.warned) {
    const Pod* pod = context.cache.pods().Find(ref);
    if (pod != nullptr && pod->warning && pod->warning->due > (last ? last->at : context.now))
      last = StartEstimate{.at = pod->warning->due};
  }
  return last;
}

class Player {
 public:
  explicit Player(Context& context) : context_(context), ledger_(context.ledger), nodes_(ledger_.nodes().size()) {
    for (const Node* node : ledger_.nodes()) {
      const Size free = {Quantity::Millis(ledger_.index().StateOf(*node).free_accelerators), node->Free(workload::kCpu),
                         node->Free(workload::kMemory)};
      Add(node->rank, {.at = context.now}, free);
      ledger_.Spend(4 * std::ssize(node->pods));
      for (const Pod* pod : node->pods) {
        // What a terminating pod gives to a nominated one is counted with the latter.
        const bool taken = pod->Has(State::kTerminating) && pod->evicted && pod->evicted->for_gang;
        const Amounts& requests = pod->shape->key.requests;
        Add(node->rank, EndOf(*pod),
            {Quantity::Millis(taken ? 0 : pod->accelerators()), workload::AmountOf(requests, workload::kCpu),
             workload::AmountOf(requests, workload::kMemory)});
      }
    }
  }

  // When the gang starts, at `earliest` or later. Unless that is never, it then has what it needs.
  StartEstimate Start(const GangInfo& gang, StartEstimate earliest) {
    const EquivalenceClass& equals = *gang.filing.equals;
    return StartJob({.queue = *gang.queue,
                     .amounts = equals.ask.amounts,
                     .promised = gang.promised,
                     .pinned = PinnedAsk(ledger_, gang),
                     .user = gang.user,
                     .gpus = GpusToGrant(gang),
                     .kinds = context_.ReachOf(equals).kinds,
                     .booked = context_.StartTerms(gang, equals.ask).booked,
                     .run = RunTimeOf(gang)},
                    earliest);
  }

  struct Job {
    const Queue& queue;
    const Amounts& amounts;
    const Amounts& promised;
    // The part of `amounts` that may not be evicted.
    Amounts pinned;
    const std::string& user;
    // What it adds to its user's.
    Quantity gpus;
    const std::vector<PodKind>& kinds;
    const BookedNodes* booked = nullptr;
    std::optional<RunTime> run;
    bool one_pod_a_node = false;
  };

  StartEstimate StartJob(const Job& job, StartEstimate earliest) {
    StartEstimate start = earliest;
    const Draws ceilings = CeilingsOf(job);
    for (const auto& [ceiling, needed] : ceilings) start = std::max(start, ceiling->When(needed));
    std::map<size_t, Size> chosen;
    for (const PodKind& kind : job.kinds) {
      if (start.at != kNever.at) start = std::max(start, Choose(kind, job, chosen));
    }
    if (start.at == kNever.at) return kNever;
    const StartEstimate end = After(start, job.run);
    for (const auto& [ceiling, needed] : ceilings) ceiling->Take(needed, start, end);
    for (const auto& [rank, size] : chosen) {
      for (size_t i = 0; i < size.size(); ++i) nodes_[rank].at(i).Take(size.at(i), start, end);
    }
    return start;
  }

  // When its user's limits have room for it.
  StartEstimate AllowedFrom(const GangInfo& gang) {
    StartEstimate from;
    for (const auto& [allowance, needed] : AllowancesOf(*gang.queue, gang.user, GpusToGrant(gang)))
      from = std::max(from, allowance->When(needed));
    return from;
  }

  // As the order has it, or else by anyone's jobs of that size, or by its queue's limit.
  [[nodiscard]] std::optional<RunTime> RunTimeOf(const GangInfo& gang) const {
    const Ask& ask = gang.filing.equals->ask;
    if (const std::optional<RunTime> run = context_.order.RunTimeOf(gang, ask)) return run;
    if (const std::optional<Duration> anyones = context_.history.ExpectedLength("", ask.gpus)) {
      return RunTime{.length = std::min(*anyones, ask.limit.value_or(*anyones)), .learnt = true};
    }
    return ask.limit ? std::optional(RunTime{.length = *ask.limit}) : std::nullopt;
  }

 private:
  // Nodes by rank, each with a time before which no pod of one kind fits there.
  using Entry = std::pair<StartEstimate, size_t>;
  using Heap = std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;
  // Bounds, each with what a job takes of it.
  using Draws = std::vector<std::pair<Availability*, Quantity>>;
  using Ends = std::map<StartEstimate, Quantity>;

  // An admitted gang counts for its user already.
  static Quantity GpusToGrant(const GangInfo& gang) {
    return Quantity::Millis(gang.gpus + gang.filing.equals->ask.gpus - gang.metered.granted.gpus);
  }

  void Add(size_t rank, StartEstimate from, const Size& size) {
    for (size_t i = 0; i < size.size(); ++i) nodes_[rank].at(i).Add(from, size.at(i));
  }

  [[nodiscard]] StartEstimate EndOf(const Pod& pod) const {
    if (pod.Has(State::kTerminating) && !pod.under_notice()) return {.at = context_.now};
    const StartEstimate own = OwnEndOf(pod);
    return pod.warning ? std::min(own, {.at = std::max(pod.warning->due, context_.now)}) : own;
  }

  [[nodiscard]] StartEstimate OwnEndOf(const Pod& pod) const {
    const Instant now = context_.now;
    const std::optional<Duration>& limit = pod.shape->key.run_limit;
    const Instant started = pod.Has(State::kNominated) ? now : pod.started;
    const Duration ran = std::max(Duration(), now - started);
    const StartEstimate declared = limit && *limit >= ran ? After({.at = started}, RunTime{.length = *limit}) : kNever;
    if (pod.gang == nullptr || pod.traits.daemon || (pod.traits.run_limit && declared.at != kNever.at)) return declared;
    std::optional<Duration> length = context_.history.ExpectedLength(pod.gang->user, pod.gang->gpus, ran);
    if (!length) length = context_.history.ExpectedLength("", pod.gang->gpus, ran);
    if (!length && limit && *limit < ran) length = 2 * ran;
    return length ? std::min(declared, After({.at = started}, RunTime{.length = *length, .learnt = true})) : declared;
  }

  void ForPodsUnder(const Queue& queue, const std::function<void(const Pod&)>& visit) {
    for (const Queue& each : ledger_.queues().queues()) {
      if (!each.IsUnder(queue)) continue;
      ledger_.Spend(4 * std::ssize(ledger_.RunningIn(each)));
      for (const Pod* pod : ledger_.RunningIn(each)) visit(*pod);
    }
  }

  void Fill(Availability& availability, Quantity free, Ends ends) const {
    ends[{.at = context_.now}] += free;
    for (const auto& [end, amount] : ends) availability.Add(end, amount);
  }

  // The queue's capability, or with `pinned` its bound on the pods that may not be evicted.
  Availability& CeilingOf(const Queue& queue, Amount most, bool pinned) {
    const auto [entry, added] = ceilings_.try_emplace({queue.id, most.key, pinned});
    if (!added) return entry->second;
    Ends ends;
    ForPodsUnder(queue, [&](const Pod& pod) {
      if (!pinned || pod.shape->key.pinned) ends[EndOf(pod)] += AmountHeld(pod, most.key);
    });
    Fill(entry->second, most.value - (pinned ? queue.usage.pinned : queue.usage.used)[most.key], std::move(ends));
    return entry->second;
  }

  Availability& AllowanceOf(const Queue& queue, const std::string& user) {
    const auto [entry, added] = allowances_.try_emplace({queue.id, user});
    if (!added) return entry->second;
    const auto [ends, first] = ends_by_user_.try_emplace(queue.id);
    const auto note = [&](const Pod& pod) {
      ends->second[pod.gang->user][EndOf(pod)] += Quantity::Millis(pod.accelerators());
    };
    if (first) ForPodsUnder(queue, note);
    ledger_.Spend(std::ssize(ledger_.queues().queues()));
    Fill(entry->second, LeftToUser(context_, queue, user), std::move(ends->second[user]));
    return entry->second;
  }

  Draws AllowancesOf(const Queue& own, const std::string& user, Quantity gpus) {
    Draws draws;
    for (const Queue* queue = &own; queue != nullptr && gpus.positive(); queue = queue->parent) {
      if (queue->limits.max_gpus_per_user) draws.emplace_back(&AllowanceOf(*queue, user), gpus);
    }
    return draws;
  }

  Draws CeilingsOf(const Job& job) {
    Draws draws = AllowancesOf(job.queue, job.user, job.gpus);
    for (const Queue* queue = &job.queue; queue != nullptr; queue = queue->parent) {
      for (const Amount& most : queue->capability) {
        const Quantity needed = workload::AmountOf(job.amounts, most.key) - workload::AmountOf(job.promised, most.key);
        if (needed.positive()) draws.emplace_back(&CeilingOf(*queue, most, false), needed);
      }
      for (const auto& [key, needed] : job.pinned) {
        const std::optional<Quantity> most = ledger_.queues().PinnedBound(*queue, key);
        if (most && needed.positive())
          draws.emplace_back(&CeilingOf(*queue, {.key = key, .value = *most}, true), needed);
      }
    }
    return draws;
  }

  StartEstimate When(size_t rank, const Size& size, const BookedNodes* booked) {
    ledger_.Spend(2);
    StartEstimate when{.at = booked != nullptr && booked->closed.Test(rank) ? booked->until : context_.now};
    for (size_t i = 0; i < size.size(); ++i) when = std::max(when, nodes_[rank].at(i).When(size.at(i)));
    return when;
  }

  // Adds the pods to `chosen`, and returns when the last can start.
  StartEstimate Choose(const PodKind& kind, const Job& job, std::map<size_t, Size>& chosen) {
    const BookedNodes* booked = job.booked;
    const Size size = {kind.gpus, kind.cpu, kind.memory};
    const auto [entry, added] = heaps_.try_emplace({kind.feasible.get(), size, booked});
    Heap& heap = entry->second;
    const Bitset& allowed = kind.feasible->nodes;
    for (size_t rank = added ? allowed.Next(0) : Bitset::kEnd; rank != Bitset::kEnd; rank = allowed.Next(rank + 1)) {
      heap.emplace(When(rank, size, booked), rank);
    }
    // With this gang's own pods counted. They go back to the heap afterwards.
    Heap again;
    std::vector<Entry> taken_out;
    StartEstimate last;
    for (int64_t left = kind.count; left > 0 && last.at != kNever.at;) {
      const bool fresh = !heap.empty() && (again.empty() || heap.top() < again.top());
      Heap& from = fresh ? heap : again;
      if (from.empty()) {
        last = kNever;
        break;
      }
      const auto [seemed, rank] = from.top();
      from.pop();
      if (const StartEstimate alone = fresh ? When(rank, size, booked) : seemed; alone > seemed) {
        heap.emplace(alone, rank);
        continue;
      }
      if (fresh) taken_out.emplace_back(seemed, rank);
      const Size* has = Find(chosen, rank);
      const Size with = Plus(has != nullptr ? *has : Size(), size);
      const StartEstimate when = std::max(seemed, When(rank, with, booked));
      if (!job.one_pod_a_node || when > seemed) again.emplace(when, rank);
      if (when > seemed) continue;
      chosen[rank] = with;
      last = std::max(last, when);
      --left;
    }
    for (const Entry& each : taken_out) heap.push(each);
    return last;
  }

  Context& context_;
  Ledger& ledger_;
  std::vector<std::array<Availability, 3>> nodes_;
  std::map<std::tuple<QueueId, ResourceId, bool>, Availability> ceilings_;
  std::map<std::pair<QueueId, std::string>, Availability> allowances_;
  std::map<QueueId, StringMap<Ends>> ends_by_user_;
  // Never walked, so its order does not show.
  std::map<std::tuple<const FeasibleNodes*, Size, const BookedNodes*>, Heap> heaps_;
};

struct Line {
  Queue* queue = nullptr;
  std::vector<GangInfo*> gangs;
  size_t next = 0;
  // The GPU-hours that it has been given so far, for each GPU of its share.
  double served = 0;
  StartEstimate last_start;
};

// Gangs that wait for their user's other jobs are not in line, and take their turns as those end.
class Sidelines {
 public:
  explicit Sidelines(Player& player) : player_(player) {}

  void Add(GangInfo& gang) {
    std::deque<GangInfo*>& gangs = by_user_[gang.user];
    gangs.push_back(&gang);
    if (gangs.size() == 1) due_.emplace(player_.AllowedFrom(gang), gang.user);
  }

  // One whose turn has come by then, or else one of that user's. Null if there is none.
  GangInfo* Take(StartEstimate by, const std::string* user) {
    if (last_ != nullptr && !last_->empty()) due_.emplace(player_.AllowedFrom(*last_->front()), last_->front()->user);
    last_ = nullptr;
    auto next = due_.begin();
    if (next != due_.end() && next->first > by)
      next = user != nullptr ? std::ranges::find(due_, *user, &Due::second) : due_.end();
    if (next == due_.end()) return nullptr;
    last_ = &by_user_.at(next->second);
    due_.erase(next);
    GangInfo* gang = last_->front();
    last_->pop_front();
    return gang;
  }

 private:
  using Due = std::pair<StartEstimate, std::string>;

  Player& player_;
  StringMap<std::deque<GangInfo*>> by_user_;
  std::set<Due> due_;
  // Its next gang is not in `due_`, since that one's time depends on the start of the gang that was taken last.
  std::deque<GangInfo*>* last_ = nullptr;
};

struct Cast {
  std::vector<Line> lines;
  // Gangs for which pods have been warned, each with the end of the last warning.
  std::vector<std::pair<GangInfo*, StartEstimate>> claimants;
  std::vector<GangInfo*> user_limited;
};

// The `extra` queue gets a line even if nobody waits there.
Cast CastOf(Context& context, const Queue* extra) {
  Cast cast;
  for (const Queue& queue : context.ledger.queues().queues()) {
    if (context.scheduling_queue.Of(queue).empty() && &queue != extra) continue;
    Line& line = cast.lines.emplace_back(&context.ledger.queues().At(queue.id));
    context.scheduling_queue.Walk(queue, [&](GangInfo& gang) {
      context.ledger.Spend(4);
      if (gang.filing.rank.elastic) return true;
      if (const std::optional<StartEstimate> due = EndOfWarnings(context, gang)) {
        cast.claimants.emplace_back(&gang, *due);
      } else if (AwaitsOwnJobs(*gang.filing.equals)) {
        cast.user_limited.push_back(&gang);
      } else if (!gang.filing.equals->stands_aside()) {
        line.gangs.push_back(&gang);
      }
      return true;
    });
    if (line.gangs.empty() && &queue != extra) cast.lines.pop_back();
  }
  std::ranges::sort(cast.lines,
                    [&](const Line& a, const Line& b) { return context.ledger.queues().Precedes(*a.queue, *b.queue); });
  return cast;
}

StartEstimate StartNewcomer(Player& player, const Newcomer& newcomer, StartEstimate earliest) {
  const Amounts nothing;
  Quantity gpus;
  for (const PodKind& kind : newcomer.kinds) gpus += kind.gpus.Times(kind.count);
  return player.StartJob({.queue = *newcomer.queue,
                          .amounts = newcomer.amounts,
                          .promised = nothing,
                          .pinned = newcomer.pinned ? newcomer.amounts : nothing,
                          .user = newcomer.user,
                          .gpus = gpus,
                          .kinds = newcomer.kinds,
                          .booked = newcomer.booked,
                          .one_pod_a_node = true},
                         earliest);
}

// With a newcomer, it stops at that one's turn, and gives its start last and with no gang.
std::vector<std::pair<GangInfo*, StartEstimate>> Play(Context& context, const Newcomer* newcomer) {
  const Queue* extra = newcomer != nullptr ? newcomer->queue : nullptr;
  Cast cast = CastOf(context, extra);
  std::vector<Line>& lines = cast.lines;
  std::vector<std::pair<GangInfo*, StartEstimate>> estimates = cast.claimants;
  if (lines.empty() && cast.user_limited.empty()) return estimates;
  Player player(context);
  const int64_t last_step = context.ledger.steps() + kMostForecastSteps;
  for (const auto& [gang, due] : cast.claimants) player.Start(*gang, due);
  const auto play = [&](GangInfo& gang, StartEstimate earliest) {
    context.ledger.Spend(20);
    const StartEstimate start = player.Start(gang, earliest);
    if (start.at > context.now && start.at != kNever.at) estimates.emplace_back(&gang, start);
    return start;
  };
  Sidelines sidelines(player);
  for (GangInfo* gang : cast.user_limited) sidelines.Add(*gang);
  const auto play_sidelines = [&](StartEstimate by, const std::string* user) {
    while (GangInfo* gang = context.ledger.steps() < last_step ? sidelines.Take(by, user) : nullptr) play(*gang, {});
  };
  using Turn = std::tuple<int64_t, double, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  const auto line_up = [&](size_t i) { turns.emplace(-int64_t{lines[i].queue->spec().priority}, lines[i].served, i); };
  for (size_t i = 0; i < lines.size(); ++i) line_up(i);
  while (!turns.empty() && context.ledger.steps() < last_step) {
    const size_t index = std::get<2>(turns.top());
    turns.pop();
    Line& line = lines[index];
    const StartEstimate earliest = line.queue->spec().fifo ? line.last_start : StartEstimate();
    if (newcomer != nullptr && line.next == line.gangs.size()) {
      play_sidelines({}, &newcomer->user);
      estimates.emplace_back(nullptr, StartNewcomer(player, *newcomer, earliest));
      return estimates;
    }
    GangInfo& gang = *line.gangs[line.next++];
    line.last_start = play(gang, earliest);
    if (line.last_start.at != kNever.at) play_sidelines(line.last_start, nullptr);
    const Duration length = player.RunTimeOf(gang).value_or(RunTime{.length = std::chrono::hours(1)}).length;
    const int64_t share = AcceleratorsIn(context.ledger.names(), line.queue->stated).MilliValue();
    line.served += static_cast<double>(length.count()) *
                   static_cast<double>(std::max<int64_t>(gang.filing.equals->ask.gpus, 1000)) /
                   static_cast<double>(share > 0 ? share : 1000 * std::max(1, line.queue->spec().weight));
    if (line.next < line.gangs.size() || line.queue == extra) line_up(index);
  }
  play_sidelines(kNever, nullptr);
  return estimates;
}

}  // namespace

std::optional<StartEstimate> EndOfNotices(Context& context, const GangInfo& gang) {
  Instant last = context.now;
  for (const AwaitedPod& each : AwaitedPods(context, gang)) {
    if (each.pod->under_notice() && each.pod->warning) last = std::max(last, each.pod->warning->due);
  }
  if (last == context.now) return std::nullopt;
  return StartEstimate{.at = std::chrono::ceil<std::chrono::minutes>(last)};
}

std::vector<std::pair<GangInfo*, StartEstimate>> Forecast(Context& context) { return Play(context, nullptr); }

std::optional<Instant> ForecastFor(Context& context, const Newcomer& newcomer) {
  const std::vector<std::pair<GangInfo*, StartEstimate>> estimates = Play(context, &newcomer);
  if (estimates.empty() || estimates.back().first != nullptr || estimates.back().second.at == kNever.at)
    return std::nullopt;
  return estimates.back().second.at;
}

}  // namespace berth::core
