#include "base/cpu_set.h"

#include <gtest/gtest.h>

#include <map>

namespace berth {
namespace {

TEST(CpuSet, ReadsUntidyListsAndWritesCanonicalOnes) {
  const std::map<std::string, std::string> cases = {
      {"", ""}, {" \n", ""}, {"0", "0"}, {"1,0", "0-1"}, {"8, 0 - 3,2-5\n", "0-5,8"}, {"0-65535,0-65535", "0-65535"}};
  for (const auto& [text, list] : cases) EXPECT_EQ(CpuSet::ParseList(text).value().ToList(), list);
  for (const char* text : {",", "1,", "a", "-1", "1-", "3-1", "1-2-3", "1 2", "+1", "0x1", "1.5", "0-65536",
                           "0-99999999999999999999999"}) {
    EXPECT_FALSE(CpuSet::ParseList(text)) << text;
  }
}

TEST(CpuSet, MasksHaveWholeGroupsAtAnyWidth) {
  EXPECT_EQ(CpuSet().ToMask(), "00000000");
  for (const int cpu : {0, 31, 32, 255, 256, 512, CpuSet::kLimit - 1}) {
    std::string mask = cpu % 32 == 0 ? "00000001" : "80000000";
    for (int group = 0; group < cpu / 32; ++group) mask += ",00000000";
    EXPECT_EQ(CpuSet{cpu}.ToMask(), mask);
    EXPECT_EQ(CpuSet::ParseMask(mask).value(), CpuSet{cpu});
  }
  EXPECT_EQ(CpuSet::ParseMask("3,F\n").value().ToList(), "0-3,32-33");
  EXPECT_EQ(CpuSet::ParseMask("100000001").value().ToList(), "0,32");
  for (const char* text : {"", "g", "1,", "0x1", "1,000000000"}) EXPECT_FALSE(CpuSet::ParseMask(text)) << text;
  EXPECT_FALSE(CpuSet::ParseMask("1" + std::string(CpuSet::kLimit / 4, '0')));
}

TEST(CpuSet, Combines) {
  const CpuSet low = CpuSet::Range(0, 3);
  const CpuSet odd = {5, 1, 3};
  EXPECT_EQ((low | odd).ToList(), "0-3,5");
  EXPECT_EQ((low & odd).ToList(), "1,3");
  EXPECT_EQ((low - odd).ToList(), "0,2");
  EXPECT_TRUE(low.Includes(low & odd));
  EXPECT_FALSE(low.Includes(odd));
}

}  // namespace
}  // namespace berth
