#include "core/packing/appraiser.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace berth::core::packing {
namespace {

constexpr double kStrandingWeight = 0.2;
// Pods go on coming when no device is wholly free, and the holes must keep a worth for them.
constexpr double kDemandBeyondFree = 50;
constexpr double kLossPerDevice = 10'000;

// What a hole is worth while nothing is known of the demand. One large hole is worth more than two small ones, so a
// share goes to the fullest device that it fits.
double BlindWorth(int32_t hole) { return std::pow(static_cast<double>(hole) / kWholeDevice, 2); }

}  // namespace

void Appraiser::Update(std::span<const Room> rooms, std::span<const Ask> giants) {
  const std::vector<Trend> trends = mix_.Trends();
  double whole = 0;
  for (const Room& room : rooms) whole += static_cast<double>(room.whole) * room.nodes;
  prices_.Update(trends, rooms, whole + kDemandBeyondFree);
  doubt_ = mix_.Doubt();
  stranding_.Update(trends, rooms, doubt_);
  slots_.Update(trends, giants, rooms, whole);
}

double Appraiser::WorthTaken(size_t model, int32_t hole, int32_t share) const {
  const double priced = prices_.Worth(model, hole) - prices_.Worth(model, hole - share);
  if (share == kWholeDevice) return priced;
  return std::lerp(priced, BlindWorth(hole) - BlindWorth(hole - share), doubt_);
}

std::optional<Appraisal> Appraiser::Appraise(const Ask& ask, const Room& room) const {
  const Bite bite = ask.On(room.model);
  const auto first_fit = std::ranges::lower_bound(room.holes, bite.share);
  if (room.whole + (room.holes.end() - first_fit) < bite.count) return std::nullopt;

  Room after = room;
  after.cpu = std::max(0.0, room.cpu - ask.cpu);
  after.memory = std::max(0.0, room.memory - ask.memory);
  const double free = room.Devices();
  const double taken = static_cast<double>(bite.volume()) / kWholeDevice;
  const double stranded =
      stranding_.Of(free - taken, after.cpu, after.memory) - stranding_.Of(free, room.cpu, room.memory);

  std::optional<Appraisal> best;
  const auto consider = [&](int32_t hole, double spoilt) {
    const double worth = WorthTaken(room.model, hole, bite.share);
    const int64_t loss =
        std::llround(((worth * bite.count) - taken + (kStrandingWeight * stranded) + spoilt) * kLossPerDevice);
    if (!best || loss < best->loss) best = {.loss = loss, .hole = hole};
  };
  if (first_fit != room.holes.end()) {
    const double spoilt = slots_.Loss(room, after);
    for (auto hole = first_fit; hole != room.holes.end(); ++hole) consider(*hole, spoilt);
  }
  if (room.whole > 0 || bite.count == 0) {
    after.whole = std::max(0, room.whole - bite.count);
    consider(kWholeDevice, slots_.Loss(room, after));
  }
  return best;
}

}  // namespace berth::core::packing
