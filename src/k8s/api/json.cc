#include "k8s/api/json.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <bit>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "k8s/api/json_repair.h"
#include "k8s/api/spelling.h"

namespace berth::api {
namespace {

namespace dom = simdjson::dom;

// Above Go's limit, so that whatever an API server sends can be read.
constexpr size_t kMaxJsonDepth = 10'240;

// Where a value starts among those of its document. A parent comes before its children.
size_t PositionOf(dom::element element) {
  struct TapeRef {
    const void* document;
    size_t index;
  };
  return std::bit_cast<TapeRef>(element).index;
}

std::string JoinPath(std::string path, std::string_view key) {
  if (!path.empty()) path += '.';
  return path.append(key);
}

// Descends each time into the last child that does not start after `target`.
std::string PathOf(dom::element root, dom::element target) {
  const size_t position = PositionOf(target);
  std::string path;
  for (dom::element at = root; PositionOf(at) != position;) {
    if (dom::object object; at.get(object) == simdjson::SUCCESS) {
      std::string_view key;
      for (const dom::key_value_pair field : object) {
        if (PositionOf(field.value) > position) break;
        key = field.key;
        at = field.value;
      }
      path = JoinPath(std::move(path), key);
    } else {
      const dom::array array = at.get_array().value_unsafe();
      size_t passed = 0;
      for (const dom::element item : array) {
        if (PositionOf(item) > position) break;
        ++passed;
        at = item;
      }
      path += fmt::format("[{}]", passed - 1);
    }
  }
  return path;
}

std::string Describe(dom::element element) {
  constexpr size_t kLongest = 60;
  if (element.is_object()) return "a mapping";
  if (element.is_array()) return "a list";
  const std::string text = simdjson::minify(element);
  if (text.size() > kLongest) return "a long string";
  if (element.is_string()) return "the string " + text;
  return (element.is_bool() ? "the boolean " : "the number ") + text;
}

// What the reader did during JsonParser::Review.
struct ReviewLog {
  struct Visit {
    dom::element object;
    std::set<std::string, std::less<>> asked;
  };

  std::map<size_t, Visit> visits;
  std::vector<FieldError> doubts;

  void Note(dom::element object, std::string_view key) {
    Visit& visit = visits[PositionOf(object)];
    visit.object = object;
    visit.asked.emplace(key);
  }

  void DoubtMisspellings(dom::element root) {
    for (const auto& [position, visit] : visits) {
      const dom::object object = visit.object.get_object().value_unsafe();
      for (const dom::key_value_pair field : object) {
        if (visit.asked.contains(field.key)) continue;
        if (!IsPrintableAscii(field.key)) {
          doubts.emplace_back(PathOf(root, field.value), "unknown field; its name has characters that are not ASCII");
          continue;
        }
        for (const std::string& known : visit.asked) {
          if (!IsMisspelling(field.key, known) || object.at_key(known).error() == simdjson::SUCCESS) continue;
          doubts.emplace_back(PathOf(root, field.value), fmt::format("unknown field; did you mean \"{}\"?", known));
          break;
        }
      }
    }
  }
};

}  // namespace

FieldError::FieldError(std::string path, const std::string& cause)
    : std::runtime_error(path.empty() ? cause : path + ": " + cause), path_(std::move(path)), cause_(cause) {}

struct JsonParser::State {
  dom::parser parser;
  dom::element root;
  std::unique_ptr<ReviewLog> review;
};

struct Json::Cursor {
  // Null in a default-constructed Json.
  JsonParser::State* document = nullptr;
  // The value, or the object that lacks the field `missing`.
  dom::element element;
  std::string_view missing;

  static Cursor Of(const Json& json) { return std::bit_cast<Cursor>(json.state_); }

  [[nodiscard]] bool present() const { return document != nullptr && missing.data() == nullptr && !element.is_null(); }

  [[nodiscard]] Json ToJson() const {
    Json json;
    json.state_ = std::bit_cast<decltype(json.state_)>(*this);
    return json;
  }
  [[nodiscard]] Json Child(dom::element child) const { return Cursor{.document = document, .element = child}.ToJson(); }

