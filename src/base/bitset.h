#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace berth {

// A set of small numbers. It grows as needed; whatever lies past its end is absent.
class Bitset {
 public:
  static constexpr size_t kEnd = SIZE_MAX;

  void Set(size_t bit) {
    if (bit / kBits >= words_.size()) words_.resize((bit / kBits) + 1);
    words_[bit / kBits] |= Mask(bit);
  }
  void Reset(size_t bit) {
    if (bit / kBits < words_.size()) words_[bit / kBits] &= ~Mask(bit);
  }
  void Clear() { words_.clear(); }
  [[nodiscard]] bool Test(size_t bit) const {
    return bit / kBits < words_.size() && (words_[bit / kBits] & Mask(bit)) != 0;
  }

  Bitset& operator&=(const Bitset& other) {
    words_.resize(std::min(words_.size(), other.words_.size()));
    for (size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
    return *this;
  }
  Bitset& operator|=(const Bitset& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
  }

  // The least member of both sets that is not below `from`, or kEnd.
  [[nodiscard]] size_t NextShared(const Bitset& other, size_t from) const {
    const size_t size = std::min(words_.size(), other.words_.size());
    uint64_t wanted = ~(Mask(from) - 1);
    for (size_t i = from / kBits; i < size; ++i, wanted = ~uint64_t{0}) {
      if (const uint64_t word = words_[i] & other.words_[i] & wanted) return (i * kBits) + std::countr_zero(word);
    }
    return kEnd;
  }
  [[nodiscard]] size_t Next(size_t from) const { return NextShared(*this, from); }

  [[nodiscard]] size_t CountShared(const Bitset& other) const {
    size_t count = 0;
    for (size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) {
      count += std::popcount(words_[i] & other.words_[i]);
    }
    return count;
  }
  [[nodiscard]] size_t Count() const { return CountShared(*this); }

 private:
  static constexpr size_t kBits = 64;
  static constexpr uint64_t Mask(size_t bit) { return uint64_t{1} << (bit % kBits); }

  std::vector<uint64_t> words_;
};

}  // namespace berth
