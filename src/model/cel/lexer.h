#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/cel/expr.h"

namespace berth::cel {

struct Token {
  enum class Class : uint8_t { kEnd, kSymbol, kWord, kInt, kUint, kDouble, kString, kBytes };

  Class type = Class::kEnd;
  size_t offset = 0;
  // As written, borrowed from the source.
  std::string_view text;
  // A string's or bytes' content, with its escapes resolved.
  std::string content;
};

// The last token is the one kEnd.
Result<std::vector<Token>, SourceError> Tokenize(std::string_view source);

}  // namespace berth::cel
