#include "base/cpu_set.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iterator>
#include <utility>

#include "base/check.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr int kCpusPerGroup = 32;
constexpr size_t kDigitsPerGroup = 8;
constexpr const char* kNotAList = "must be a list of CPUs such as \"0-3,8\"";

// Nothing if one of them is empty.
std::vector<std::string_view> CommaSeparatedItems(std::string_view text) {
  std::vector<std::string_view> items = SplitAt(text, ',');
  if (std::ssize(items) != std::ranges::count(text, ',') + 1) items.clear();
  return items;
}

Result<int> ParseCpuNumber(std::string_view text) {
  const std::optional<int64_t> number = ParseWholeNumber(Trimmed(text));
  if (!number) return Fail(kNotAList);
  if (*number >= CpuSet::kLimit)
    return Fail(fmt::format("CPU {} is above the limit of {}", *number, CpuSet::kLimit - 1));
  return static_cast<int>(*number);
}

}  // namespace

CpuSet::CpuSet(std::initializer_list<int> cpus) {
  for (const int cpu : cpus) Add(cpu);
}

CpuSet CpuSet::Range(int first, int last) {
  CpuSet set;
  for (int cpu = first; cpu <= last; ++cpu) set.Add(cpu);
  return set;
}

Result<CpuSet> CpuSet::ParseList(std::string_view text) {
  CpuSet set;
  if (Trimmed(text).empty()) return set;
  std::vector<std::pair<int, int>> ranges;
  for (const std::string_view item : CommaSeparatedItems(text)) {
    const size_t dash = item.find('-');
    const Result<int> first = ParseCpuNumber(item.substr(0, dash));
    if (!first) return std::unexpected(first.error());
    const Result<int> last = dash == std::string_view::npos ? first : ParseCpuNumber(item.substr(dash + 1));
    if (!last) return std::unexpected(last.error());
    if (*last < *first) return Fail(fmt::format("the range {}-{} runs backwards", *first, *last));
    ranges.emplace_back(*first, *last);
  }
  if (ranges.empty()) return Fail(kNotAList);
  // In order, so that no CPU is visited twice however often the ranges overlap.
  std::ranges::sort(ranges);
  int next = 0;
  for (const auto& [first, last] : ranges) {
    for (next = std::max(next, first); next <= last; ++next) set.cpus_.push_back(next);
  }
  return set;
}

Result<CpuSet> CpuSet::ParseMask(std::string_view text) {
  const auto malformed = [] { return Fail("must be a mask of CPUs such as \"00000001,000000ff\""); };
  const std::vector<std::string_view> groups = CommaSeparatedItems(Trimmed(text));
  if (groups.empty()) return malformed();
  std::string digits;
  for (const std::string_view group : groups) {
    if (groups.size() > 1 && group.size() > kDigitsPerGroup) return malformed();
    digits += fmt::format("{:0>8}", group);
  }
  CpuSet set;
  for (size_t place = 0; place < digits.size(); ++place) {
    const char* digit = &digits[digits.size() - 1 - place];
    unsigned bits = 0;
    if (std::from_chars(digit, digit + 1, bits, 16).ec != std::errc()) return malformed();
    if (bits != 0 && place >= kLimit / 4) return Fail(fmt::format("has a CPU above the limit of {}", kLimit - 1));
    for (int bit = 0; bit < 4; ++bit) {
      if (((bits >> bit) & 1U) != 0) set.cpus_.push_back(static_cast<int>(place * 4) + bit);
    }
  }
  return set;
}

std::string CpuSet::ToList() const {
  std::vector<std::string> items;
  for (size_t first = 0, last = 0; first < cpus_.size(); first = ++last) {
    while (last + 1 < cpus_.size() && cpus_[last + 1] == cpus_[last] + 1) ++last;
    items.push_back(first == last ? std::to_string(cpus_[first]) : fmt::format("{}-{}", cpus_[first], cpus_[last]));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

std::string CpuSet::ToMask() const {
  std::vector<uint32_t> groups(empty() ? 1 : (cpus_.back() / kCpusPerGroup) + 1);
  for (const int cpu : cpus_) groups[cpu / kCpusPerGroup] |= uint32_t{1} << (cpu % kCpusPerGroup);
  return fmt::format("{:08x}", fmt::join(groups.rbegin(), groups.rend(), ","));
}

void CpuSet::Add(int cpu) {
  Check(cpu >= 0 && cpu < kLimit, "a CPU number is within the limit");
  const auto place = std::ranges::lower_bound(cpus_, cpu);
  if (place == cpus_.end() || *place != cpu) cpus_.insert(place, cpu);
}

bool CpuSet::contains(int cpu) const { return std::ranges::binary_search(cpus_, cpu); }

bool CpuSet::Includes(const CpuSet& other) const { return std::ranges::includes(cpus_, other.cpus_); }

CpuSet operator|(const CpuSet& a, const CpuSet& b) {
  CpuSet set;
  std::ranges::set_union(a.cpus_, b.cpus_, std::back_inserter(set.cpus_));
  return set;
}

CpuSet operator&(const CpuSet& a, const CpuSet& b) {
  CpuSet set;
  std::ranges::set_intersection(a.cpus_, b.cpus_, std::back_inserter(set.cpus_));
  return set;
}

CpuSet operator-(const CpuSet& a, const CpuSet& b) {
  CpuSet set;
  std::ranges::set_difference(a.cpus_, b.cpus_, std::back_inserter(set.cpus_));
  return set;
}

}  // namespace berth
