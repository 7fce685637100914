#include "sim/scene.h"

namespace berth::sim {

Scene::Scene(uint64_t seed, std::string* trace_text, Tally& counts) : chance(seed), trace(trace_text), tally(counts) {
  store.Observe([this](const std::string& key, const Json& object, Change change) {
    census.Note(key, object, change);
    ++tally["changes to objects"];
    if (trace == nullptr) return;
    Tell("store", fmt::format("{} v{} {}", key, store.version(),
                              change == Change::kDeleted ? "gone" : census.Describe(key, object)));
  });
}

void Scene::Tell(std::string_view who, std::string_view what) const {
  if (trace == nullptr) return;
  const int64_t time = loop.Elapsed().count();
  *trace += fmt::format("{:4}.{:03} {:7} {}\n", time / 1000, time % 1000, who, what);
}

void Scene::NoteFault(std::string_view what, std::string_view where) {
  ++tally[what];
  if (trace != nullptr) Tell("FAULT", fmt::format("{}{}{}", what, where.empty() ? "" : ": ", where));
}

}  // namespace berth::sim
