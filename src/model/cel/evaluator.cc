#include "model/cel/evaluator.h"

#include <array>
#include <cmath>
#include <utility>

#include "model/cel/device_value.h"
#include "model/cel/libraries.h"
#include "model/cel/registry.h"

namespace berth::cel {
namespace {

constexpr uint64_t kListTicks = 10 * kStep;
constexpr uint64_t kMapTicks = 30 * kStep;

// The failure that `value` is, or else the one for not being `wanted`.
Value NotA(std::string_view wanted, const Value& value) {
  if (value.failed()) return value;
  return Value::Failure("expected " + std::string(wanted) + " but found " + std::string(KindName(value.kind())));
}

// A chain of && or ||. One operand that decides it outweighs failures, before it or after.
class Junction {
 public:
  explicit Junction(bool deciding) : deciding_(deciding), result_(Value::Bool(!deciding)) {}

  // True once the result is certain.
  bool Add(const Value& operand) {
    if (!operand.is(Kind::kBool)) {
      if (!result_.failed()) result_ = NotA("bool", operand);
      return false;
    }
    if (operand.truth() == deciding_) result_ = operand;
    return operand.truth() == deciding_;
  }
  [[nodiscard]] const Value& result() const { return result_; }

 private:
  bool deciding_;
  Value result_;
};

std::optional<Value> ListElement(const std::vector<Value>& elements, const Value& key) {
  double index = 0;
  if (key.is(Kind::kInt)) {
    index = static_cast<double>(key.integer());
  } else if (key.is(Kind::kUint)) {
    index = static_cast<double>(key.natural());
  } else if (key.is(Kind::kDouble) && key.real() == std::floor(key.real())) {
    index = key.real();
  } else {
    return NotA("a whole number as the index", key);
  }
  if (index < 0 || index >= static_cast<double>(elements.size())) return std::nullopt;
  return elements[static_cast<size_t>(index)];
}

Value MissingKey(const Value& container, const Value& key) {
  if (container.is(Kind::kList)) return Value::Failure("the index " + Describe(key) + " is out of range");
  return Value::Failure("no such key: " +
                        (key.is(Kind::kString) && key.text().size() < 80 ? std::string(key.text()) : Describe(key)));
}

// What a loop other than all() and exists() has gathered so far.
class Collector {
 public:
  Collector(Op op, Meter& meter) : op_(op), meter_(meter) {}

  // Takes one round's first variable and body. Gives null, or the failure that ends the loop.
  Value Add(const Value& variable, Value body) {
    if (body.failed()) return body;
    switch (op_) {
      case Op::kExistsOne:
      case Op::kFilter:
        if (!body.is(Kind::kBool)) return NotA("bool", body);
        if (body.truth()) elements_.push_back(variable);
        break;
      case Op::kTransformMap:
        meter_.Charge(kStep + variable.weight());
        entries_.push_back({.key = variable, .value = std::move(body)});
        break;
      case Op::kTransformMapEntry:
        if (!body.is(Kind::kMap)) return NotA("a map", body);
        if (!meter_.Charge(body.weight())) return TooCostly();
        entries_.insert(entries_.end(), body.entries().begin(), body.entries().end());
        break;
      default:
        elements_.push_back(std::move(body));
    }
    return {};
  }

  Value Finish(const Value& range) {
    if (op_ == Op::kExistsOne) return Value::Bool(elements_.size() == 1);
    if (!meter_.Charge(kListTicks)) return TooCostly();
    if (op_ == Op::kFilter || op_ == Op::kTransformList) return Value::List(std::move(elements_));
    if (op_ == Op::kSortBy) {
      return range.is(Kind::kList) ? SortedByKeys(range.elements(), elements_, meter_) : NotA("a list", range);
    }
    const size_t count = entries_.size();
    Value map = Value::Map(std::move(entries_));
    if (!map.failed() && map.entries().size() < count) return Value::Failure("two entries have the same key");
    return map;
  }

