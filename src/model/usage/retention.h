#pragma once

#include <cstddef>
#include <optional>

#include "model/usage/record.h"

// Keeps the records of a cluster within their bounds.
namespace berth::usage {

// Over all namespaces. The one that has most gives way first, so that no tenant pushes out another's past.
struct Bounds {
  size_t jobs = 100'000;
  size_t rows = 200'000;
};

struct Trimming {
  Record record;
  // Otherwise it is to be rewritten.
  bool remove = false;
};

// The next change to make, if any. A namespace's last record is only ever removed, when it is older than kRetention.
std::optional<Trimming> NextTrimming(const Records& records, Instant now, Bounds bounds = {});

}  // namespace berth::usage
