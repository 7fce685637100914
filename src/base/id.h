#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace berth {

// A small dense number that names one thing of one kind, for use as an index.
template <typename Tag>
class Id {
 public:
  constexpr Id() = default;
  constexpr explicit Id(size_t index) : index_(static_cast<uint32_t>(index)) {}

  [[nodiscard]] constexpr size_t index() const { return index_; }
  [[nodiscard]] constexpr bool valid() const { return index_ != kNone; }
  constexpr auto operator<=>(const Id&) const = default;

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  uint32_t index_ = kNone;
};

// Stable while a node exists. The id of a removed node may be given to a later one.
using NodeId = Id<struct NodeTag>;

}  // namespace berth