 private:
  Op op_;
  Meter& meter_;
  std::vector<Value> elements_;
  std::vector<Entry> entries_;
};

class Evaluator {
 public:
  Evaluator(const Device& device, Meter& meter) : device_(device), meter_(meter), variables_{Value::Device()} {}

  Value Eval(const Expr& node) {
    // Constants and branches are nearly free in Kubernetes' estimate too, and what it admits has to fit here.
    const bool cheap = node.constant || node.op == Op::kAnd || node.op == Op::kOr || node.op == Op::kConditional;
    if (!meter_.Charge(cheap ? 1 : kStep)) return TooCostly();
    if (node.constant) return *node.constant;
    switch (node.op) {
      case Op::kVariable:
        return variables_[node.slot];
      case Op::kList:
      case Op::kMap:
        return EvalAggregate(node);
      case Op::kSelect:
      case Op::kIndex:
      case Op::kHas:
        return EvalAccess(node);
      case Op::kCall:
        return EvalCall(node);
      case Op::kAnd:
      case Op::kOr:
        return EvalJunction(node);
      case Op::kConditional:
        return EvalConditional(node);
      case Op::kBind:
        return EvalWith(node, Eval(*node.args[0]));
      case Op::kOrOptional:
      case Op::kOrValue:
      case Op::kOptMap:
      case Op::kOptFlatMap:
        return EvalOnOptional(node);
      default:
        return EvalLoop(node);
    }
  }

 private:
  Value EvalAggregate(const Expr& node) {
    const bool is_map = node.op == Op::kMap;
    meter_.Charge(is_map ? kMapTicks : kListTicks);
    std::vector<Value> parts;
    for (const ExprPtr& argument : node.args) {
      meter_.Charge(kStep);
      Value part = Eval(*argument);
      if (part.failed()) return part;
      if (!argument->optional_entry) {
        parts.push_back(std::move(part));
      } else if (!part.is(Kind::kOptional)) {
        return NotA("an optional", part);
      } else if (part.content() != nullptr) {
        parts.push_back(*part.content());
      } else if (is_map) {
        parts.pop_back();
      }
    }
    if (!is_map) return Value::List(std::move(parts));
    std::vector<Entry> entries;
    for (size_t i = 0; i < parts.size(); i += 2) {
      if (!meter_.Charge(parts[i].weight())) return TooCostly();
      entries.push_back({.key = std::move(parts[i]), .value = std::move(parts[i + 1])});
    }
    return Value::Map(std::move(entries));
  }

  std::optional<Value> LookUp(const Value& container, const Value& key) {
    if (container.is(Kind::kList)) return ListElement(container.elements(), key);
    if (container.is(Kind::kDevice) && key.is(Kind::kString)) return device_.Get(key.text());
    if (!container.is(Kind::kMap)) return std::nullopt;
    if (const Value* found = container.Find(key)) return *found;
    if (container.has_empty_default()) return Value::Map({});
    return std::nullopt;
  }

  Value EvalAccess(const Expr& node) {
    Value operand = Eval(*node.args[0]);
    if (operand.failed()) return operand;
    Value key = Eval(*node.args[1]);
    if (key.failed()) return key;
    // A constant key is short, since it fits in the expression.
    if (!node.args[1]->constant && !meter_.Charge(key.weight())) return TooCostly();

    const bool chained = operand.is(Kind::kOptional);
    const Value* container = chained ? operand.content() : &operand;
    std::optional<Value> found = container == nullptr ? std::nullopt : LookUp(*container, key);
    if (node.op == Op::kHas) return Value::Bool(found.has_value() && !container->is(Kind::kList));
    if (!chained && !node.optional_access) return found ? *std::move(found) : MissingKey(operand, key);
    if (!found) return Value::None();
    return found->failed() ? *std::move(found) : Value::Some(*std::move(found));
  }

  Value EvalCall(const Expr& node) {
    std::array<Value, kMaxArguments> storage;
    uint64_t weight = 0;
    for (size_t i = 0; i < node.args.size(); ++i) {
      storage[i] = Eval(*node.args[i]);
      if (storage[i].failed()) return storage[i];
      weight += storage[i].weight();
    }
    const std::span<const Value> args(storage.data(), node.args.size());
    for (const Overload* overload : node.overloads) {
      if (!overload->Accepts(args)) continue;
      if (!overload->traits.shallow && !meter_.Charge(weight)) return TooCostly();
      return overload->run({.args = args, .prepared = node.prepared, .meter = meter_});
    }
    return NoOverload(node.name, args);
  }

