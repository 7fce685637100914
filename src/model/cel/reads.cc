#include "model/cel/reads.h"

#include <algorithm>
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

class ReadFinder {
 public:
  std::vector<Read> Run(const Expr& root) {
    variables_.push_back({.level = Level::kDevice});
    Use(Trace(root));
    return std::move(reads_);
  }

 private:
  using Level = DevicePart::Level;

  void Record(const Read& read) {
    if (std::ranges::any_of(reads_, [&](const Read& known) { return Covers(known, read); })) return;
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
    if (node.op == Op::kHas) {
      // Every field and every domain is present, so only an id is a read.
      Narrow(Trace(*node.args[0]), *node.args[1]);
    } else if (node.op == Op::kCall && node.name == "in") {
      // Here a domain is present only if it has some id.
      Use(Narrow(Trace(*node.args[1]), *node.args[0]));
    } else {
      UseArguments(node);
    }
    return {};
  }

  DevicePart Narrow(DevicePart part, const Expr& key_node) {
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
