#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"
#include "base/time.h"
#include "k8s/api/json.h"

// The stored form of usage. Each namespace's work has a series of UsageRecords, of which only the last still changes.
namespace berth::usage {

inline constexpr std::string_view kApiVersion = "berth.dev/v1alpha1";
inline constexpr std::string_view kKind = "UsageRecord";
inline constexpr std::string_view kPlural = "usagerecords";
// Where every namespace's records are, so that they outlive it. Its tenants read a copy in the namespace itself.
inline constexpr std::string_view kHome = "kube-system";
// Raise it when an older berth would lose something by rewriting a record.
inline constexpr int64_t kFormatVersion = 1;

// Stands for the users, or queues, for whom there is no room.
inline constexpr std::string_view kOthers = "(others)";
inline constexpr std::chrono::days kRetention{400};

// In UTC.
using Date = std::chrono::sys_days;
// Thousandths of a GPU, by model.
using Gpus = StringMap<int64_t>;
// A thousandth of a GPU for a millisecond.
using GpuMicroseconds = int64_t;
inline constexpr int64_t kLargestAmount = 1'000'000'000'000'000'000;

// Pods that name a node themselves can claim any number of GPUs.
inline void AddTime(GpuMicroseconds& sum, GpuMicroseconds more) { sum = std::min(sum + more, kLargestAmount); }

struct Payer {
  std::string queue;
  std::string user;
  std::string model;

  auto operator<=>(const Payer&) const = default;
};

struct Day {
  std::map<Payer, GpuMicroseconds> usage;
  // Of each queue above, in thousandths of a GPU.
  StringMap<int64_t> fair_shares;

  bool operator==(const Day&) const = default;
};

// Of several pods that end together, the last here stands for the job.
enum class Outcome : uint8_t { kCompleted, kStopped, kFailed };

struct Job {
  std::string id;
  std::string name;
  // The name of its gang, until it has finished. Empty for a pod alone.
  std::string group;
  std::string queue;
  std::string user;
  // The one of which it held most.
  std::string model;
  // The most that it held at once, in thousandths.
  int64_t gpus = 0;
  Instant submitted;
  Instant started;
  // When it last held a GPU, and for how long it has held any.
  Instant ended;
  Duration ran{};
  Outcome outcome = Outcome::kCompleted;
  // What it held at the record's `until`, by the id of each stay.
  StringMap<Gpus> pods;

  [[nodiscard]] int64_t whole_gpus() const { return (gpus + 999) / 1000; }
  bool operator==(const Job&) const = default;
};

struct Record {
  std::string ns;
  // From 1.
  int64_t number = 0;
  // All time before this is counted, here or in an earlier record, and none after it.
  Instant until;
  // Nothing more is counted in it. This keeps a former leader from adding what the next record has.
  bool sealed = false;
  // Where two records have the same day, the later one has the whole of it.
  std::map<Date, Day> days;
  std::vector<Job> unfinished;
  // There were more unfinished jobs or pods than it lists.
  bool abridged = false;
  std::vector<Job> finished;

  [[nodiscard]] std::string name() const { return ns + "." + std::to_string(number); }
  [[nodiscard]] size_t rows() const;
  bool operator==(const Record&) const = default;
};

// By namespace and number.
using Records = StringMap<std::map<int64_t, Record>>;

// The object, which serves as a merge patch too. With a `resource_version`, it applies to that version alone.
std::string Encode(const Record& record, std::string_view resource_version = {});
// The error names the object, the field and the cause. A later format is an error.
Result<Record> Decode(api::Json object);

// As much of a name as takes `bytes` in the API server's JSON. Tenants choose names, and a record must fit in one
// object.
std::string Bounded(std::string_view name, size_t bytes = 100);
// Sixteen characters that stand for the text.
std::string IdOf(std::string_view text);

std::string_view NameOf(Outcome outcome);
inline Date DateOf(Instant time) { return std::chrono::floor<std::chrono::days>(time); }
// "2030-01-31".
std::string FormatDate(Date date);
Result<Date> ParseDate(std::string_view text);

}  // namespace berth::usage
