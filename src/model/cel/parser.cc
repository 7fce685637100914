#include "model/cel/parser.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/cel/lexer.h"
#include "model/cel/limits.h"
#include "model/cel/macros.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

constexpr auto kReservedWords = std::to_array<std::string_view>({
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "namespace",
    "package",
    "return",
    "var",
    "void",
    "while",
});

bool IsKeyword(std::string_view word) { return word == "in" || word == "true" || word == "false" || word == "null"; }

// Higher binds tighter. Zero for what is no binary operator.
int Precedence(std::string_view text) {
  if (text == "||") return 1;
  if (text == "&&") return 2;
  if (text == "==" || text == "!=" || text == "<" || text == "<=" || text == ">" || text == ">=" || text == "in")
    return 3;
  if (text == "+" || text == "-") return 4;
  if (text == "*" || text == "/" || text == "%") return 5;
  return 0;
}

std::optional<Value> NumberValue(const Token& token, bool negative) {
  std::string_view digits = token.text;
  if (token.type == Token::Class::kDouble) {
    const std::optional<double> real = ParseDouble(digits);
    if (!real) return std::nullopt;
    return Value::Double(negative ? -*real : *real);
  }
  if (token.type == Token::Class::kUint) digits.remove_suffix(1);
  const std::optional<uint64_t> size =
      digits.starts_with("0x") ? ParseUnsigned(digits.substr(2), 16) : ParseUnsigned(digits);
  if (!size) return std::nullopt;
  if (token.type == Token::Class::kUint) return Value::Uint(*size);
  if (*size > uint64_t{INT64_MAX} + (negative ? 1 : 0)) return std::nullopt;
  return Value::Int(static_cast<int64_t>(negative ? -*size : *size));
}

ExprPtr NewNode(Op op, size_t offset, std::string_view name = "") {
  auto node = std::make_unique<Expr>();
  node->op = op;
  node->offset = offset;
  node->name = name;
  return node;
}

ExprPtr NewLiteral(size_t offset, Value value) {
  ExprPtr node = NewNode(Op::kLiteral, offset);
  node->constant = std::move(value);
  return node;
}

