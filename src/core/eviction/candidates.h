#pragma once

#include <functional>
#include <vector>

#include "core/eviction/victim_rules.h"

namespace berth::core {

struct Candidate {
  Harm harm;
  Pod* pod = nullptr;
};

// Whether the pod or one of its claims is charged for the key.
bool Holds(const Pod& pod, ResourceId key);

// Both give the least harm first.
std::vector<Candidate> CandidatesOn(const VictimRules& rules, const Node& node);
std::vector<Candidate> CandidatesAnywhere(const Ledger& ledger, const VictimRules& rules,
                                          const std::function<bool(const Pod&)>& useful);

// Keeps the order right after one of the gang's pods was lifted, which may have been its last elastic member.
void Rerank(const VictimRules& rules, const Gang& gang, std::vector<Candidate>& candidates);

// The pods whose going would lower a queue's use of one key, wherever they run.
class Relief {
 public:
  Relief(const Ledger& ledger, VictimRules& rules, const Queue& queue, ResourceId key);

  // Lifts the one that does the least harm. False if none may go.
  bool LiftNext();

 private:
  VictimRules& rules_;
  ResourceId key_;
  std::vector<Candidate> heap_;
};

}  // namespace berth::core
