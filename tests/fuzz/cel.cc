#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/check.h"
#include "fuzz/targets.h"
#include "model/cel/selector.h"

namespace berth::fuzz {
namespace {

cel::Device SampleDevice() {
  return {.driver = "d",
          .attributes = {{"d", "s", std::string_view("Rocket X2")},
                         {"d", "i", int64_t{INT64_MAX}},
                         {"d", "b", true},
                         {"d", "v", cel::Device::Version{"2.11.0-beta.3+x"}},
                         {"d", "broken", cel::Device::Version{"2"}},
                         {"d", "unknown", std::monostate()},
                         {"e", "i", int64_t{-7}}},
          .capacity = {{"d", "m", "24Gi"}, {"d", "huge", "9e30"}}};
}

template <typename Part>
void DropUnread(std::vector<Part>& parts, cel::Read::From from, const std::vector<cel::Read>& reads) {
  std::erase_if(parts, [&](const Part& part) {
    return std::ranges::none_of(reads, [&](const cel::Read& read) {
      return read.from == from && (!read.domain || *read.domain == part.domain) && (!read.id || *read.id == part.id);
    });
  });
}

}  // namespace

void FuzzCel(std::string_view input) {
  const Result<cel::Selector> selector = cel::Selector::Compile(input);
  if (!selector) return Check(!selector.error().message.empty(), "a refusal has a cause");
  cel::Device device = SampleDevice();
  const Result<bool> whole = selector->Matches(device);
  DropUnread(device.attributes, cel::Read::From::kAttributes, selector->reads());
  DropUnread(device.capacity, cel::Read::From::kCapacity, selector->reads());
  const Result<bool> reduced = selector->Matches(device);
  Check(whole ? reduced && *reduced == *whole : !reduced, "a selector depends only on what it says it reads");
}

}  // namespace berth::fuzz
