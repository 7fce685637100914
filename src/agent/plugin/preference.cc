#include "agent/plugin/preference.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>

namespace berth::agent::plugin {
namespace {

// The closeness within a set, and the negated closeness between it and the rest. More is better.
using Merit = std::pair<int64_t, int64_t>;

using Matrix = std::vector<std::vector<int>>;

// A set of GPUs whose merit is kept up to date as members come and go.
class Selection {
 public:
  explicit Selection(const Matrix& closeness) : closeness_(&closeness), gpus_(closeness.size()) {
    for (size_t gpu = 0; gpu < gpus_.size(); ++gpu)
      gpus_[gpu].to_rest = std::reduce(closeness[gpu].begin(), closeness[gpu].end());
  }

  [[nodiscard]] bool has(size_t gpu) const { return gpus_[gpu].chosen; }
  [[nodiscard]] Merit merit() const { return merit_; }

  void Flip(size_t gpu) {
    const int sign = has(gpu) ? -1 : 1;
    gpus_[gpu].chosen = !has(gpu);
    merit_.first += sign * gpus_[gpu].worth().first;
    merit_.second += sign * gpus_[gpu].worth().second;
    for (size_t other = 0; other < gpus_.size(); ++other) {
      gpus_[other].to_members += sign * (*closeness_)[gpu][other];
      gpus_[other].to_rest -= sign * (*closeness_)[gpu][other];
    }
  }

  void AddBest() {
    std::optional<size_t> best;
    for (size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
      if (!has(gpu) && (!best || gpus_[gpu].worth() > gpus_[*best].worth())) best = gpu;
    }
    Flip(*best);
  }

  // Whether exchanging a member, other than the first `fixed` GPUs, made it better.
  bool Improve(size_t fixed) {
    const Merit before = merit_;
    for (size_t gpu = fixed; gpu < gpus_.size(); ++gpu) {
      if (!has(gpu)) continue;
      Flip(gpu);
      AddBest();
    }
    return merit_ > before;
  }

 private:
  struct Ties {
    // What it adds to the set's merit.
    [[nodiscard]] Merit worth() const { return {to_members, to_members - to_rest}; }

    bool chosen = false;
    int64_t to_members = 0;
    int64_t to_rest = 0;
  };

  const Matrix* closeness_;
  std::vector<Ties> gpus_;
  Merit merit_;
};

}  // namespace

int Closeness(const nvml::Gpu& a, const nvml::Gpu& b) {
  constexpr int kPerLink = 100;
  constexpr int kPerPcieLevel = 10;
  const nvml::Peer* peer = Find(a.peers, b.uuid);
  if (peer == nullptr) return 0;
  const int levels = static_cast<int>(nvml::PciePath::kSystem) - static_cast<int>(peer->path);
  return kPerLink * peer->nvlinks + kPerPcieLevel * levels;
}

std::vector<size_t> PreferredGpus(std::span<const nvml::Gpu* const> free, size_t required, size_t size) {
  const size_t count = free.size();
  size = std::clamp(size, required, count);
  Matrix closeness(count, std::vector<int>(count));
  for (size_t a = 0; a < count; ++a) {
    for (size_t b = 0; b < a; ++b) closeness[a][b] = closeness[b][a] = Closeness(*free[a], *free[b]);
  }
  Selection base(closeness);
  for (size_t gpu = 0; gpu < required; ++gpu) base.Flip(gpu);

  std::optional<Selection> best;
  for (size_t first = required; size > required && first < count; ++first) {
    for (size_t second = first; second < (size > required + 1 ? count : first + 1); ++second) {
      Selection selection = base;
      size_t members = required;
      for (const size_t seed : {first, second}) {
        if (selection.has(seed)) continue;
        selection.Flip(seed);
        ++members;
      }
      for (; members < size; ++members) selection.AddBest();
      size_t rounds = 0;
      while (rounds < count && selection.Improve(required)) ++rounds;
      if (!best || selection.merit() > best->merit()) best = std::move(selection);
    }
  }
  std::vector<size_t> chosen;
  for (size_t gpu = 0; gpu < count; ++gpu) {
    if ((best ? *best : base).has(gpu)) chosen.push_back(gpu);
  }
  return chosen;
}

std::vector<std::string> PreferredReplicas(std::vector<std::string> free, std::vector<std::string> chosen,
                                           size_t size) {
  const auto gpu_of = [](const std::string& id) { return id.substr(0, id.find("::")); };
  std::erase_if(free, [&](const std::string& id) { return std::ranges::count(chosen, id) > 0; });
  std::ranges::sort(free);
  // For each GPU, its replicas among the chosen, and those that are free, negated.
  StringMap<std::pair<int, int>> load;
  for (const std::string& id : chosen) ++load[gpu_of(id)].first;
  for (const std::string& id : free) --load[gpu_of(id)].second;
  while (chosen.size() < size && !free.empty()) {
    const auto best = std::ranges::min_element(free, {}, [&](const std::string& id) { return load[gpu_of(id)]; });
    ++load[gpu_of(*best)].first;
    ++load[gpu_of(*best)].second;
    chosen.push_back(*best);
    free.erase(best);
  }
  return chosen;
}

}  // namespace berth::agent::plugin
