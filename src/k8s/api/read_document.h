#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "k8s/api/json.h"
#include "k8s/api/yaml.h"

namespace berth::api {

// Gives `document` to `read`, which may throw FieldError. An error is "file:line: cause".
template <typename T>
Result<T> ReadDocument(const Document& document, std::string_view file, T (*read)(Json)) {
  const auto fail_at = [&](std::string_view path, const std::string& cause) {
    return Fail(std::string(file) + ":" + std::to_string(document.LineOf(path)) + ": " + cause);
  };
  JsonParser parser;
  const Result<Json> root = parser.Parse(document.json);
  if (!root) return fail_at("", root.error().message);
  try {
    return read(*root);
  } catch (const FieldError& error) {
    return fail_at(error.path(), error.what());
  }
}

}  // namespace berth::api
