#include "model/devices/location.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

#include "model/devices/device.h"

namespace berth::devices {
namespace {

// FNV-1a, and never zero.
uint32_t Fingerprint(std::string_view text) {
  uint32_t hash = 0x811c9dc5;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x01000193;
  return std::max(hash, 1U);
}

uint32_t PlaceIn(const api::Device& device, std::initializer_list<std::string_view> ids) {
  const api::Attribute* attribute = FindAttribute(device, ids);
  // Linux gives -1 for a NUMA node that it does not know.
  if (const auto* number = std::get_if<int64_t>(attribute); number != nullptr && *number >= 0) {
    return Fingerprint(std::to_string(*number));
  }
  const auto* text = std::get_if<std::string>(attribute);
  return text == nullptr || text->empty() || *text == "-1" ? 0 : Fingerprint(*text);
}

}  // namespace

Location LocationOf(const api::Device& device) {
  return {.island = PlaceIn(device, {"nvlinkIsland", "nvlinkGroup", "nvlinkDomain", "xgmiHiveID", "island"}),
          .pcie_root = PlaceIn(device, {"pcieRoot", "pciRoot"}),
          .numa_node = PlaceIn(device, {"numaNode", "numa", "numaNodeID", "numa_node", "numaID"})};
}

}  // namespace berth::devices