  Value EvalJunction(const Expr& node) {
    Junction junction(node.op == Op::kOr);
    for (const ExprPtr& operand : node.args) {
      if (junction.Add(Eval(*operand))) break;
    }
    return junction.result();
  }

  Value EvalConditional(const Expr& node) {
    const Value condition = Eval(*node.args[0]);
    if (!condition.is(Kind::kBool)) return NotA("bool", condition);
    return Eval(*node.args[condition.truth() ? 1 : 2]);
  }

  // A variable may hold a failure, which counts only if the body uses it.
  Value EvalWith(const Expr& node, Value bound) {
    variables_.push_back(std::move(bound));
    Value result = Eval(*node.args[1]);
    variables_.pop_back();
    return result;
  }

  Value EvalOnOptional(const Expr& node) {
    Value optional = Eval(*node.args[0]);
    if (!optional.is(Kind::kOptional)) return NotA("an optional", optional);
    const Value* content = optional.content();
    if (node.op == Op::kOrValue) return content != nullptr ? *content : Eval(*node.args[1]);
    if (node.op == Op::kOrOptional) return content != nullptr ? optional : Eval(*node.args[1]);
    if (content == nullptr) return optional;
    Value mapped = EvalWith(node, *content);
    return node.op == Op::kOptFlatMap || mapped.failed() ? std::move(mapped) : Value::Some(std::move(mapped));
  }

  Value EvalLoop(const Expr& node) {
    const Value range = Eval(*node.args[0]);
    if (!range.is(Kind::kList) && !range.is(Kind::kMap)) return NotA("a list or a map", range);
    variables_.resize(node.slot + node.variables.size());
    Value result = node.op == Op::kAll || node.op == Op::kExists ? Quantify(node, range) : Collect(node, range);
    variables_.resize(node.slot);
    return result;
  }

  // Sets the loop's variables. False if the range or the meter has run out.
  bool StartRound(const Expr& node, const Value& range, size_t round) {
    const bool is_map = range.is(Kind::kMap);
    if (round >= (is_map ? range.entries().size() : range.elements().size()) || !meter_.Charge(kStep)) return false;
    if (node.variables.size() == 1) {
      variables_[node.slot] = is_map ? range.entries()[round].key : range.elements()[round];
    } else {
      variables_[node.slot] = is_map ? range.entries()[round].key : Value::Int(static_cast<int64_t>(round));
      variables_[node.slot + 1] = is_map ? range.entries()[round].value : range.elements()[round];
    }
    return true;
  }

  Value Quantify(const Expr& node, const Value& range) {
    Junction junction(node.op == Op::kExists);
    for (size_t round = 0; StartRound(node, range, round); ++round) {
      if (junction.Add(Eval(*node.args[1]))) break;
    }
    return junction.result();
  }

  Value Collect(const Expr& node, const Value& range) {
    Collector collector(node.op, meter_);
    for (size_t round = 0; StartRound(node, range, round); ++round) {
      if (node.args.size() == 3) {
        const Value wanted = Eval(*node.args[1]);
        if (!wanted.is(Kind::kBool)) return NotA("bool", wanted);
        if (!wanted.truth()) continue;
      }
      Value body = Eval(*node.args.back());  // It may move variables_.
      if (Value failure = collector.Add(variables_[node.slot], std::move(body)); failure.failed()) return failure;
    }
    return collector.Finish(range);
  }

  DeviceFields device_;
  Meter& meter_;
  std::vector<Value> variables_;
};

}  // namespace

Value Evaluate(const Expr& root, const Device& device, Meter& meter) {
  Value result = Evaluator(device, meter).Eval(root);
  return meter.exhausted() ? TooCostly() : std::move(result);
}

}  // namespace berth::cel
