#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace berth {

// "WHAT: " and the text of errno.
std::unexpected<Error> SystemFailure(std::string_view what);

// Owns an open file.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() { Close(); }

  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int get() const { return fd_; }

  [[nodiscard]] Result<> Write(std::string_view text) const;
  // Up to the end, or to the first error.
  [[nodiscard]] std::string ReadAll() const;
  void Close();

 private:
  int fd_;
};

}  // namespace berth
