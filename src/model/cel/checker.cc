#include "model/cel/checker.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/cel/device_value.h"
#include "model/cel/evaluator.h"
#include "model/cel/registry.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

// A chain of variables can double a type's size with each link.
constexpr size_t kMaxTypeParts = 256;

constexpr auto kTypeConstants = std::to_array<std::pair<std::string_view, Kind>>({
    {"null_type", Kind::kNull},
    {"bool", Kind::kBool},
    {"int", Kind::kInt},
    {"uint", Kind::kUint},
    {"double", Kind::kDouble},
    {"string", Kind::kString},
    {"bytes", Kind::kBytes},
    {"list", Kind::kList},
    {"map", Kind::kMap},
    {"type", Kind::kType},
    {"optional_type", Kind::kOptional},
    {"google.protobuf.Duration", Kind::kDuration},
    {"google.protobuf.Timestamp", Kind::kTimestamp},
    {"net.IP", Kind::kIp},
    {"net.CIDR", Kind::kCidr},
});

// Such as "a.b.c", if the node is just that. Otherwise empty.
std::string DottedName(const Expr& node) {
  if (node.op == Op::kVariable) return node.name;
  if (node.op != Op::kSelect || node.optional_access) return "";
  std::string name = DottedName(*node.args[0]);
  if (!name.empty()) name.append(".").append(node.args[1]->constant->text());
  return name;
}

// After the first error every type is dyn, and no more work is done.
class Checker {
 public:
  explicit Checker(Meter& meter) : meter_(meter) {}

  Result<void, SourceError> Run(Expr& root) {
    scope_.push_back({.name = "device", .type = {Kind::kDevice}});
    Visit(root);
    if (error_) return std::unexpected(*error_);
    return {};
  }

 private:
  struct Variable {
    std::string_view name;
    Type type;
  };

  Type Refuse(const Expr& node, std::string message) {
    if (!error_) error_ = {.offset = node.offset, .message = std::move(message)};
    return {};
  }

  Type Mismatch(const Expr& node, std::string_view wanted) {
    return Refuse(node, "expected " + std::string(wanted) + " but found " + node.type.ToString());
  }

  const Type& Visit(Expr& node) {
    if (error_) return node.type;
    node.type = TypeOf(node);
    if (node.type.CountParts() > kMaxTypeParts) node.type = Refuse(node, "the type of this value is nested too deep");
    return node.type;
  }

  Type TypeOf(Expr& node) {
    switch (node.op) {
      case Op::kLiteral:
        return {node.constant->kind()};
      case Op::kVariable:
        return OfVariable(node);
      case Op::kList:
      case Op::kMap:
        return OfAggregate(node);
      case Op::kSelect:
      case Op::kIndex:
      case Op::kHas:
        return OfAccess(node);
      case Op::kCall:
        return OfCall(node);
      case Op::kAnd:
      case Op::kOr:
        for (const ExprPtr& operand : node.args) VisitCondition(*operand);
        return {Kind::kBool};
      case Op::kConditional:
        VisitCondition(*node.args[0]);
        return Alongside(Visit(*node.args[1]), *node.args[2]);
      case Op::kOrOptional:
        return Alongside(OptionalOf(VisitOptional(*node.args[0])), *node.args[1]);
      case Op::kOrValue:
        return Alongside(VisitOptional(*node.args[0]), *node.args[1]);
      case Op::kBind:
      case Op::kOptMap:
      case Op::kOptFlatMap:
        return OfBinding(node);
      default:
        return OfLoop(node);
    }
  }

  void VisitCondition(Expr& node) {
    if (!Join(Visit(node), {Kind::kBool})) Mismatch(node, "bool");
  }

  // Gives the type of the content.
  Type VisitOptional(Expr& node) {
    const Type& type = Visit(node);
    if (type.kind == Kind::kOptional) return type.params[0];
    return type.dynamic() ? Type{} : Mismatch(node, "an optional");
  }

  // The type of a choice between `other` and something of type `first`.
  Type Alongside(const Type& first, Expr& other) {
    std::optional<Type> joined = Join(first, Visit(other));
    return joined ? *std::move(joined) : Mismatch(other, first.ToString());
  }

