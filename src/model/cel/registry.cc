#include "model/cel/registry.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/check.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

// What A and B stand for in one call.
class TypeArguments {
 public:
  bool Match(const Type& param, const Type& argument) {
    if (param.kind >= Kind::kParamA) {
      std::optional<Type> joined = Join(Bound(param), argument);
      if (!joined) return false;
      Bound(param) = *std::move(joined);
      return true;
    }
    if (param.params.empty()) return Join(param, argument).has_value();
    if (argument.dynamic()) {
      // A receiver that could be anything could hold anything.
      const Type inner{argument.kind == Kind::kOpen ? Kind::kOpen : Kind::kDyn};
      return std::ranges::all_of(param.params, [&](const Type& part) { return Match(part, inner); });
    }
    return param.kind == argument.kind &&
           std::ranges::equal(param.params, argument.params, [&](const Type& a, const Type& b) { return Match(a, b); });
  }

  Type Substitute(const Type& type) {
    if (type.kind >= Kind::kParamA) return Bound(type);
    Type result{type.kind};
    for (const Type& param : type.params) result.params.push_back(Substitute(param));
    return result;
  }

 private:
  Type& Bound(const Type& param) { return param.kind == Kind::kParamA ? a_ : b_; }

  Type a_{Kind::kOpen};
  Type b_{Kind::kOpen};
};

bool KindFits(const Type& param, const Value& value) {
  if (param.kind >= Kind::kDyn) return true;
  if (!value.is(param.kind)) return false;
  // Overloads for lists of different scalars are told apart by the first element.
  if (param.kind != Kind::kList || !IsOrdered(param.params[0].kind) || value.elements().empty()) return true;
  return value.elements()[0].is(param.params[0].kind);
}

std::vector<Type> TakeTypesUntil(std::string_view& text, char closing);

Type TakeType(std::string_view& text) {
  const std::string_view name = text.substr(0, text.find_first_of("<>,)"));
  text.remove_prefix(name.size());
  const std::optional<Kind> kind = KindNamed(name);
  Check(kind.has_value(), "a signature names only known types");
  Type type{kind.value_or(Kind::kDyn)};
  if (text.starts_with('<')) {
    text.remove_prefix(1);
    type.params = TakeTypesUntil(text, '>');
  }
  return type;
}

std::vector<Type> TakeTypesUntil(std::string_view& text, char closing) {
  std::vector<Type> types;
  while (!text.starts_with(closing)) {
    types.push_back(TakeType(text));
    if (text.starts_with(", ")) text.remove_prefix(2);
  }
  text.remove_prefix(1);
  return types;
}

}  // namespace

std::optional<Type> Overload::ResultFor(std::span<const ExprPtr> args) const {
  TypeArguments bound;
  const auto fits = [&](const Type& param, const ExprPtr& argument) { return bound.Match(param, argument->type); };
  if (!std::ranges::equal(params, args, fits)) return std::nullopt;
  return bound.Substitute(result);
}

bool Overload::Accepts(std::span<const Value> args) const { return std::ranges::equal(params, args, KindFits); }

const Registry& Registry::Instance() {
  static const Registry kInstance = [] {
    Registry registry;
    for (const auto add : {AddOperators, AddConversions, AddTime, AddOptionals, AddStrings, AddInterpolation, AddRegex,
                           AddLists, AddQuantity, AddSemver, AddUrl, AddNetwork, AddFormats}) {
      add(registry);
    }
    return registry;
  }();
  return kInstance;
}

void Registry::Add(std::string_view signature, Function run, Traits traits) {
  const std::string name(TakeUntil(signature, '('));
  Overload overload{.params = TakeTypesUntil(signature, ')'), .run = run, .traits = traits};
  Check(overload.params.size() <= kMaxArguments, "no function has more than kMaxArguments");
  signature.remove_prefix(1);
  overload.result = TakeType(signature);
  overloads_[name].push_back(std::move(overload));
}

void Registry::AddEach(std::string_view signature, std::span<const Kind> kinds, Function run, Traits traits) {
  for (const Kind kind : kinds) {
    std::string filled;
    for (const char& c : signature) filled += c == '$' ? KindName(kind) : std::string_view(&c, 1);
    Add(filled, run, traits);
  }
}

const std::vector<Overload>* Registry::Named(std::string_view name) const { return Find(overloads_, name); }

Value TooCostly() { return Value::Failure("the cost limit of " + std::to_string(kMaxCost) + " is exceeded"); }

std::string NoOverloadMessage(std::string_view name, std::span<const std::string> argument_types) {
  std::string message = "no overload of ";
  message.append(name).append(" takes (");
  for (size_t i = 0; i < argument_types.size(); ++i) message.append(i == 0 ? "" : ", ").append(argument_types[i]);
  return message + ")";
}

Value NoOverload(std::string_view name, std::span<const Value> args) {
  std::vector<std::string> kinds;
  for (const Value& argument : args) kinds.emplace_back(KindName(argument.kind()));
  return Value::Failure(NoOverloadMessage(name, kinds));
}

}  // namespace berth::cel
