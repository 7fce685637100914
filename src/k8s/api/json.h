#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/quantity.h"
#include "base/result.h"
#include "base/time.h"

namespace berth::api {

// A field that is missing, of the wrong type or out of range. Thrown by Json, and caught where an object or file is
// read as a whole, so that it never leaves a function that returns a Result.
class FieldError : public std::runtime_error {
 public:
  FieldError(std::string path, const std::string& cause);

  // From the document's root, such as "items[2].spec.minMember". what() is the path, a colon and the cause.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }

 private:
  std::string path_;
  std::string cause_;
};

// A cheap read-only view of one JSON value, valid until its parser parses again. A missing field and null are both
// absent, and reading through an absent value gives absent values or the fallback. A wrong type throws FieldError.
class Json {
 public:
  Json() = default;

  explicit operator bool() const;
  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_string() const;

  // If the field is missing, the result refers to `key`, for the sake of Reject.
  Json operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Json> Items() const;
  void ForEachField(const std::function<void(std::string_view key, Json value)>& visit) const;

  [[nodiscard]] std::string_view View(std::string_view fallback = {}) const;
  [[nodiscard]] std::string String(std::string_view fallback = {}) const { return std::string(View(fallback)); }
  [[nodiscard]] std::vector<std::string> Strings() const;
  [[nodiscard]] int64_t Int(int64_t fallback = 0) const;
  [[nodiscard]] bool Bool(bool fallback = false) const;
  // From a string or a number. Zero if absent.
  [[nodiscard]] Quantity AsQuantity() const;
  [[nodiscard]] std::optional<Instant> Time() const;
  // This value as compact JSON text.
  [[nodiscard]] std::string Dump() const;

  // Its place in the document, as in a FieldError. Slow.
  [[nodiscard]] std::string Path() const;
  // Throws FieldError for this value, or for the place where it is missing.
  [[noreturn]] void Reject(const std::string& cause) const;
  // Notes a mistake that the reader can work around. It has no effect outside JsonParser::Review.
  void Doubt(const std::string& cause) const;

 private:
  friend class JsonParser;
  struct Cursor;

  std::array<uintptr_t, 5> state_{};
};

// Reuses its buffers from one document to the next.
class JsonParser {
 public:
  JsonParser();
  JsonParser(JsonParser&&) noexcept;
  JsonParser& operator=(JsonParser&&) noexcept;
  ~JsonParser();

  Result<Json> Parse(std::string_view text);

  // Calls `read`, which reads values of the current document. Returns what it doubted, and the keys that it never
  // asked for although they are spelt much like one that it asked for in vain.
  std::vector<FieldError> Review(const std::function<void()>& read);

 private:
  friend class Json;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berth::api
