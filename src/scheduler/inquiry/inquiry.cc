#include "scheduler/inquiry/inquiry.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "model/workload/privacy.h"

namespace berth::inquiry {
namespace {

using core::Diagnosis;

template <typename T>
void KeepFirst(std::vector<T>& items, size_t most) {
  items.resize(std::min(items.size(), most));
}

void Redact(Diagnosis& diagnosis, const std::string& ns) {
  constexpr size_t kMostListed = 500;
  const auto foreign = [&](const std::string& key) { return !key.starts_with(ns + "/"); };
  diagnosis.wait.message = workload::ForNamespace(diagnosis.wait.message, ns);
  Diagnosis::Holder others;
  for (const Diagnosis::Holder& each : diagnosis.holders) {
    if (foreign(each.name)) others.amount += each.amount;
  }
  std::erase_if(diagnosis.holders, [&](const Diagnosis::Holder& each) { return foreign(each.name); });
  KeepFirst(diagnosis.holders, kMostListed);
  if (others.amount.positive()) diagnosis.holders.push_back(others);
  std::ranges::stable_sort(diagnosis.holders, std::greater(), &Diagnosis::Holder::amount);
  for (std::vector<Diagnosis::Blocker>* blockers : {&diagnosis.awaited, &diagnosis.protected_pods}) {
    KeepFirst(*blockers, kMostListed);
    for (Diagnosis::Blocker& each : *blockers) {
      if (foreign(each.pod)) each.pod = each.queue = "";
    }
  }
  if (std::ranges::any_of(diagnosis.moves, [&](const Diagnosis::Move& each) { return each.ns != ns; }))
    diagnosis.moves.clear();
  KeepFirst(diagnosis.cordons, kMostListed);
}

}  // namespace

Reply Answer(core::Engine& engine, const Cordons& cordons, const Question& question, Instant now) {
  Reply reply;
  if (question.proposal) {
    reply.quote = engine.QuoteFor(*question.proposal);
  } else if (question.gang) {
    reply.diagnosis = engine.Diagnose(*question.gang);
    if (!reply.diagnosis) return reply;
    cordons.Explain(*reply.diagnosis);
    for (const core::QueueView& queue : engine.DescribeQueues(now)) {
      if (queue.name == reply.diagnosis->wait.queue)
        reply.view.queues.push_back({.name = queue.name, .only_borrows = queue.only_borrows});
    }
  } else {
    reply.view = engine.DescribeNamespace(question.ns, now);
  }
  return reply;
}

Reply Redacted(Reply reply, const std::string& ns) {
  // An object may have 1.5 MiB.
  constexpr size_t kMostGangs = 3000;
  constexpr size_t kMostQueues = 200;
  KeepFirst(reply.view.gangs, kMostGangs);
  KeepFirst(reply.view.queues, kMostQueues);
  if (reply.diagnosis) Redact(*reply.diagnosis, ns);
  return reply;
}

}  // namespace berth::inquiry
