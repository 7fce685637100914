#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/id.h"
#include "core/constraints/label_index.h"
#include "core/constraints/pod_terms.h"
#include "core/constraints/residents.h"
#include "core/constraints/topology.h"
#include "k8s/api/pod.h"

namespace berth::core {

// Counts, for each domain, the pods that a waiting pod's term selects.
//
// A question is counted from scratch when first asked, then kept up to date. It is forgotten once keeping it has cost
// more than counting it did without anyone asking again, or when too many have been asked since.
class Census {
 public:
  struct Question {
    // A pod counts if all of these select it.
    std::vector<api::PodAffinityTerm> terms;
    Division division;
    bool counts_terminating = true;

    auto operator<=>(const Question&) const = default;
  };

  static constexpr size_t kMostQuestions = 4096;
  // The fewest pods that a question is shown, unasked, before it is forgotten.
  static constexpr size_t kLeastPatience = 4096;

  // All three must outlive the census.
  Census(Topology& topology, Residents& residents, const NamespaceLabels& namespaces)
      : topology_(topology), residents_(residents), namespaces_(namespaces) {}

  // True until the next Change.
  [[nodiscard]] std::shared_ptr<const DomainCounts> Ask(Question question);
  // With 1 for each pod that joins the residents, and -1 for each that leaves.
  void Change(const api::Pod& pod, NodeId node, int32_t change);
  // After the labels of a namespace change.
  void ForgetNamespaceSelectors();

  [[nodiscard]] size_t size() const { return answers_.size(); }

 private:
  struct Answer {
    const Question* question = nullptr;
    std::shared_ptr<DomainCounts> counts;
    uint64_t last_asked = 0;
    size_t patience = 0;
    size_t shown_since_asked = 0;
  };

  [[nodiscard]] bool Counts(const Question& question, const api::Pod& pod) const;
  void Start(Answer& answer);
  template <typename Predicate>
  void ForgetIf(const Predicate& unwanted);

  Topology& topology_;
  Residents& residents_;
  const NamespaceLabels& namespaces_;
  std::map<Question, Answer> answers_;
  LabelIndex<Answer> index_;
  uint64_t asked_ = 0;
};

}  // namespace berth::core
