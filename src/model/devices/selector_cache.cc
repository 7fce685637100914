#include "model/devices/selector_cache.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/devices/packed.h"
#include "model/devices/pool.h"
#include "model/devices/product.h"

namespace berth::devices {
namespace {

// A selector that sees more distinct values than this reads something like a UUID, which is not worth remembering.
constexpr size_t kMaxRemembered = 256;
// Keeps a message within what an event or a condition can carry.
constexpr size_t kMaxQuoted = 400;

std::string QuoteExpression(std::string_view expression) {
  if (expression.size() <= kMaxQuoted) return fmt::format("`{}`", expression);
  size_t size = kMaxQuoted;
  while (size > 0 && (static_cast<unsigned char>(expression[size]) & 0xC0U) == 0x80U) --size;  // Inside a character.
  return fmt::format("`{}...`", expression.substr(0, size));
}

// Equal for two devices just when they agree on `reads`.
std::string ValuesRead(const std::vector<cel::Read>& reads, const Device& device) {
  const Model& model = *device.model;
  std::string values;
  AppendField(values, model.driver);
  values.push_back(model.shareable ? 1 : 0);
  const auto add = [&](cel::Read::From from, const std::string& key, std::string_view value) {
    const QualifiedName name = Qualify(key, model.driver);
    const auto covers = [&](const cel::Read& read) {
      return read.from == from && (!read.id || *read.id == name.id) && (!read.domain || *read.domain == name.domain);
    };
    if (std::ranges::none_of(reads, covers)) return;
    values.push_back(static_cast<char>(from));
    AppendField(values, key);
    AppendField(values, value);
  };
  std::string_view attributes = device.attribute_values;
  for (const std::string& key : model.attribute_keys) add(cel::Read::From::kAttributes, key, PopField(attributes));
  for (const auto& [key, capacity] : model.capacity) add(cel::Read::From::kCapacity, key, capacity.text);
  return values;
}

}  // namespace

CachedSelector::CachedSelector(const std::string& expression)
    : expression_(expression), compiled_(cel::Selector::Compile(expression)) {}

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

Verdict CachedSelector::JudgeAnew(const Device& device) {
  const Result<bool>& result = Evaluate(device);
  if (!result || *result) verdicts_.Set(size_t{device.index} * 2);
  if (!result || !*result) verdicts_.Set((size_t{device.index} * 2) + 1);
  if (!result) return Verdict::kFails;
  return *result ? Verdict::kYes : Verdict::kNo;
}

const Result<bool>& CachedSelector::Evaluate(const Device& device) {
  std::string values = ValuesRead(compiled_->reads(), device);
  if (const Result<bool>* known = Find(by_values_read_, values)) return *known;
  if (by_values_read_.size() == kMaxRemembered) by_values_read_.clear();
  return by_values_read_.emplace(std::move(values), compiled_->Matches(AsVariable(device))).first->second;
}

SelectorList::SelectorList(const api::DeviceSelectors& selectors, SelectorCache& cache) {
  for (const std::optional<std::string>& expression : selectors) {
    if (!expression) {
      problem_ = "a selector has no CEL expression, and berth knows no other kind";
      return;
    }
    words_ += AsWords(*expression);
    problem_ = selectors_.emplace_back(cache.Get(*expression))->Problem();
    if (problem_) return;
  }
}

std::string SelectorList::Failure(const Device& device) const {
  for (const std::shared_ptr<CachedSelector>& selector : selectors_) {
    if (selector->Judge(device) == Verdict::kFails) return selector->Failure(device);
  }
  return {};
}

}  // namespace berth::devices
