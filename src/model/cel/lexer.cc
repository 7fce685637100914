#include "model/cel/lexer.h"

#include <utility>

#include "model/cel/text.h"

namespace berth::cel {
namespace {

bool IsWordPart(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }
bool IsHexDigit(char c) { return IsDigit(c) || IsOneOf(ToLower(c), "abcdef"); }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  Result<std::vector<Token>, SourceError> Run() {
    std::vector<Token> tokens;
    while (tokens.empty() || tokens.back().type != Token::Class::kEnd) {
      SkipBlanksAndComments();
      Token token{.offset = at_};
      const Result<Token::Class> type = Scan(token.content);
      if (!type) return std::unexpected(SourceError{.offset = token.offset, .message = type.error().message});
      token.type = *type;
      token.text = source_.substr(token.offset, at_ - token.offset);
      tokens.push_back(std::move(token));
    }
    return tokens;
  }

 private:
  [[nodiscard]] bool AtEnd() const { return at_ >= source_.size(); }
  [[nodiscard]] char Peek(size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0'; }

  bool Take(std::string_view text) {
    if (!source_.substr(at_).starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  void SkipWhile(bool (*wanted)(char)) {
    while (!AtEnd() && wanted(Peek())) ++at_;
  }

  void SkipBlanksAndComments() {
    while (true) {
      SkipWhile([](char c) { return IsOneOf(c, " \t\r\n\f"); });
      if (!Take("//")) return;
      SkipWhile([](char c) { return c != '\n'; });
    }
  }

  Result<Token::Class> Scan(std::string& content) {
    if (AtEnd()) return Token::Class::kEnd;
    const bool bytes = ToLower(Peek()) == 'b';
    const bool raw = ToLower(Peek(bytes ? 1 : 0)) == 'r';
    const size_t prefix = (bytes ? 1 : 0) + (raw ? 1 : 0);
    if (IsOneOf(Peek(prefix), "\"'")) {
      at_ += prefix;
      return ScanQuoted(bytes ? Token::Class::kBytes : Token::Class::kString, raw, content);
    }
    if (IsDigit(Peek()) || (Peek() == '.' && IsDigit(Peek(1)))) return ScanNumber();
    if (IsWordPart(Peek())) {
      SkipWhile(IsWordPart);
      return Token::Class::kWord;
    }
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "&&", "||"}) {
      if (Take(pair)) return Token::Class::kSymbol;
    }
    if (!IsOneOf(Peek(), "()[]{}.,?:!<>+-*/%")) {
      const std::string_view rest = source_.substr(at_);
      return Fail("unexpected character " + Quote(rest.substr(0, OffsetOfCodePoint(rest, 1))));
    }
    ++at_;
    return Token::Class::kSymbol;
  }

  Token::Class ScanNumber() {
    if (IsHexDigit(Peek(2)) && Take("0x")) {
      SkipWhile(IsHexDigit);
    } else {
      SkipWhile(IsDigit);
      const size_t whole_end = at_;
      if (IsDigit(Peek(1)) && Take(".")) SkipWhile(IsDigit);
      const size_t exponent_start = IsOneOf(Peek(1), "+-") ? 2 : 1;
      if (ToLower(Peek()) == 'e' && IsDigit(Peek(exponent_start))) {
        at_ += exponent_start;
        SkipWhile(IsDigit);
      }
      if (at_ > whole_end) return Token::Class::kDouble;
    }
    return Take("u") || Take("U") ? Token::Class::kUint : Token::Class::kInt;
  }

  Result<Token::Class> ScanQuoted(Token::Class type, bool raw, std::string& content) {
    const std::string quote(Peek(1) == Peek() && Peek(2) == Peek() ? 3 : 1, Peek());
    at_ += quote.size();
    while (!Take(quote)) {
      if (AtEnd() || (quote.size() == 1 && IsOneOf(Peek(), "\r\n"))) return Fail("the string has no closing quote");
      if (Take("\r\n") || Take("\r")) {
        content += '\n';
      } else if (raw || !Take("\\")) {
        content += source_[at_++];
      } else if (!ScanEscape(type, content)) {
        return Fail(R"(the string has an invalid escape; write a backslash as \\, or use r"...")");
      }
    }
    return type;
  }

  // Starts after the backslash.
  bool ScanEscape(Token::Class type, std::string& content) {
    constexpr std::string_view kWritten = "abfnrtv\\'\"`?";
    constexpr std::string_view kMeant = "\a\b\f\n\r\t\v\\'\"`?";
    const char letter = Peek();
    if (IsOneOf(letter, kWritten)) {
      content += kMeant[kWritten.find(letter)];
      ++at_;
      return true;
    }
    const bool octal = IsOneOf(letter, "0123");
    if (!octal && !IsOneOf(letter, type == Token::Class::kBytes ? "xX" : "xXuU")) return false;
    size_t length = octal ? 3 : 2;
    if (letter == 'u') length = 4;
    if (letter == 'U') length = 8;
    if (!octal) ++at_;
    const std::optional<uint64_t> code = ParseUnsigned(source_.substr(at_, length), octal ? 8 : 16);
    if (at_ + length > source_.size() || !code || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
      return false;
    at_ += length;
    if (type == Token::Class::kBytes) {
      content += static_cast<char>(*code);
    } else {
      content += InUtf8(static_cast<char32_t>(*code));
    }
    return true;
  }

  std::string_view source_;
  size_t at_ = 0;
};

}  // namespace

Result<std::vector<Token>, SourceError> Tokenize(std::string_view source) { return Lexer(source).Run(); }

}  // namespace berth::cel
