#include "model/cel/reads.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace berth::cel {
namespace {

// The part of `device` that a node's value is, perhaps inside an optional. Narrowing one down by a key reads nothing
// until an id is reached; any other use of it reads all that it holds.
struct DevicePart {
  enum class Level : uint8_t { kNone, kDevice, kDomains, kIds };

  Level level = Level::kNone;
  Read read;
};

bool Covers(const Read& wide, const Read& narrow) {
  return wide.from == narrow.from && (!wide.domain || wide.domain == narrow.domain) &&
         (!wide.id || wide.id == narrow.id);
}

std::optional<std::string> ConstantString(const Expr& node) {
  if (!node.constant || !node.constant->is(Kind::kString)) return std::nullopt;
  return std::string(node.constant->text());
}

using Strings = std::optional<std::vector<std::string>>;

// The node's value if that is a constant string, or with `list` a constant list of them.
Strings ConstantStrings(const Expr& node, bool list) {
  if (!node.constant || node.constant->is(Kind::kList) != list) return std::nullopt;
  std::vector<std::string> strings;
  for (const Value& each : list ? node.constant->elements() : std::vector{*node.constant}) {
    if (!each.is(Kind::kString)) return std::nullopt;
    strings.emplace_back(each.text());
  }
  return strings;
}

class ReadFinder {
 public:
  std::vector<Read> Run(const Expr& root) {
    variables_.push_back({.level = Level::kDevice});
    Use(Trace(root));
    for (Read& read : reads_) {
      if (read.compared_with) std::ranges::sort(*read.compared_with);
    }
    return std::move(reads_);
  }

 private:
  using Level = DevicePart::Level;

  void Record(const Read& read) {
    for (Read& known : reads_) {
      if (!Covers(known, read)) continue;
      if (!read.compared_with) known.compared_with.reset();
      if (known.compared_with) std::ranges::copy(*read.compared_with, std::back_inserter(*known.compared_with));
      return;
    }
    std::erase_if(reads_, [&](const Read& known) { return Covers(read, known); });
    reads_.push_back(read);
  }

  void Use(const DevicePart& part) {
    if (part.level == Level::kDevice) {
      Record({.from = Read::From::kAttributes});
      Record({.from = Read::From::kCapacity});
    } else if (part.level != Level::kNone) {
      Record(part.read);
    }
  }

  DevicePart Trace(const Expr& node) {
    if (node.constant) return {};
    if (node.op == Op::kVariable) return variables_[node.slot];
    if (node.op == Op::kSelect || node.op == Op::kIndex) return Narrow(Trace(*node.args[0]), *node.args[1]);
    if (node.op == Op::kBind || node.op == Op::kOptMap || node.op == Op::kOptFlatMap) return TraceBinding(node);
    if (TraceComparison(node)) return {};
    if (node.op == Op::kHas) {
      // Every field and every domain is present, so only an id is a read.
      Narrow(Trace(*node.args[0]), *node.args[1], Strings(std::in_place));
    } else if (node.op == Op::kCall && node.name == "in") {
      // Here a domain is present only if it has some id.
      Use(Narrow(Trace(*node.args[1]), *node.args[0], Strings(std::in_place)));
    } else {
      UseArguments(node);
    }
    return {};
  }

  // True if the node tests a field for being equal to constant strings.
  bool TraceComparison(const Expr& node) {
    const bool in = node.name == "in";
    if (node.op != Op::kCall || (!in && node.name != "==" && node.name != "!=")) return false;
    const size_t side = !in && node.args[0]->constant ? 1 : 0;
    const Expr& field = *node.args[side];
    if (field.constant || (field.op != Op::kSelect && field.op != Op::kIndex)) return false;
    Strings strings = ConstantStrings(*node.args[1 - side], in);
    if (!strings) return false;
    Use(Narrow(Trace(*field.args[0]), *field.args[1], std::move(strings)));
    return true;
  }

  DevicePart Narrow(DevicePart part, const Expr& key_node, Strings compared_with = std::nullopt) {
    Use(Trace(key_node));
    std::optional<std::string> key = ConstantString(key_node);
    switch (part.level) {
      case Level::kNone:
        break;
      case Level::kDevice:
        if (key == "attributes") return {.level = Level::kDomains, .read = {.from = Read::From::kAttributes}};
        if (key == "capacity") return {.level = Level::kDomains, .read = {.from = Read::From::kCapacity}};
        if (!key) Use(part);
        break;
      case Level::kDomains:
        return {.level = Level::kIds, .read = {.from = part.read.from, .domain = std::move(key)}};
      case Level::kIds:
        part.read.id = std::move(key);
        if (part.read.domain && part.read.id) part.read.compared_with = std::move(compared_with);
        Record(part.read);
        break;
    }
    return {};
  }

  DevicePart TraceBinding(const Expr& node) {
    DevicePart bound = Trace(*node.args[0]);
    variables_.push_back(std::move(bound));
    DevicePart result = Trace(*node.args[1]);
    variables_.pop_back();
    if (node.op == Op::kBind) return result;
    Use(result);
    return {};
  }

  // A loop's variables are not followed, since its whole range counts as read.
  void UseArguments(const Expr& node) {
    const size_t outside = variables_.size();
    for (const ExprPtr& argument : node.args) {
      Use(Trace(*argument));
      variables_.resize(outside + node.variables.size());
    }
    variables_.resize(outside);
  }

  std::vector<DevicePart> variables_;
  std::vector<Read> reads_;
};

}  // namespace

std::vector<Read> FindReads(const Expr& root) { return ReadFinder().Run(root); }

}  // namespace berth::cel
