#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "controllers/admission/applicant.h"

namespace berth::admission {

// What is known around an applicant.
struct Circumstances {
  // The queue that its namespace names, or empty.
  std::string_view namespace_queue;
  // The queue that answers to its label for Kueue. Empty if there is none, or if Kueue is installed.
  std::string_view kueues_successor;
  // It owns a PodGroup, and whether berth keeps that.
  bool has_group = false;
  bool in_line = false;
  // It was suspended before berth adopted the cluster.
  bool predates_adoption = false;
};

struct Verdict {
  bool needs_a_group = false;
  // The queue of that group.
  std::string queue;
  // Why berth leaves it as it is, for an event. Empty if berth does not, or if it names no queue.
  std::string notice;
};

// `schedulers` are the names that berth answers to.
Verdict VerdictOn(const Applicant& applicant, const Circumstances& around, const std::vector<std::string>& schedulers);

}  // namespace berth::admission