  static bool ResolveTypeConstant(Expr& node) {
    const std::string name = DottedName(node);
    for (const auto& [written, kind] : kTypeConstants) {
      if (written == name) node.constant = Value::Text(Kind::kType, std::string(KindName(kind)));
    }
    return node.constant.has_value();
  }

  Type OfVariable(Expr& node) {
    for (node.slot = scope_.size(); node.slot-- > 0;) {
      if (scope_[node.slot].name == node.name) return scope_[node.slot].type;
    }
    if (ResolveTypeConstant(node)) return {Kind::kType};
    return Refuse(node, "undeclared name " + Excerpt(node.name));
  }

  // The one type of every `stride`th argument of a literal, from `first` on.
  Type CommonType(Expr& node, size_t first, size_t stride) {
    Type common{Kind::kOpen};
    for (size_t i = first; i < node.args.size(); i += stride) {
      Expr& entry = *node.args[i];
      const Type type = entry.optional_entry ? VisitOptional(entry) : Visit(entry);
      if (!mixed_literals_allowed_ && !SameType(common, type)) return Mismatch(entry, common.ToString());
      common = Join(common, type).value_or(Type{});
    }
    return common;
  }

  Type OfAggregate(Expr& node) {
    Type first = CommonType(node, 0, node.op == Op::kList ? 1 : 2);
    Type type = node.op == Op::kList ? ListOf(std::move(first)) : MapOf(std::move(first), CommonType(node, 1, 2));
    if (Value value = Fold(node); !value.failed() && !value.is(Kind::kNull)) node.constant = std::move(value);
    return type;
  }

  // The node's value if its arguments are constants, else null.
  Value Fold(const Expr& node) {
    const auto is_constant = [](const ExprPtr& argument) { return argument->constant.has_value(); };
    if (error_ || !std::ranges::all_of(node.args, is_constant)) return {};
    return Evaluate(node, Device{}, meter_);
  }

  Type OfAccess(Expr& node) {
    if (ResolveTypeConstant(node)) return {Kind::kType};
    const Type& operand = Visit(*node.args[0]);
    Visit(*node.args[1]);
    const bool chained = operand.kind == Kind::kOptional;
    const Type& container = chained ? operand.params[0] : operand;
    Type found = node.op == Op::kIndex ? OfElement(node, container) : OfField(node, container);
    if (node.op == Op::kHas) return {Kind::kBool};
    return chained || node.optional_access ? OptionalOf(std::move(found)) : std::move(found);
  }

  Type OfField(const Expr& node, const Type& container) {
    if (container.dynamic()) return {};
    if (container.kind == Kind::kMap) return container.params[1];
    const std::string_view field = node.args[1]->constant->text();
    std::optional<Type> type = container.kind == Kind::kDevice ? DeviceFieldType(field) : std::nullopt;
    return type ? *std::move(type) : Refuse(node, container.ToString() + " has no field " + Excerpt(field));
  }

  Type OfElement(const Expr& node, const Type& container) {
    if (container.dynamic()) return {};
    if (container.kind != Kind::kList && container.kind != Kind::kMap) {
      return Refuse(node, container.ToString() + " cannot be indexed");
    }
    const Type key = container.kind == Kind::kMap ? container.params[0] : Type{Kind::kInt};
    return Join(key, node.args[1]->type) ? container.params.back() : Mismatch(*node.args[1], key.ToString());
  }

  Type OfCall(Expr& node) {
    const Registry& registry = Registry::Instance();
    // The parser takes sets.contains(a, b) for a method of `sets`.
    if (node.name.starts_with('.') && node.args[0]->op == Op::kVariable &&
        registry.Named(node.args[0]->name + node.name) != nullptr) {
      node.name.insert(0, node.args[0]->name);
      node.args.erase(node.args.begin());
    }
    const bool allowed_outside = mixed_literals_allowed_;
    mixed_literals_allowed_ = allowed_outside || node.name == ".format";
    for (const ExprPtr& argument : node.args) Visit(*argument);
    mixed_literals_allowed_ = allowed_outside;

    const std::vector<Overload>* overloads = registry.Named(node.name);
    if (overloads == nullptr) return Refuse(node, "undeclared function " + Excerpt(node.name));
    Type result = ChooseOverloads(node, *overloads);
    if (!error_) Precompute(node);
    return result;
  }

