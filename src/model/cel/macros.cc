#include "model/cel/macros.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

namespace berth::cel {
namespace {

// A method whose arguments are some names, then some expressions.
struct Macro {
  std::string_view name;
  size_t variables;
  size_t expressions;
  Op op;
};

constexpr auto kMacros = std::to_array<Macro>({
    {".all", 1, 1, Op::kAll},
    {".all", 2, 1, Op::kAll},
    {".exists", 1, 1, Op::kExists},
    {".exists", 2, 1, Op::kExists},
    {".exists_one", 1, 1, Op::kExistsOne},
    {".exists_one", 2, 1, Op::kExistsOne},
    {".existsOne", 2, 1, Op::kExistsOne},
    {".filter", 1, 1, Op::kFilter},
    {".map", 1, 1, Op::kTransformList},
    {".map", 1, 2, Op::kTransformList},
    {".transformList", 2, 1, Op::kTransformList},
    {".transformList", 2, 2, Op::kTransformList},
    {".transformMap", 2, 1, Op::kTransformMap},
    {".transformMap", 2, 2, Op::kTransformMap},
    {".transformMapEntry", 2, 1, Op::kTransformMapEntry},
    {".transformMapEntry", 2, 2, Op::kTransformMapEntry},
    {".sortBy", 1, 1, Op::kSortBy},
    {".optMap", 1, 1, Op::kOptMap},
    {".optFlatMap", 1, 1, Op::kOptFlatMap},
    {".or", 0, 1, Op::kOrOptional},
    {".orValue", 0, 1, Op::kOrValue},
    {".bind", 1, 2, Op::kBind},
});

std::unexpected<SourceError> Misuse(const Expr& argument, std::string message) {
  return std::unexpected(SourceError{.offset = argument.offset, .message = std::move(message)});
}

Result<void, SourceError> ExpandHas(Expr& call) {
  const ExprPtr field = std::move(call.args[0]);
  call.args = std::move(field->args);
  if (field->op != Op::kSelect || field->optional_access) {
    return Misuse(*field, R"(has() takes a field, as in has(a.b); for a key, write "b" in a)");
  }
  call.op = Op::kHas;
  return {};
}

}  // namespace

Result<void, SourceError> ExpandMacro(Expr& call) {
  if (call.name == "has" && call.args.size() == 1) return ExpandHas(call);
  const auto* macro = std::ranges::find_if(kMacros, [&](const Macro& candidate) {
    return candidate.name == call.name && 1 + candidate.variables + candidate.expressions == call.args.size();
  });
  if (macro == kMacros.end()) return {};
  if (macro->op == Op::kBind && (call.args[0]->op != Op::kVariable || call.args[0]->name != "cel")) return {};

  for (size_t i = 0; i < macro->variables; ++i) {
    const Expr& variable = *call.args[1];
    if (variable.op != Op::kVariable) return Misuse(variable, "expected the name of a variable");
    if (i > 0 && variable.name == call.variables[0]) return Misuse(variable, "the two variables need different names");
    call.variables.push_back(variable.name);
    call.args.erase(call.args.begin() + 1);
  }
  if (macro->op == Op::kBind) call.args.erase(call.args.begin());
  call.op = macro->op;
  return {};
}

}  // namespace berth::cel
