#include "k8s/runtime/protobuf.h"

#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <span>

namespace berth::live {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

constexpr std::string_view kProtobufMagic("k8s\0", 4);
constexpr int kEnvelopeObject = 2;

// Replaces the values of the field that `path` leads to, from one message to the next. False if one is malformed.
bool ReplaceField(std::string& message, std::span<const int> path, const std::vector<std::string>& values) {
  UnknownFieldSet fields;
  if (!fields.ParseFromString(message)) return false;
  std::string inner;
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    if (field.number() == path.front() && field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      inner = field.length_delimited();
    }
  }
  fields.DeleteByNumber(path.front());
  if (path.size() == 1) {
    for (const std::string& value : values) fields.AddLengthDelimited(path.front(), value);
  } else {
    if (!ReplaceField(inner, path.subspan(1), values)) return false;
    fields.AddLengthDelimited(path.front(), inner);
  }
  return fields.SerializeToString(&message);
}

}  // namespace

std::string ProtobufField(uint32_t number, std::string_view value) {
  UnknownFieldSet fields;
  fields.AddLengthDelimited(static_cast<int>(number), std::string(value));
  std::string bytes;
  fields.SerializeToString(&bytes);
  return bytes;
}

std::optional<std::string> EditProtobuf(std::string_view object, const std::vector<ProtobufEdit>& edits) {
  if (!object.starts_with(kProtobufMagic)) return std::nullopt;
  std::string envelope(object.substr(kProtobufMagic.size()));
  for (const ProtobufEdit& edit : edits) {
    const std::array path = {kEnvelopeObject, static_cast<int>(edit.outer), static_cast<int>(edit.inner)};
    if (!ReplaceField(envelope, path, edit.values)) return std::nullopt;
  }
  return envelope.insert(0, kProtobufMagic);
}

}  // namespace berth::live
