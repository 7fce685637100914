#include "core/engine/report/forecast.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <queue>
#include <tuple>

#include "core/eviction/candidates.h"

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
                     .kinds = context_.ReachOf(equals).kinds,
                     .booked = context_.StartTerms(gang, equals.ask).booked,
                     .run = RunTimeOf(gang)},
                    earliest);
  }

  struct Job {
    const Queue& queue;
    const Amounts& amounts;
    const Amounts& promised;
    const std::vector<PodKind>& kinds;
    const BookedNodes* booked = nullptr;
    std::optional<RunTime> run;
    bool one_pod_a_node = false;
  };

  StartEstimate StartJob(const Job& job, StartEstimate earliest) {
    StartEstimate start = earliest;
    std::vector<std::pair<Availability*, Quantity>> ceilings;
    for (const Queue* queue = &job.queue; queue != nullptr; queue = queue->parent) {
      for (const auto& [key, most] : queue->capability) {
        const Quantity needed = workload::AmountOf(job.amounts, key) - workload::AmountOf(job.promised, key);
        if (!needed.positive()) continue;
        ceilings.emplace_back(&CeilingOf(*queue, key), needed);
        start = std::max(start, ceilings.back().first->When(needed));
      }
    }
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

  void Add(size_t rank, StartEstimate from, const Size& size) {
    for (size_t i = 0; i < size.size(); ++i) nodes_[rank].at(i).Add(from, size.at(i));
  }

  [[nodiscard]] StartEstimate EndOf(const Pod& pod) const {
    const Instant now = context_.now;
    if (pod.Has(State::kTerminating)) return {.at = now};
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

  Availability& CeilingOf(const Queue& queue, ResourceId key) {
    const auto [entry, added] = ceilings_.try_emplace({queue.id, key});
    if (!added) return entry->second;
    Quantity free = workload::AmountOf(queue.capability, key) - queue.usage.used[key];
    std::map<StartEstimate, Quantity> ends = {{{.at = context_.now}, free}};
    for (const Queue& each : ledger_.queues().queues()) {
      if (!each.IsUnder(queue)) continue;
      ledger_.Spend(4 * std::ssize(ledger_.RunningIn(each)));
      for (const Pod* pod : ledger_.RunningIn(each)) ends[EndOf(*pod)] += AmountHeld(*pod, key);
    }
    for (const auto& [end, amount] : ends) entry->second.Add(end, amount);
    return entry->second;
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
  std::map<std::pair<QueueId, ResourceId>, Availability> ceilings_;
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

// The `extra` queue gets a line even if nobody waits there.
std::vector<Line> LinesToPlay(Context& context, const Queue* extra) {
  std::vector<Line> lines;
  for (const Queue& queue : context.ledger.queues().queues()) {
    if (context.scheduling_queue.Of(queue).empty() && &queue != extra) continue;
    Line& line = lines.emplace_back(&context.ledger.queues().At(queue.id));
    context.scheduling_queue.Walk(queue, [&](GangInfo& gang) {
      context.ledger.Spend(4);
      if (!gang.filing.rank.elastic && !gang.filing.equals->stands_aside()) line.gangs.push_back(&gang);
      return true;
    });
    if (line.gangs.empty() && &queue != extra) lines.pop_back();
  }
  std::ranges::sort(lines,
                    [&](const Line& a, const Line& b) { return context.ledger.queues().Precedes(*a.queue, *b.queue); });
  return lines;
}

// With a newcomer, it stops at that one's turn, and gives its start last and with no gang.
std::vector<std::pair<GangInfo*, StartEstimate>> Play(Context& context, const Newcomer* newcomer) {
  std::vector<std::pair<GangInfo*, StartEstimate>> estimates;
  const Queue* extra = newcomer != nullptr ? newcomer->queue : nullptr;
  std::vector<Line> lines = LinesToPlay(context, extra);
  if (lines.empty()) return estimates;
  Player player(context);
  const int64_t last_step = context.ledger.steps() + kMostForecastSteps;
  using Turn = std::tuple<int64_t, double, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  const auto line_up = [&](size_t i) { turns.emplace(-int64_t{lines[i].queue->spec().priority}, lines[i].served, i); };
  for (size_t i = 0; i < lines.size(); ++i) line_up(i);
  while (!turns.empty() && context.ledger.steps() < last_step) {
    const size_t index = std::get<2>(turns.top());
    turns.pop();
    Line& line = lines[index];
    const StartEstimate earliest = line.queue->spec().fifo ? line.last_start : StartEstimate();
    if (line.next == line.gangs.size()) {
      const Amounts nothing;
      const Player::Job job{.queue = *extra,
                            .amounts = newcomer->amounts,
                            .promised = nothing,
                            .kinds = newcomer->kinds,
                            .booked = newcomer->booked,
                            .one_pod_a_node = true};
      estimates.emplace_back(nullptr, player.StartJob(job, earliest));
      break;
    }
    GangInfo& gang = *line.gangs[line.next++];
    context.ledger.Spend(20);
    const StartEstimate start = player.Start(gang, earliest);
    line.last_start = start;
    if (start.at > context.now && start.at != kNever.at) estimates.emplace_back(&gang, start);
    const Duration length = player.RunTimeOf(gang).value_or(RunTime{.length = std::chrono::hours(1)}).length;
    const int64_t share = AcceleratorsIn(context.ledger.names(), line.queue->stated).MilliValue();
    line.served += static_cast<double>(length.count()) *
                   static_cast<double>(std::max<int64_t>(gang.filing.equals->ask.gpus, 1000)) /
                   static_cast<double>(share > 0 ? share : 1000 * std::max(1, line.queue->spec().weight));
    if (line.next < line.gangs.size() || line.queue == extra) line_up(index);
  }
  return estimates;
}

}  // namespace

std::vector<std::pair<GangInfo*, StartEstimate>> Forecast(Context& context) { return Play(context, nullptr); }

std::optional<Instant> ForecastFor(Context& context, const Newcomer& newcomer) {
  const std::vector<std::pair<GangInfo*, StartEstimate>> estimates = Play(context, &newcomer);
  if (estimates.empty() || estimates.back().first != nullptr || estimates.back().second.at == kNever.at)
    return std::nullopt;
  return estimates.back().second.at;
}

}  // namespace berth::core
