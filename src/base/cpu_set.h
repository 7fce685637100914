#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace berth {

// A set of CPU numbers, in the two spellings of Linux. It iterates in rising order.
class CpuSet {
 public:
  // Numbers stay below this, which is eight times what Linux can be built for.
  static constexpr int kLimit = 65536;

  CpuSet() = default;
  CpuSet(std::initializer_list<int> cpus);
  // Both ends included.
  static CpuSet Range(int first, int last);

  // "0-3,8". Order, repeats and white space around the numbers do not matter, and blank text is the empty set.
  static Result<CpuSet> ParseList(std::string_view text);
  // "00000001,000000ff": hexadecimal, in groups of up to 32 CPUs with the highest first, or without commas.
  static Result<CpuSet> ParseMask(std::string_view text);

  // With ranges wherever they are possible: "0-1,4".
  [[nodiscard]] std::string ToList() const;
  // In whole groups of eight digits, as few as it takes and at least one.
  [[nodiscard]] std::string ToMask() const;

  // `cpu` must be from 0 to below kLimit.
  void Add(int cpu);
  [[nodiscard]] bool contains(int cpu) const;
  [[nodiscard]] bool Includes(const CpuSet& other) const;
  [[nodiscard]] bool empty() const { return cpus_.empty(); }
  [[nodiscard]] size_t size() const { return cpus_.size(); }
  [[nodiscard]] auto begin() const { return cpus_.begin(); }
  [[nodiscard]] auto end() const { return cpus_.end(); }

  friend CpuSet operator|(const CpuSet& a, const CpuSet& b);
  friend CpuSet operator&(const CpuSet& a, const CpuSet& b);
  friend CpuSet operator-(const CpuSet& a, const CpuSet& b);
  CpuSet& operator|=(const CpuSet& other) { return *this = *this | other; }
  CpuSet& operator-=(const CpuSet& other) { return *this = *this - other; }
  auto operator<=>(const CpuSet&) const = default;

 private:
  std::vector<int> cpus_;
};

}  // namespace berth