// Recursive descent. The first error skips to the end of the input, so that every rule returns at once.
class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Result<ExprPtr, SourceError> Run() {
    ExprPtr root = Expression();
    if (Peek().type != Token::Class::kEnd) Expected("an operator");
    if (error_) return std::unexpected(*error_);
    return root;
  }

 private:
  [[nodiscard]] const Token& Peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

  const Token& Next() {
    const Token& token = Peek();
    ++at_;
    return token;
  }

  bool Take(std::string_view text) {
    if (Peek().text != text) return false;
    ++at_;
    return true;
  }

  // Returns a stand-in for the node that could not be made.
  ExprPtr Refuse(size_t offset, std::string message) {
    if (!error_) error_ = {.offset = offset, .message = std::move(message)};
    at_ = tokens_.size();
    return NewLiteral(offset, {});
  }

  ExprPtr Expected(std::string_view what) {
    const std::string found = Peek().type == Token::Class::kEnd ? "the end" : Excerpt(Peek().text);
    return Refuse(Peek().offset, "expected " + std::string(what) + " but found " + found);
  }

  ExprPtr TooDeep(size_t offset) {
    return Refuse(offset, "the expression is nested more than " + std::to_string(kMaxDepth) + " deep");
  }

  void Expect(std::string_view text) {
    if (!Take(text)) Expected(Quote(text));
  }

  void Adopt(Expr& parent, ExprPtr child) {
    parent.height = std::max(parent.height, child->height + 1);
    parent.args.push_back(std::move(child));
    if (parent.height > kMaxDepth) TooDeep(parent.offset);
  }

  ExprPtr Above(ExprPtr child, Op op, size_t offset, std::string_view name = "") {
    ExprPtr node = NewNode(op, offset, name);
    Adopt(*node, std::move(child));
    return node;
  }

  ExprPtr Expression() {
    if (depth_ == kMaxDepth) return TooDeep(Peek().offset);
    ++depth_;
    ExprPtr node = Binary(1);
    if (Peek().text == "?") {
      node = Above(std::move(node), Op::kConditional, Next().offset);
      Adopt(*node, Binary(1));
      Expect(":");
      Adopt(*node, Expression());
    }
    --depth_;
    return node;
  }

  ExprPtr Binary(int least_precedence) {
    ExprPtr node = Unary();
    while (Precedence(Peek().text) >= least_precedence) {
      const Token& symbol = Next();
      Op op = Op::kCall;
      if (symbol.text == "&&") op = Op::kAnd;
      if (symbol.text == "||") op = Op::kOr;
      // A chain of && or || is one node, so that its length does not count as depth.
      if (op == Op::kCall || node->op != op) node = Above(std::move(node), op, symbol.offset, symbol.text);
      Adopt(*node, Binary(Precedence(symbol.text) + 1));
    }
    return node;
  }

  [[nodiscard]] bool AtNegativeNumber() const {
    return Peek().text == "-" && (Peek(1).type == Token::Class::kInt || Peek(1).type == Token::Class::kDouble);
  }

  // Pairs of one operator cancel out.
  ExprPtr Unary() {
    const Token& symbol = Peek();
    bool odd = false;
    while ((symbol.text == "!" || symbol.text == "-") && !AtNegativeNumber() && Take(symbol.text)) odd = !odd;
    ExprPtr operand = Member();
    return odd ? Above(std::move(operand), Op::kCall, symbol.offset, symbol.text) : std::move(operand);
  }

  ExprPtr Member() {
    ExprPtr node = Primary();
    while (true) {
      const size_t offset = Peek().offset;
      if (Take(".")) {
        node = FieldOrMethod(std::move(node));
      } else if (Take("[")) {
        node = Above(std::move(node), Op::kIndex, offset);
        node->optional_access = Take("?");
        Adopt(*node, Expression());
        Expect("]");
      } else {
        return node;
      }
    }
  }

  ExprPtr FieldOrMethod(ExprPtr operand) {
    const bool optional = Take("?");
    if (Peek().type != Token::Class::kWord || IsKeyword(Peek().text)) return Expected("a field or a method");
    const Token& word = Next();
    if (!optional && Take("(")) {
      return Arguments(Above(std::move(operand), Op::kCall, word.offset, "." + std::string(word.text)));
    }
    ExprPtr node = Above(std::move(operand), Op::kSelect, word.offset);
    node->optional_access = optional;
    Adopt(*node, NewLiteral(word.offset, Value::String(word.text)));
    return node;
  }

  // Starts after the opening parenthesis.
  ExprPtr Arguments(ExprPtr call) {
    if (!Take(")")) {
      Adopt(*call, Expression());
      while (Take(",")) Adopt(*call, Expression());
      Expect(")");
    }
    if (const Result<void, SourceError> expanded = ExpandMacro(*call); !expanded) {
      return Refuse(expanded.error().offset, expanded.error().message);
    }
    return call;
  }

  ExprPtr Primary() {
    const Token& token = Peek();
    switch (token.type) {
      case Token::Class::kInt:
      case Token::Class::kUint:
      case Token::Class::kDouble:
        return Number();
      case Token::Class::kString:
        return NewLiteral(token.offset, Value::String(Next().content));
      case Token::Class::kBytes:
        return NewLiteral(token.offset, Value::Text(Kind::kBytes, Next().content));
      default:
        break;
    }
    if (AtNegativeNumber()) return Number();
    if (Take("true") || Take("false")) return NewLiteral(token.offset, Value::Bool(token.text == "true"));
    if (Take("null")) return NewLiteral(token.offset, {});
    if (Take("[")) return Entries(NewNode(Op::kList, token.offset), "]");
    if (Take("{")) return Entries(NewNode(Op::kMap, token.offset), "}");
    if (!Take("(")) return VariableOrFunction();
    ExprPtr inner = Expression();
    Expect(")");
    return inner;
  }

  ExprPtr Number() {
    const bool negative = Take("-");
    const Token& token = Next();
    std::optional<Value> value = NumberValue(token, negative);
    if (!value) return Refuse(token.offset, "the number is out of range");
    return NewLiteral(token.offset, *std::move(value));
  }

  ExprPtr VariableOrFunction() {
    Take(".");  // It means the outermost namespace, which is the only one.
    if (Peek().type != Token::Class::kWord || IsKeyword(Peek().text)) return Expected("a value");
    const Token& word = Next();
    if (std::ranges::find(kReservedWords, word.text) != kReservedWords.end()) {
      return Refuse(word.offset, Quote(word.text) + " is a reserved word");
    }
    if (Take("(")) return Arguments(NewNode(Op::kCall, word.offset, word.text));
    return NewNode(Op::kVariable, word.offset, word.text);
  }

  // Starts after the opening bracket of a list or a map.
  ExprPtr Entries(ExprPtr node, std::string_view closing) {
    if (Peek(1).text == closing) Take(",");
    while (!Take(closing)) {
      const bool optional = Take("?");
      Adopt(*node, Expression());
      if (node->op == Op::kMap) {
        Expect(":");
        Adopt(*node, Expression());
      }
      node->args.back()->optional_entry = optional;
      if (!Take(",")) {
        Expect(closing);
        break;
      }
    }
    return node;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
  std::optional<SourceError> error_;
};

}  // namespace

Result<ExprPtr, SourceError> Parse(std::string_view source) {
  Result<std::vector<Token>, SourceError> tokens = Tokenize(source);
  if (!tokens) return std::unexpected(tokens.error());
  return Parser(*std::move(tokens)).Run();
}

}  // namespace berth::cel
