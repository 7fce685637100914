#pragma once

#include <cstdio>
#include <cstdlib>

namespace berth {

// Aborts on a broken invariant, in every build. Never for bad input, which is a returned error.
inline void Check(bool holds, const char* invariant) {
  if (holds) [[likely]]
    return;
  (void)std::fprintf(stderr, "berth: broken invariant: %s\n", invariant);
  std::abort();
}

}  // namespace berth
