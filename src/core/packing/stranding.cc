#include "core/packing/stranding.h"

#include <algorithm>

namespace berth::core::packing {
namespace {

constexpr size_t kMostAppetites = 48;
// Added to requests and to what is free, so that a pod that asks for none of a resource never runs out of it.
constexpr double kTrace = 1e-9;

}  // namespace

void Stranding::Update(std::span<const Trend> trends) {
  appetites_.clear();
  for (const Trend& trend : trends.first(std::min(trends.size(), kMostAppetites))) {
    const double devices = static_cast<double>(trend.bite.volume()) / kWholeDevice;
    appetites_.push_back({.weight = trend.weight(),
                          .devices_per_cpu = devices / (trend.ask.cpu + (kTrace * kTrace)),
                          .devices_per_byte = devices / (trend.ask.memory + (kTrace * kTrace))});
  }
}

double Stranding::Of(double devices, double cpu, double memory) const {
  cpu += kTrace;
  memory += kTrace;
  double stranded = 0;
  for (const Appetite& each : appetites_) {
    const double usable = std::min(cpu * each.devices_per_cpu, memory * each.devices_per_byte);
    stranded += each.weight * (devices - std::min(devices, usable));
  }
  return stranded;
}

}  // namespace berth::core::packing
