#include "model/devices/product.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace berth::devices {

std::string AsWords(std::string_view text) {
  std::string words = " ";
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) {
      words += static_cast<char>(std::tolower(c));
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  if (words.back() != ' ') words += ' ';
  return words;
}

bool NamesModel(std::string_view words, std::string_view model) {
  if (words.contains(model)) return true;
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  for (size_t start = 0, end = 0; (end = model.find(' ', start + 1)) != std::string_view::npos; start = end) {
    const std::string_view word = model.substr(start, end - start + 1);
    if (std::ranges::any_of(word, is_digit) && !std::ranges::all_of(Trimmed(word), is_digit)) {
      return words.contains(word);
    }
  }
  return false;
}

bool DrivesAccelerators(std::string_view driver) {
  constexpr std::array kOthers = {" net ",  " dranet ", " network", " nic ", " nics ",   " sriov",
                                  " rdma ", " cni ",    " efa ",    " cpu ", " memory ", " compute domain "};
  return driver.contains(" gpu ") ||
         std::ranges::none_of(kOthers, [&](const char* each) { return driver.contains(each); });
}

}  // namespace berth::devices
