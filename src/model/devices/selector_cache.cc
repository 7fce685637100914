#include "model/devices/selector_cache.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
#include "model/devices/packed.h"
#include "model/devices/pool.h"
#include "model/devices/product.h"

namespace berth::devices {
namespace {

// A selector that sees more distinct values than this reads something like a UUID, which is not worth remembering.
constexpr size_t kMaxRemembered = 256;
// Keeps a message within what an event or a condition can carry.
constexpr size_t kMaxQuoted = 400;

// Looking a device's values up, and making the variable `device`.
constexpr uint64_t kLookUpSteps = 3;
constexpr uint64_t kVariableSteps = 12;

std::string QuoteExpression(std::string_view expression) {
  const size_t size = OffsetOfCodePoint(expression, kMaxQuoted);
  return fmt::format("`{}{}`", expression.substr(0, size), size < expression.size() ? "..." : "");
}

bool TakesIn(const cel::Read& read, cel::Read::From from, const QualifiedName& name) {
  return read.from == from && (!read.id || *read.id == name.id) && (!read.domain || *read.domain == name.domain);
}

// Equal for two devices only if they agree on `reads`. Unless `exact`, strings that are alike to the reads are equal.
std::string ValuesRead(const std::vector<cel::Read>& reads, const Device& device, bool exact) {
  const Model& model = *device.model;
  std::string values;
  AppendField(values, model.driver);
  values.push_back(model.shareable ? 1 : 0);
  const auto add = [&](cel::Read::From from, const std::string& key, std::string_view value) {
    const QualifiedName name = Qualify(key, model.driver);
    const auto read = std::ranges::find_if(reads, [&](const cel::Read& each) { return TakesIn(each, from, name); });
    if (read == reads.end()) return;
    if (!exact && read->compared_with && from == cel::Read::From::kAttributes) {
      const std::optional<std::string_view> text = StringIn(value);
      if (text && !std::ranges::binary_search(*read->compared_with, *text, std::less<>())) value = {};
    }
    values.push_back(static_cast<char>(from));
    AppendField(values, key);
    AppendField(values, value);
  };
  std::string_view attributes = device.attribute_values;
  for (const std::string& key : model.attribute_keys) add(cel::Read::From::kAttributes, key, PopField(attributes));
  for (const auto& [key, capacity] : model.capacity) add(cel::Read::From::kCapacity, key, capacity.text);
  return values;
}

// Making values of the rest would take longer than most evaluations.
cel::Device PartRead(const std::vector<cel::Read>& reads, cel::Device device) {
  const auto keep = [&](cel::Read::From from, auto& items) {
    std::erase_if(items, [&](const auto& item) {
      return std::ranges::none_of(
          reads, [&](const cel::Read& read) { return TakesIn(read, from, {.domain = item.domain, .id = item.id}); });
    });
  };
  keep(cel::Read::From::kAttributes, device.attributes);
  keep(cel::Read::From::kCapacity, device.capacity);
  return device;
}

}  // namespace

CachedSelector::CachedSelector(const std::string& expression, Work& work)
    : expression_(expression), work_(work), compiled_(cel::Selector::Compile(expression)) {
  work_.steps += expression.size() + compile_cost();
}

std::string CachedSelector::ValuesOf(const Device& device) const {
  return ValuesRead(compiled_->reads(), device, true);
}

std::optional<std::string> CachedSelector::Problem() const {
  if (compiled_) return std::nullopt;
  return fmt::format("selector {} does not compile: {}", QuoteExpression(expression_), compiled_.error().message);
}

std::string CachedSelector::Failure(const Device& device) {
  return fmt::format("selector {} fails on device {}/{}/{}: {}", QuoteExpression(expression_), device.model->driver,
                     device.slice->spec.pool, device.name, Evaluate(device).error().message);
}

void CachedSelector::Forget(const Device& device) {
  verdicts_.Reset(size_t{device.index} * 2);
  verdicts_.Reset((size_t{device.index} * 2) + 1);
}

Verdict CachedSelector::JudgeAnew(const Device& device, Allowance* allowance) {
  if (allowance != nullptr && allowance->exhausted()) return Verdict::kFails;
  const uint64_t before = work_.steps;
  const Result<bool>& result = Evaluate(device);
  if (allowance != nullptr) allowance->Spend(work_.steps - before);
  if (!result || *result) verdicts_.Set(size_t{device.index} * 2);
  if (!result || !*result) verdicts_.Set((size_t{device.index} * 2) + 1);
  if (!result) return Verdict::kFails;
  return *result ? Verdict::kYes : Verdict::kNo;
}

const Result<bool>& CachedSelector::Evaluate(const Device& device) {
  work_.steps += kLookUpSteps;
  std::string values = ValuesRead(compiled_->reads(), device, false);
  if (const Result<bool>* known = Find(by_values_read_, values)) return *known;
  if (by_values_read_.size() == kMaxRemembered) by_values_read_.clear();
  work_.steps += kVariableSteps;
  Result<bool> result = compiled_->Matches(PartRead(compiled_->reads(), AsVariable(device)), &work_.steps);
  return by_values_read_.emplace(std::move(values), std::move(result)).first->second;
}

SelectorList::SelectorList(const api::DeviceSelectors& selectors, SelectorCache& cache, Allowance* allowance) {
  for (const std::optional<std::string>& expression : selectors) {
    if (allowance != nullptr && allowance->exhausted()) return;
    if (!expression) {
      problem_ = "a selector has no CEL expression, and berth knows no other kind";
      return;
    }
    words_ += AsWords(*expression);
    problem_ = selectors_.emplace_back(cache.by_expression.Get(*expression, cache.work))->Problem();
    if (problem_) return;
    if (allowance != nullptr) allowance->Spend(selectors_.back()->compile_cost());
  }
}

std::string SelectorList::Failure(const Device& device) const {
  for (const std::shared_ptr<CachedSelector>& selector : selectors_) {
    if (selector->Judge(device) == Verdict::kFails) return selector->Failure(device);
  }
  return {};
}

}  // namespace berth::devices
