#include "model/cel/selector.h"

#include <algorithm>
#include <utility>

#include "model/cel/checker.h"
#include "model/cel/evaluator.h"
#include "model/cel/limits.h"
#include "model/cel/parser.h"
#include "model/cel/reads.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

std::unexpected<Error> FailAt(std::string_view source, const SourceError& error) {
  const std::string_view before = source.substr(0, error.offset);
  const auto line = std::ranges::count(before, '\n') + 1;
  const size_t column = CountCodePoints(before.substr(before.rfind('\n') + 1)) + 1;
  return Fail("line " + std::to_string(line) + ", column " + std::to_string(column) + ": " + error.message);
}

}  // namespace

struct Selector::Program {
  ExprPtr root;
  std::vector<Read> reads;
  uint64_t compile_cost = 0;
};

Selector::Selector(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

Result<Selector> Selector::Compile(std::string_view expression) {
  if (expression.size() > kMaxExpressionBytes) {
    return Fail("the expression is longer than " + std::to_string(kMaxExpressionBytes) + " bytes");
  }
  if (!IsUtf8(expression)) return Fail("the expression is not valid UTF-8");
  Result<ExprPtr, SourceError> parsed = Parse(expression);
  if (!parsed) return FailAt(expression, parsed.error());
  ExprPtr root = *std::move(parsed);
  Meter meter;
  if (const Result<void, SourceError> checked = CheckTypes(*root, meter); !checked)
    return FailAt(expression, checked.error());
  if (root->type.kind != Kind::kBool && root->type.kind != Kind::kAny) {
    return FailAt(expression,
                  {.offset = root->offset, .message = "the result must be bool, not " + root->type.ToString()});
  }
  std::vector<Read> reads = FindReads(*root);
  return Selector(std::make_shared<const Program>(
      Program{.root = std::move(root), .reads = std::move(reads), .compile_cost = meter.cost()}));
}

uint64_t Selector::compile_cost() const { return program_->compile_cost; }

Result<bool> Selector::Matches(const Device& device, uint64_t* cost) const {
  Meter meter;
  const Value result = Evaluate(*program_->root, device, meter);
  if (cost != nullptr) *cost += meter.cost();
  if (result.failed()) return Fail(std::string(result.text()));
  if (!result.is(Kind::kBool)) return Fail("the result must be bool, not " + std::string(KindName(result.kind())));
  return result.truth();
}

const std::vector<Read>& Selector::reads() const { return program_->reads; }

}  // namespace berth::cel
