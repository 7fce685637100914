#pragma once

#include <expected>
#include <string>
#include <utility>

namespace berth {

// A failure that a person will read. It names the object or file, the field and the cause.
struct Error {
  std::string message;
};

template <typename T = void, typename E = Error>
using Result = std::expected<T, E>;

inline std::unexpected<Error> Fail(std::string message) { return std::unexpected(Error{std::move(message)}); }

}  // namespace berth
