#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Just enough of Kubernetes' protobuf form to change one field of an object and keep every other byte.
namespace berth::live {

inline constexpr std::string_view kProtobuf = "application/vnd.kubernetes.protobuf";

// All values of a string or message field that lies two levels down, such as metadata.finalizers.
struct ProtobufEdit {
  uint32_t outer = 0;
  uint32_t inner = 0;
  std::vector<std::string> values;
};

// A string or message field, with its tag and length.
std::string ProtobufField(uint32_t number, std::string_view value);

// `object` is as the API server sends it, envelope included. Nothing if it is malformed.
std::optional<std::string> EditProtobuf(std::string_view object, const std::vector<ProtobufEdit>& edits);

}  // namespace berth::live
