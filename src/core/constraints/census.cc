#include "core/constraints/census.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/bitset.h"

namespace berth::core {

template <typename Predicate>
void Census::ForgetIf(const Predicate& unwanted) {
  for (auto entry = answers_.begin(); entry != answers_.end();) {
    if (!unwanted(entry->second)) {
      ++entry;
      continue;
    }
    index_.Erase(&entry->second);
    entry = answers_.erase(entry);
  }
}

std::shared_ptr<const DomainCounts> Census::Ask(Question question) {
  if (answers_.size() >= kMostQuestions && !answers_.contains(question)) {
    std::vector<uint64_t> times;
    times.reserve(answers_.size());
    for (const auto& entry : answers_) times.push_back(entry.second.last_asked);
    const auto middle = times.begin() + (std::ssize(times) / 2);
    std::ranges::nth_element(times, middle);
    ForgetIf([&](const Answer& answer) { return answer.last_asked < *middle; });
  }
  const auto [entry, is_new] = answers_.try_emplace(std::move(question));
  Answer& answer = entry->second;
  if (is_new) {
    answer.question = &entry->first;
    Start(answer);
  }
  answer.last_asked = ++asked_;
  answer.shown_since_asked = 0;
  return answer.counts;
}

void Census::Change(const api::Pod& pod, NodeId node, int32_t change) {
  if (index_.empty()) return;
  std::vector<Answer*> idle;
  index_.ForEachCandidate(pod.meta, [&](Answer& answer) {
    if (Counts(*answer.question, pod)) answer.counts->Change(node, change);
    if (++answer.shown_since_asked > answer.patience) idle.push_back(&answer);
  });
  for (Answer* answer : idle) {
    index_.Erase(answer);
    answers_.erase(answers_.find(*answer->question));
  }
}

void Census::ForgetNamespaceSelectors() {
  ForgetIf([](const Answer& answer) {
    return std::ranges::any_of(answer.question->terms, [](const api::PodAffinityTerm& term) {
      return term.namespace_selector && !term.namespace_selector->requirements.empty();
    });
  });
}

bool Census::Counts(const Question& question, const api::Pod& pod) const {
  return (question.counts_terminating || !pod.meta.deleted) &&
         std::ranges::all_of(question.terms, [&](const auto& term) { return Selects(term, pod, namespaces_); });
}

void Census::Start(Answer& answer) {
  const Question& question = *answer.question;
  std::vector<api::Requirement> requirements;
  for (const api::PodAffinityTerm& term : question.terms) {
    std::ranges::move(RequirementsOf(term), std::back_inserter(requirements));
  }
  answer.counts = std::make_shared<DomainCounts>(topology_.Divide(question.division));
  answer.patience = kLeastPatience;
  const Bitset nodes = residents_.NodesWith(index_.Insert(&answer, requirements));
  for (size_t node = nodes.Next(0); node != Bitset::kEnd; node = nodes.Next(node + 1)) {
    for (const api::Pod* pod : residents_.On(NodeId(node))) {
      if (Counts(question, *pod)) answer.counts->Change(NodeId(node), 1);
      ++answer.patience;
    }
  }
}

}  // namespace berth::core
