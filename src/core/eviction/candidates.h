#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/eviction/victim_rules.h"

namespace berth::core {

// Whether the pod or one of its claims is charged for the key.
bool Holds(const Pod& pod, ResourceId key);
Quantity AmountHeld(const Pod& pod, ResourceId key);
// In thousandths: the devices of its claims, each as a whole one, and those with a device plugin's accelerators.
int64_t DevicesHeld(const Pod& pod);
int64_t AcceleratorsHeld(const Pod& pod, const ResourceNames& names);

// Of equals, the last by name goes first: a job's highest indexes are its elastic ones.
bool Cheaper(const Candidate& a, const Candidate& b);

// Both give the least cost first.
std::vector<Candidate> CandidatesOn(const VictimRules& rules, const Node& node,
                                    const std::function<bool(const Pod&)>& useful);
std::vector<Candidate> CandidatesAnywhere(const Ledger& ledger, const VictimRules& rules,
                                          const std::function<bool(const Pod&)>& useful);

// Keeps the order right after one of the gang's pods was removed, which may have been its last elastic member.
void Rerank(const VictimRules& rules, const Gang& gang, std::vector<Candidate>& candidates);

// The pods whose going would lower a queue's use of one key, wherever they run.
class Relief {
 public:
  Relief(VictimRules& rules, const Queue& queue, ResourceId key);

  // Removes the one that does the least cost. False if none may go.
  bool RemoveNext();

 private:
  struct Head {
    Candidate candidate;
    // What follows it in its run.
    std::span<const Candidate> rest;
  };

  static bool Worse(const Head& a, const Head& b) { return Cheaper(b.candidate, a.candidate); }
  void Push(const Head& head);
  void PushFirst(std::span<const Candidate> run, int32_t distance);

  VictimRules& rules_;
  ResourceId key_;
  std::vector<CandidateRun> runs_;
  std::vector<Head> heap_;
};

}  // namespace berth::core