  // The value, which is present, as a T.
  template <typename T>
  [[nodiscard]] T As(const char* expected) const {
    T value{};
    if (element.get(value) != simdjson::SUCCESS) [[unlikely]] {
      Mismatch(expected);
    }
    return value;
  }
  // `cause`, and for a missing field the key that may have been meant for it.
  [[nodiscard]] std::string Explained(const std::string& cause) const {
    constexpr size_t kShortestWord = 4;
    if (missing.size() < kShortestWord) return cause;
    const dom::object object = element.get_object().value_unsafe();
    for (const dom::key_value_pair field : object) {
      if (IsMisspelling(field.key, missing)) return fmt::format("{}; is \"{}\" misspelt?", cause, field.key);
    }
    return cause;
  }
  [[noreturn]] void Mismatch(std::string_view expected) const {
    const bool needs_quotes = expected == "a string" && (element.is_number() || element.is_bool());
    ToJson().Reject(fmt::format("expected {}, found {}{}", expected, Describe(element),
                                needs_quotes ? "; put the value in quotes" : ""));
  }
};

Json::operator bool() const { return Cursor::Of(*this).present(); }
bool Json::is_object() const { return *this && Cursor::Of(*this).element.is_object(); }
bool Json::is_array() const { return *this && Cursor::Of(*this).element.is_array(); }
bool Json::is_string() const { return *this && Cursor::Of(*this).element.is_string(); }

Json Json::operator[](std::string_view key) const {
  Cursor at = Cursor::Of(*this);
  if (!at.present()) return *this;
  const auto object = at.As<dom::object>("a mapping");
  if (at.document->review) [[unlikely]] {
    at.document->review->Note(at.element, key);
  }
  if (dom::element value; object.at_key(key).get(value) == simdjson::SUCCESS) return at.Child(value);
  at.missing = key.empty() ? "" : key;
  return at.ToJson();
}

std::vector<Json> Json::Items() const {
  const Cursor at = Cursor::Of(*this);
  std::vector<Json> items;
  if (!at.present()) return items;
  const auto array = at.As<dom::array>("a list");
  items.reserve(array.size());
  for (const dom::element item : array) items.push_back(at.Child(item));
  return items;
}

void Json::ForEachField(const std::function<void(std::string_view, Json)>& visit) const {
  const Cursor at = Cursor::Of(*this);
  if (!at.present()) return;
  for (const dom::key_value_pair field : at.As<dom::object>("a mapping")) visit(field.key, at.Child(field.value));
}

std::string_view Json::View(std::string_view fallback) const {
  const Cursor at = Cursor::Of(*this);
  return at.present() ? at.As<std::string_view>("a string") : fallback;
}

std::vector<std::string> Json::Strings() const {
  std::vector<std::string> strings;
  for (const Json& item : Items()) strings.push_back(item.String());
  return strings;
}

int64_t Json::Int(int64_t fallback) const {
  const Cursor at = Cursor::Of(*this);
  if (!at.present()) return fallback;
  if (int64_t value = 0; at.element.get(value) == simdjson::SUCCESS) return value;
  const auto number = at.As<double>("an integer");
  if (number != std::trunc(number)) at.Mismatch("an integer");
  if (std::abs(number) >= 0x1p63) Reject("the number is too large");
  return static_cast<int64_t>(number);
}

bool Json::Bool(bool fallback) const {
  const Cursor at = Cursor::Of(*this);
  return at.present() ? at.As<bool>("true or false") : fallback;
}

Quantity Json::AsQuantity() const {
  const Cursor at = Cursor::Of(*this);
  if (!at.present()) return {};
  Result<Quantity> quantity;
  if (at.element.is_number()) {
    quantity = Quantity::Parse(Dump());
  } else {
    // An API server trims the blanks around a quantity.
    auto text = at.As<std::string_view>("a quantity");
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    quantity = Quantity::Parse(text);
  }
  if (!quantity) Reject(quantity.error().message);
  return *quantity;
}

std::optional<Instant> Json::Time() const {
  if (!*this) return std::nullopt;
  const Result<Instant> time = ParseTime(View());
  if (!time) Reject(time.error().message);
  return *time;
}

std::string Json::Dump() const {
  const Cursor at = Cursor::Of(*this);
  if (!at.present()) return "null";
  // fmt gives the shortest digits that read back equal, which simdjson does not promise.
  if (at.element.type() == dom::element_type::DOUBLE) return fmt::format("{}", at.As<double>("a number"));
  return simdjson::minify(at.element);
}

std::string Json::Path() const {
  const Cursor at = Cursor::Of(*this);
  if (at.document == nullptr) return {};
  std::string path = PathOf(at.document->root, at.element);
  return at.missing.empty() ? path : JoinPath(std::move(path), at.missing);
}

void Json::Reject(const std::string& cause) const { throw FieldError(Path(), Cursor::Of(*this).Explained(cause)); }

void Json::Doubt(const std::string& cause) const {
  const Cursor at = Cursor::Of(*this);
  if (at.document != nullptr && at.document->review)
    at.document->review->doubts.emplace_back(Path(), at.Explained(cause));
}

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::JsonParser(JsonParser&&) noexcept = default;
JsonParser& JsonParser::operator=(JsonParser&&) noexcept = default;
JsonParser::~JsonParser() = default;

Result<Json> JsonParser::Parse(std::string_view text) {
  if (text.empty()) return Fail("invalid JSON: the text is empty");
  dom::parser& parser = state_->parser;
  simdjson::error_code error = parser.parse(text.data(), text.size()).get(state_->root);
  if (error == simdjson::NUMBER_ERROR || error == simdjson::STRING_ERROR || error == simdjson::UTF8_ERROR ||
      error == simdjson::DEPTH_ERROR) {
    // An API server passes opaque parameters on unread, and one claim must not spoil the list that it is in.
    const std::string repaired = RepairJson(text);
    error = parser.allocate(repaired.size(), kMaxJsonDepth);
    if (error == simdjson::SUCCESS) error = parser.parse(repaired.data(), repaired.size()).get(state_->root);
  }
  if (error != simdjson::SUCCESS) return Fail(fmt::format("invalid JSON: {}", simdjson::error_message(error)));
  return Json::Cursor{.document = state_.get(), .element = state_->root}.ToJson();
}

std::vector<FieldError> JsonParser::Review(const std::function<void()>& read) {
  state_->review = std::make_unique<ReviewLog>();
  try {
    read();
  } catch (...) {
    state_->review.reset();
    throw;
  }
  const std::unique_ptr<ReviewLog> log = std::move(state_->review);
  log->DoubtMisspellings(state_->root);
  return std::move(log->doubts);
}

}  // namespace berth::api
