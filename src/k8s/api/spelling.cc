#include "k8s/api/spelling.h"

#include <algorithm>
#include <cctype>

namespace berth::api {
namespace {

bool SameLetter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

// A slip adds, drops or changes a letter, or swaps two neighbours.
bool WithinSlips(std::string_view a, std::string_view b, size_t slips) {
  while (!a.empty() && !b.empty() && SameLetter(a.front(), b.front())) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  if (a.empty() || b.empty()) return a.size() + b.size() <= slips;
  if (slips == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && SameLetter(a[0], b[1]) && SameLetter(a[1], b[0]);
  return WithinSlips(a.substr(1), b, slips - 1) || WithinSlips(a, b.substr(1), slips - 1) ||
         WithinSlips(a.substr(1), b.substr(1), slips - 1) ||
         (swapped && WithinSlips(a.substr(2), b.substr(2), slips - 1));
}

}  // namespace

bool IsMisspelling(std::string_view word, std::string_view known) {
  constexpr size_t kLongWord = 7;
  return word != known && WithinSlips(word, known, known.size() >= kLongWord ? 2 : 1);
}

bool IsPrintableAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

}  // namespace berth::api
