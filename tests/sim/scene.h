#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "fake_server/store.h"
#include "k8s/client/fake.h"
#include "sim/census.h"
#include "sim/chance.h"

namespace berth::sim {

// How often each thing happened, by a constant that names it.
using Tally = std::map<std::string_view, int64_t>;

// What the parts of one run share.
struct Scene {
  Scene(uint64_t seed, std::string* trace_text, Tally& counts);
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;

  kube::FakeLoop loop;
  fake::Store store{loop};
  Census census;
  Chance chance;
  // berth's request, while the server carries it out.
  const kube::Request* serving = nullptr;
  // Null unless a trace is wanted.
  std::string* trace;
  Tally& tally;

  void Later(Duration delay, kube::Loop::Task task) { loop.After(delay, std::move(task)).Detach(); }

  // Adds a line to the trace.
  void Tell(std::string_view who, std::string_view what) const;
  // Counts and traces it. `what` must be a constant.
  void NoteFault(std::string_view what, std::string_view where = {});
};

}  // namespace berth::sim
