#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "k8s/api/json.h"

// Readers for the values of a configuration file. Each throws FieldError.
namespace berth::api {

size_t IndexOfChoice(Json value, std::span<const std::string_view> words);

// `words` are in the order of the enumerators.
template <typename Enum>
Enum ReadChoice(Json value, std::span<const std::string_view> words) {
  return static_cast<Enum>(IndexOfChoice(value, words));
}

int64_t ReadAtLeast(Json value, int64_t least);
// Such as "90s" or "1h30m", up to ten years.
Duration ReadSpan(Json value);
Duration ReadPositiveSpan(Json value);

void RejectUnknownKeys(Json map, const std::vector<std::string_view>& keys);

}  // namespace berth::api
