#include "core/packing/stranding.h"

#include <algorithm>
#include <array>

namespace berth::core::packing {
namespace {

constexpr size_t kMostAppetites = 48;
// Added to requests and to what is free, so that a pod that asks for none of a resource never runs out of it.
constexpr double kTrace = 1e-9;
// What modest pods need, as parts of the CPU and memory that there is for each device.
constexpr std::array kModestParts = {0.25, 0.5};

}  // namespace

void Stranding::Add(double weight, double devices, double cpu, double memory) {
  appetites_.push_back({.weight = weight,
                        .devices_per_cpu = devices / (cpu + (kTrace * kTrace)),
                        .devices_per_byte = devices / (memory + (kTrace * kTrace))});
}

void Stranding::Update(std::span<const Trend> trends, std::span<const Room> rooms, double doubt) {
  appetites_.clear();
  for (const Trend& trend : trends.first(std::min(trends.size(), kMostAppetites))) {
    Add(trend.weight(), static_cast<double>(trend.bite.volume()) / kWholeDevice, trend.ask.cpu, trend.ask.memory);
  }
  double devices = 0;
  double cpu = 0;
  double memory = 0;
  for (const Room& room : rooms) {
    devices += room.Devices() * room.nodes;
    cpu += room.cpu * room.nodes;
    memory += room.memory * room.nodes;
  }
  for (const double part : kModestParts) Add(doubt / kModestParts.size(), devices, part * cpu, part * memory);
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
