#include "k8s/runtime/protobuf.h"

#include <functional>
#include <utility>

namespace berth::live {
namespace {

constexpr std::string_view kProtobufMagic("k8s\0", 4);
constexpr uint32_t kEnvelopeObject = 2;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

std::string EncodeVarint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>((value & 0x7FU) | 0x80U);
  return bytes + static_cast<char>(value);
}

std::optional<uint64_t> TakeVarint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::optional<std::string_view> TakeValue(std::string_view& rest, uint64_t wire_type) {
  if (wire_type == kVarint) return TakeVarint(rest) ? std::optional<std::string_view>("") : std::nullopt;
  std::optional<uint64_t> size;
  if (wire_type == kDelimited) size = TakeVarint(rest);
  if (wire_type == kFixed64) size = 8;
  if (wire_type == kFixed32) size = 4;
  if (!size || *size > rest.size()) return std::nullopt;
  return std::exchange(rest, rest.substr(*size)).substr(0, *size);
}

// Given a field's value, the bytes that stand in for the whole field.
using FieldRewrite = std::function<std::optional<std::string>(std::string_view value)>;

std::optional<std::string> RewriteField(std::string_view rest, uint32_t number, const FieldRewrite& rewrite) {
  std::string others;
  std::string_view found;
  while (!rest.empty()) {
    const std::string_view field = rest;
    const std::optional<uint64_t> tag = TakeVarint(rest);
    const std::optional<std::string_view> value = tag ? TakeValue(rest, *tag & 7U) : std::nullopt;
    if (!tag || !value) return std::nullopt;
    if (*tag >> 3U == number) {
      found = *value;
    } else {
      others += field.substr(0, field.size() - rest.size());
    }
  }
  const std::optional<std::string> replacement = rewrite(found);
  return replacement ? std::optional(others + *replacement) : std::nullopt;
}

// Turns a change to a message into a change to the one that holds it as field `number`.
FieldRewrite Within(uint32_t number, FieldRewrite change) {
  return [number, change = std::move(change)](std::string_view message) {
    return RewriteField(message, number, [&](std::string_view value) {
      const std::optional<std::string> changed = change(value);
      return changed ? std::optional(ProtobufField(number, *changed)) : std::nullopt;
    });
  };
}

}  // namespace

std::string ProtobufField(uint32_t number, std::string_view value) {
  return EncodeVarint((number << 3U) | kDelimited) + EncodeVarint(value.size()).append(value);
}

std::optional<std::string> EditProtobuf(std::string_view object, const std::vector<ProtobufEdit>& edits) {
  if (!object.starts_with(kProtobufMagic)) return std::nullopt;
  std::optional<std::string> envelope(object.substr(kProtobufMagic.size()));
  for (const ProtobufEdit& edit : edits) {
    std::string fields;
    for (const std::string& value : edit.values) fields += ProtobufField(edit.inner, value);
    const auto replace = [&](std::string_view message) {
      return RewriteField(message, edit.inner, [&](std::string_view) { return fields; });
    };
    envelope = Within(kEnvelopeObject, Within(edit.outer, replace))(*envelope);
    if (!envelope) return std::nullopt;
  }
  return envelope->insert(0, kProtobufMagic);
}

}  // namespace berth::live
