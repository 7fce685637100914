#include "model/workload/annotations.h"

#include <charconv>

namespace berth::workload {

std::string_view Setting(const api::Meta& meta, std::string_view key) {
  const std::string* value = Find(meta.annotations, key);
  if (value == nullptr) value = Find(meta.labels, key);
  return value != nullptr ? std::string_view(*value) : std::string_view();
}

std::optional<int32_t> ReadInt(std::string_view text) {
  int32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<Duration> ReadDuration(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const Result<Duration> duration = ParseDuration(text);
  if (!duration) return std::nullopt;
  return *duration;
}

}  // namespace berth::workload
