#include "k8s/api/unicode.h"

#include <charconv>
#include <cstdint>

namespace berth::api {
namespace {

bool IsHighSurrogate(char32_t unit) { return unit >= 0xd800 && unit < 0xdc00; }
bool IsLowSurrogate(char32_t unit) { return unit >= 0xdc00 && unit < 0xe000; }
char32_t JoinSurrogates(char32_t high, char32_t low) { return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00); }

constexpr size_t kEscapeLength = 6;

std::optional<char32_t> EscapedUnit(std::string_view text) {
  if (text.size() < kEscapeLength || !text.starts_with("\\u")) return std::nullopt;
  uint32_t unit = 0;
  const char* const end = &text[kEscapeLength - 1] + 1;
  if (std::from_chars(&text[2], end, unit, 16).ptr != end) return std::nullopt;
  return unit;
}

}  // namespace

size_t Utf8Length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (text.size() < length) return 0;
  char32_t character = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if ((byte & 0xc0) != 0x80) return 0;
    character = (character << 6) | (byte & 0x3f);
  }
  const bool overlong = (length == 3 && character < 0x800) || (length == 4 && character < 0x10000);
  return overlong || character > 0x10ffff || IsHighSurrogate(character) || IsLowSurrogate(character) ? 0 : length;
}

void AppendUtf8(std::string& text, char32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  const int more = 1 + static_cast<int>(character >= 0x800) + static_cast<int>(character >= 0x10000);
  text += static_cast<char>((0xff80 >> more) | (character >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((character >> (6 * i)) & 0x3f));
}

std::optional<std::string> ToUtf8(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  const bool big_endian = bytes.starts_with("\xfe\xff");
  if (!big_endian && !bytes.starts_with("\xff\xfe")) return std::string(bytes);
  if (bytes.size() % 2 != 0) return std::nullopt;
  const auto unit = [&](size_t at) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? (first << 8) | second : (second << 8) | first;
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    char32_t character = unit(at);
    if (IsHighSurrogate(character) && at + 2 < bytes.size() && IsLowSurrogate(unit(at + 2))) {
      at += 2;
      character = JoinSurrogates(character, unit(at));
    } else if (IsHighSurrogate(character) || IsLowSurrogate(character)) {
      return std::nullopt;
    }
    AppendUtf8(text, character);
  }
  return text;
}

std::optional<char32_t> TakeUnicodeEscape(std::string_view& text) {
  const std::optional<char32_t> first = EscapedUnit(text);
  if (!first) return std::nullopt;
  text.remove_prefix(kEscapeLength);
  if (!IsHighSurrogate(*first)) return IsLowSurrogate(*first) ? kReplacementCharacter : *first;
  const std::optional<char32_t> second = EscapedUnit(text);
  if (!second || !IsLowSurrogate(*second)) return kReplacementCharacter;
  text.remove_prefix(kEscapeLength);
  return JoinSurrogates(*first, *second);
}

}  // namespace berth::api
