#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/cel/type.h"
#include "model/cel/value.h"

namespace berth::cel {

struct Overload;

// The comment on each gives its `args`.
enum class Op : uint8_t {
  kLiteral,
  kVariable,
  kList,         // the elements
  kMap,          // keys and values, in turn
  kSelect,       // operand, field name
  kIndex,        // operand, key
  kHas,          // operand, field name
  kCall,         // the receiver if any, then the arguments
  kAnd,          // two or more
  kOr,           // two or more
  kConditional,  // condition, then, else
  kOrOptional,   // optional, fallback
  kOrValue,      // optional, fallback
  // These bind a variable to their first argument, or to its content, for the second.
  kBind,
  kOptMap,
  kOptFlatMap,
  // Loops: range, an optional filter, body.
  kAll,
  kExists,
  kExistsOne,
  kFilter,
  kTransformList,
  kTransformMap,
  kTransformMapEntry,
  kSortBy,
};

// A node of the syntax tree.
struct Expr {
  Op op = Op::kLiteral;
  // In bytes from the start of the source.
  size_t offset = 0;
  int height = 1;
  // A variable, an operator or a function. A method's name starts with a dot.
  std::string name;
  std::vector<std::unique_ptr<Expr>> args;
  // What a macro binds.
  std::vector<std::string> variables;
  // Written `.?field` or `[?key]`.
  bool optional_access = false;
  // Written with a leading `?` in a list or a map, which leaves it out if it is empty.
  bool optional_entry = false;
  // Set for literals, and by the checker for what it can work out from them.
  std::optional<Value> constant;

  // The checker fills in the rest.
  Type type;
  // Where a variable is, or where a macro's first one goes, on the stack of variables. `device` is at the bottom.
  size_t slot = 0;
  // Those that the types of a call's arguments allow.
  std::vector<const Overload*> overloads;
  // What Overload::prepare made of the call.
  Value prepared;
};

using ExprPtr = std::unique_ptr<Expr>;

// Why an expression does not compile, and where.
struct SourceError {
  size_t offset = 0;
  std::string message;
};

}  // namespace berth::cel