  Type ChooseOverloads(Expr& node, const std::vector<Overload>& overloads) {
    Type result;
    for (const Overload& overload : overloads) {
      std::optional<Type> type = overload.ResultFor(node.args);
      if (!type) continue;
      result = node.overloads.empty() || SameType(result, *type) ? *std::move(type) : Type{};
      node.overloads.push_back(&overload);
    }
    if (!node.overloads.empty()) return result;
    std::vector<std::string> types;
    types.reserve(node.args.size());
    for (const ExprPtr& argument : node.args) types.push_back(argument->type.ToString());
    return Refuse(node, NoOverloadMessage(node.name, types));
  }

  void Precompute(Expr& call) {
    const Traits& traits = call.overloads[0]->traits;
    Value value;
    if (traits.prepare != nullptr) value = call.prepared = traits.prepare(call, meter_);
    if (traits.conversion) value = Fold(call);
    if (value.failed()) {
      Refuse(*call.args.back(), std::string(value.text()));
    } else if (traits.conversion && !value.is(Kind::kNull)) {
      call.constant = std::move(value);
    }
  }

  Type OfBinding(Expr& node) {
    Type bound = node.op == Op::kBind ? Visit(*node.args[0]) : VisitOptional(*node.args[0]);
    node.slot = scope_.size();
    scope_.push_back({.name = node.variables[0], .type = std::move(bound)});
    Type body = node.op == Op::kOptFlatMap ? VisitOptional(*node.args[1]) : Visit(*node.args[1]);
    scope_.pop_back();
    return node.op == Op::kBind ? std::move(body) : OptionalOf(std::move(body));
  }

  Type OfLoop(Expr& node) {
    const Type& range = Visit(*node.args[0]);
    // One variable takes a list's elements or a map's keys. Two take the index or key, and the value.
    std::vector<Type> bound(2);
    if (range.kind == Kind::kMap && node.op != Op::kSortBy) {
      bound = range.params;
    } else if (range.kind == Kind::kList) {
      bound = {node.variables.size() == 1 ? range.params[0] : Type{Kind::kInt}, range.params[0]};
    } else if (range.kind != Kind::kDyn && range.kind != Kind::kOpen) {
      return Mismatch(*node.args[0], node.op == Op::kSortBy ? "a list" : "a list or a map");
    }
    node.slot = scope_.size();
    for (size_t i = 0; i < node.variables.size(); ++i) scope_.push_back({.name = node.variables[i], .type = bound[i]});
    if (node.args.size() == 3) VisitCondition(*node.args[1]);
    Type result = OfLoopBody(node.op, *node.args.back(), bound[0]);
    scope_.resize(node.slot);
    return result;
  }

  Type OfLoopBody(Op op, Expr& body, const Type& first_variable) {
    switch (op) {
      case Op::kTransformList:
        return ListOf(Visit(body));
      case Op::kTransformMap:
        return MapOf(first_variable, Visit(body));
      case Op::kTransformMapEntry:
        if (Visit(body).dynamic()) return MapOf({}, {});
        return body.type.kind == Kind::kMap ? body.type : Mismatch(body, "a map");
      case Op::kSortBy:
        if (!Visit(body).dynamic() && !IsOrdered(body.type.kind)) return Mismatch(body, "a key that can be ordered");
        return ListOf(first_variable);
      default:
        VisitCondition(body);
        return op == Op::kFilter ? ListOf(first_variable) : Type{Kind::kBool};
    }
  }

  std::vector<Variable> scope_;
  // The elements of a literal must be of one type, except among the arguments of format().
  bool mixed_literals_allowed_ = false;
  // For the work done ahead of time, which has the same limit as an evaluation.
  Meter& meter_;
  std::optional<SourceError> error_;
};

}  // namespace

Result<void, SourceError> CheckTypes(Expr& root, Meter& meter) { return Checker(meter).Run(root); }

}  // namespace berth::cel
