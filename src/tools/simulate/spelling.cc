#include "tools/simulate/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "base/utf8.h"

namespace berth::simulate {
namespace {

constexpr auto kSpaces =
    std::to_array<std::string_view>({" ", "\t", "\n", "\r", "\u00a0", "\u202f", "\u200b", "\ufeff"});

// Whether `mark` splits the digits as in 1,234,567.
bool GroupsThousands(std::string_view digits, std::string_view mark) {
  const size_t first = digits.find(mark);
  if (first == 0 || first > 3 || digits.starts_with('0')) return false;
  for (digits.remove_prefix(first); digits.starts_with(mark); digits.remove_prefix(mark.size() + 3)) {
    if (digits.size() < mark.size() + 3 || digits.substr(mark.size(), 3).contains(mark)) return false;
  }
  return digits.empty();
}

std::string WithoutGrouping(std::string_view whole) {
  std::string digits(whole);
  for (const std::string_view mark : {",", ".", " ", "'", "\u00a0", "\u202f", "’"}) {
    if (!GroupsThousands(whole, mark)) continue;
    for (size_t at = 0; (at = digits.find(mark, at)) != std::string::npos;) digits.erase(at, mark.size());
  }
  return digits;
}

}  // namespace

Result<std::string> DecodeText(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0") || bytes.starts_with("\x1f\x8b")) {
    return Fail("the file is a workbook or an archive; save or unpack it as CSV");
  }
  std::optional<std::string> decoded = WithoutByteOrderMark(bytes);
  if (!decoded) return Fail("the file has a UTF-16 byte order mark, but is not UTF-16");
  std::string text = *std::move(decoded);
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
  if (const std::optional<int> line = FirstLineNotText(text)) {
    return Fail(
        fmt::format("line {} is not text in UTF-8, or in UTF-16 with a byte order mark; save the file as \"CSV "
                    "UTF-8\", or convert it "
                    "with iconv -f ITS_ENCODING -t UTF-8",
                    *line));
  }
  if (text.ends_with('\x1a')) text.pop_back();  // DOS's end of file.
  return text;
}

std::string_view Stripped(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

Result<double> ReadNumber(std::string_view text, char separator) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  size_t point = text.find_last_of(".,");
  if (point != std::string_view::npos && GroupsThousands(text, text.substr(point, 1))) {
    // Where commas separate cells, numbers are English. Semicolons are the mark of lands with a decimal comma.
    const bool once = text.find(text[point]) == point;
    if (once && (separator == ';' || (separator != ',' && text[point] == ','))) {
      return Fail("could have decimals or thousands; write it without the separator, or with a fourth decimal");
    }
    if (!once || text[point] == ',') point = std::string_view::npos;
  }
  std::string plain = WithoutGrouping(text.substr(0, point));
  if (point != std::string_view::npos) plain.append(".").append(text.substr(point + 1));
  double number = 0;
  const char* const last = plain.data() + plain.size();
  const auto [end, error] = std::from_chars(plain.data(), last, number);
  if (error == std::errc::result_out_of_range) return Fail("is out of range");
  if (error != std::errc() || end != last || !std::isfinite(number) || plain.starts_with('-')) {
    return Fail("is not a number");
  }
  return negative ? -number : number;
}

bool LooksLikeDate(std::string_view text) {
  return text.size() > 4 && text.find_first_not_of("0123456789") == 4 && text[4] == '-';
}

Result<Instant> ReadDateTime(std::string_view text) {
  constexpr size_t kDate = std::string_view("2025-01-31").size();
  std::string rest(text.substr(std::min(text.size(), kDate + 1)));
  std::erase(rest, ' ');
  const size_t zone_at = std::min(rest.size(), rest.find_first_not_of("0123456789:.,"));
  std::string clock = rest.substr(0, zone_at);
  std::string zone = rest.substr(zone_at);
  std::ranges::replace(clock, ',', '.');
  if (text.size() == kDate) clock = "00:00";
  if (clock.find(':') == 1) clock.insert(0, "0");
  if (std::ranges::count(clock, ':') == 1) clock += ":00";
  if (zone.empty() || zone == "UTC" || zone == "z") zone = "Z";
  if (zone.size() == std::string_view("+08").size()) zone += "00";
  if (zone.size() == std::string_view("+0800").size()) zone.insert(3, ":");
  const Result<Instant> time = ParseTime(std::string(text.substr(0, kDate)) + "T" + clock + zone);
  if (!time || (text.size() > kDate && !std::string_view("Tt ").contains(text[kDate]))) {
    return Fail("is not a time such as 2025-01-31 09:30:00 or 2025-01-31T09:30:00+01:00");
  }
  return time;
}

}  // namespace berth::simulate
