#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/string_map.h"

namespace berth::core {

// Regular expressions that are matched against names together. Both the compiled set and each name's matches are kept
// for as long as the patterns stay the same, so that one more node costs one more match.
class PatternSet {
 public:
  PatternSet();
  PatternSet(const PatternSet&) = delete;
  PatternSet& operator=(const PatternSet&) = delete;
  ~PatternSet();

  // Begins a pass over the names. Those that the last pass did not ask about are forgotten.
  void Use(std::vector<std::string> patterns);
  // For each pattern, why it matches nothing, or empty.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }
  // The places of the patterns that match.
  const std::vector<int>& Matching(const std::string& name);

 private:
  struct Compiled;

  std::vector<std::string> patterns_;
  std::vector<std::string> problems_;
  // Null if nothing can match.
  std::unique_ptr<Compiled> compiled_;
  StringTable<std::vector<int>> this_pass_;
  StringTable<std::vector<int>> last_pass_;
};

}  // namespace berth::core
