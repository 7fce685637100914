#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "model/cel/expr.h"
#include "model/cel/limits.h"
#include "model/cel/value.h"

namespace berth::cel {

// One call at run time. No argument is a failure, and each has the kind that the signature names. What a list or a
// map holds may be of any kind.
struct Call {
  const Value& operator[](size_t index) const { return args[index]; }
  [[nodiscard]] size_t size() const { return args.size(); }

  std::span<const Value> args;
  const Value& prepared;
  // One pass over the arguments is paid for already. A function charges for any time or memory beyond that.
  Meter& meter;
};

using Function = Value (*)(const Call&);

struct Traits {
  // Nothing is charged for the size of the arguments.
  bool shallow = false;
  // A call on constants is made at compile time, so that its failure is a compile error.
  bool conversion = false;
  // Runs at compile time, on a checked call. It gives Call::prepared, or a failure that is a compile error.
  Value (*prepare)(const Expr& call, Meter& meter) = nullptr;
};

struct Overload {
  // The type of a call with these arguments, if they fit.
  [[nodiscard]] std::optional<Type> ResultFor(std::span<const ExprPtr> args) const;
  [[nodiscard]] bool Accepts(std::span<const Value> args) const;

  std::vector<Type> params;
  Type result;
  Function run = nullptr;
  Traits traits;
};

inline constexpr size_t kMaxArguments = 4;

// Every operator, function and method, by name.
class Registry {
 public:
  static const Registry& Instance();

  // A signature reads "name(int, list<A>) A". A method's name starts with a dot, and its first parameter is the
  // receiver. A and B stand for any one type each.
  void Add(std::string_view signature, Function run, Traits traits = {});
  // Adds one overload for each of `kinds`, which takes the place of every $ in the signature.
  void AddEach(std::string_view signature, std::span<const Kind> kinds, Function run, Traits traits = {});
  // Null for an unknown name.
  [[nodiscard]] const std::vector<Overload>* Named(std::string_view name) const;

 private:
  StringMap<std::vector<Overload>> overloads_;
};

// What a function returns when Meter::Charge refuses.
Value TooCostly();
// Such as "no overload of size takes (int)".
std::string NoOverloadMessage(std::string_view name, std::span<const std::string> argument_types);
Value NoOverload(std::string_view name, std::span<const Value> args);

}  // namespace berth::cel
