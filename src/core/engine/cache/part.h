#pragma once

#include "core/engine/cache/catalog.h"
#include "core/engine/cache/changes.h"
#include "core/engine/gang/gang_info.h"
#include "core/ledger/ledger.h"

namespace berth::core {

class Cache;

// What each part of the cache reads.
struct CachePart {
  explicit CachePart(Cache& cache);

  Cache& cache_;
  Ledger& ledger_;
  Changes& changes_;
  const Catalog& catalog_;
  const Policy& policy_;
};

}  // namespace berth::core
