#include "base/utf8.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

using namespace std::string_literals;

TEST(Utf8, DecodesWhatAByteOrderMarkAnnounces) {
  for (const std::string& bytes : {"\xef\xbb\xbf\u00e9\U0001f600"s, "\xff\xfe\xe9\0\x3d\xd8\0\xde"s,
                                   "\xfe\xff\0\xe9\xd8\x3d\xde\0"s, "\u00e9\U0001f600"s}) {
    EXPECT_EQ(WithoutByteOrderMark(bytes), "\u00e9\U0001f600");
  }
  for (const std::string& bytes : {"\xff\xfex"s, "\xff\xfe\x3d\xd8"s, "\xff\xfe\0\xdex\0"s, "\xff\xfe\x3d\xd8x\0"s}) {
    EXPECT_EQ(WithoutByteOrderMark(bytes), std::nullopt);
  }
}

TEST(Utf8, FindsWhatIsMalformed) {
  EXPECT_EQ(Utf8Length("\u20acx"), 3);
  for (const char* text : {"\xc0\x80", "\xed\xa0\x80", "\xe2\x82", "\x80x"}) EXPECT_EQ(Utf8Length(text), 0);
  EXPECT_EQ(InUtf8(U'\u20ac'), "\u20ac");
  EXPECT_EQ(FirstLineNotText("a\n\u00e9\n"), std::nullopt);
  EXPECT_EQ(FirstLineNotText("a\n\nZo\xeb"), 3);
  EXPECT_EQ(FirstLineNotText("a\0"s), 1);
}

}  // namespace
}  // namespace berth
