#include "base/utf8.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <locale>

namespace berth {
namespace {

constexpr size_t kLongestCharacter = 4;

// Not iconv, which loads UTF-16 from a module that the image lacks.
template <typename Unit>
std::optional<std::string> Convert(std::basic_string_view<Unit> text) {
  std::u8string bytes(text.size() * kLongestCharacter, 0);
  std::mbstate_t state{};
  const Unit* read = text.begin();
  char8_t* written = bytes.data();
  std::use_facet<std::codecvt<Unit, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, text.begin(), text.end(), read, bytes.data(), bytes.data() + bytes.size(), written);
  return read == text.end() ? std::optional(std::string(bytes.data(), written)) : std::nullopt;
}

bool StartsCharacter(char byte) { return std::countl_one(static_cast<unsigned char>(byte)) != 1; }

}  // namespace

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

size_t Utf8Length(std::string_view text) {
  for (size_t length = 1; length <= std::min(text.size(), kLongestCharacter); ++length) {
    if (IsUtf8(text.substr(0, length))) return length;
  }
  return 0;
}

std::optional<int> FirstLineNotText(std::string_view text) {
  const auto is_text = [](std::string_view part) { return IsUtf8(part) && !part.contains('\0'); };
  if (is_text(text)) return std::nullopt;
  for (int number = 1;; ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!is_text(line)) return number;
    text.remove_prefix(line.size() + 1);
  }
}

std::string InUtf8(char32_t character) { return Convert(std::u32string_view(&character, 1)).value_or(""); }

std::optional<std::string> InUtf8(std::u16string_view text) { return Convert(text); }

std::optional<std::string> WithoutByteOrderMark(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  if (!bytes.starts_with("\xfe\xff") && !bytes.starts_with("\xff\xfe")) return std::string(bytes);
  if (bytes.size() % 2 != 0) return std::nullopt;
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (units.front() != u'\ufeff') std::ranges::transform(units, units.begin(), std::byteswap<char16_t>);
  return InUtf8(std::u16string_view(units).substr(1));
}

size_t CountCodePoints(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

size_t OffsetOfCodePoint(std::string_view text, size_t index) {
  const auto* at = text.begin();
  for (; index > 0 && at != text.end(); --index) at = std::find_if(at + 1, text.end(), StartsCharacter);
  return at - text.begin();
}

}  // namespace berth
