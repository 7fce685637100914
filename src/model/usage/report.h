#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/usage/record.h"

// What a set of records adds up to.
namespace berth::usage {

struct DayOfNamespace {
  std::string ns;
  Date date;
  // Within the records.
  const Day* day = nullptr;
  // How much of it is counted.
  Instant until;
};

// Each once, from the last record that has it. The earliest is first.
std::vector<DayOfNamespace> DaysIn(const Records& records);

struct FinishedJob {
  std::string ns;
  // Within the records.
  const Job* job = nullptr;
};

// In the order in which they ended.
std::vector<FinishedJob> JobsIn(const Records& records);

struct Query {
  // Both days are included.
  Date since;
  Date until;
  bool by_queue = false;
  bool by_user = false;
  bool by_model = false;
  bool by_namespace = false;
  bool by_day = false;
};

struct Row {
  // What is not grouped by is empty.
  struct Group {
    std::string day;
    std::string queue;
    std::string ns;
    std::string user;
    std::string model;

    auto operator<=>(const Group&) const = default;
  };

  Group group;
  double gpu_hours = 0;
  // A queue's fair share for the whole period, in equal parts for its rows. Nothing for a model or a missing queue.
  std::optional<double> fair_gpu_hours;
};

// Sorted by group. The period begins no earlier than the records do, and ends no later than `now`.
std::vector<Row> Summarize(const Records& records, const Query& query, Instant now);

inline double GpuSeconds(GpuMicroseconds time) { return static_cast<double>(time) / 1e6; }

}  // namespace berth::usage
