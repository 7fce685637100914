#include "core/packing/mix.h"

#include <algorithm>
#include <functional>

namespace berth::core::packing {
namespace {

constexpr size_t kMostShapes = 512;
// In pods.
constexpr int32_t kHalfLife = 8192;
constexpr double kFaded = 0.2;
constexpr double kPodsForHalfDoubt = 32;

Bite FirstBite(const Ask& ask) {
  const auto bite = std::ranges::find_if(ask.bites, [](const Bite& each) { return each.volume() > 0; });
  return bite == ask.bites.end() ? Bite() : *bite;
}

}  // namespace

bool Mix::Add(const Ask& ask) {
  if (FirstBite(ask).count == 0) return false;
  const bool is_new = !counts_.contains(ask);
  if (is_new && counts_.size() == kMostShapes) {
    counts_.erase(std::ranges::min_element(counts_, {}, [](const auto& entry) { return entry.second; }));
  }
  ++counts_[ask];
  if (++since_fading_ < kHalfLife) return is_new;
  since_fading_ = 0;
  for (auto& [shape, count] : counts_) count /= 2;
  std::erase_if(counts_, [](const auto& entry) { return entry.second < kFaded; });
  return is_new;
}

std::vector<Trend> Mix::Trends() const {
  std::vector<Trend> trends;
  trends.reserve(counts_.size());
  double devices = 0;
  for (const auto& [ask, count] : counts_) {
    trends.push_back({.ask = ask, .bite = FirstBite(ask), .rate = count});
    devices += trends.back().weight();
  }
  for (Trend& trend : trends) trend.rate /= devices;
  std::ranges::stable_sort(trends, std::greater(), &Trend::weight);
  return trends;
}

double Mix::Doubt() const {
  double pods = 0;
  for (const auto& [ask, count] : counts_) pods += count;
  const double evidence = pods / kPodsForHalfDoubt;
  return 1 / (1 + (evidence * evidence));
}

}  // namespace berth::core::packing
