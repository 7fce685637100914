#include "core/topology/patterns.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace berth::core {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(PatternSet, KeepsMatchesUntilThePatternsChange) {
  PatternSet set;
  set.Use({"(", "^a", "^b"});
  EXPECT_THAT(set.problems(), ElementsAre(HasSubstr("missing )"), "", ""));
  const std::vector<int>* first = &set.Matching("b1");
  EXPECT_THAT(*first, ElementsAre(2));
  set.Use({"(", "^a", "^b"});
  EXPECT_THAT(set.Matching("a1"), ElementsAre(1));
  EXPECT_EQ(&set.Matching("b1"), first);
  set.Use({"1$"});
  EXPECT_THAT(set.Matching("b1"), ElementsAre(0));
  set.Use({});
  EXPECT_THAT(set.Matching("b1"), IsEmpty());
}

}  // namespace
}  // namespace berth::core
