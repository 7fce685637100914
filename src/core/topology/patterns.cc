#include "core/topology/patterns.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <utility>

namespace berth::core {

struct PatternSet::Compiled {
  static RE2::Options Options() {
    RE2::Options options(RE2::Quiet);
    options.set_max_mem(int64_t{256} << 20);
    return options;
  }

  RE2::Set set{Options(), RE2::UNANCHORED};
  // Of the patterns that it took.
  std::vector<int> places;
};

PatternSet::PatternSet() = default;
PatternSet::~PatternSet() = default;

void PatternSet::Use(std::vector<std::string> patterns) {
  last_pass_ = std::exchange(this_pass_, {});
  if (patterns == patterns_) return;
  last_pass_.clear();
  patterns_ = std::move(patterns);
  problems_.assign(patterns_.size(), "");
  compiled_ = std::make_unique<Compiled>();
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (compiled_->set.Add(patterns_[i], &problems_[i]) >= 0) compiled_->places.push_back(static_cast<int>(i));
  }
  if (!compiled_->places.empty() && compiled_->set.Compile()) return;
  for (const int place : compiled_->places) problems_[place] = "the patterns of all HyperNodes together are too large";
  compiled_.reset();
}

const std::vector<int>& PatternSet::Matching(const std::string& name) {
  static const std::vector<int> kNoMatches;
  if (compiled_ == nullptr) return kNoMatches;
  if (auto known = last_pass_.extract(name)) return this_pass_.insert(std::move(known)).position->second;
  std::vector<int>& matches = this_pass_[name];
  compiled_->set.Match(name, &matches);
  for (int& match : matches) match = compiled_->places[match];
  return matches;
}

}  // namespace berth::core
