#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bitset.h"
#include "base/interner.h"
#include "k8s/api/dra.h"
#include "model/cel/selector.h"
#include "model/devices/allowance.h"
#include "model/devices/device.h"

namespace berth::devices {

enum class Verdict : uint8_t { kNo, kYes, kFails };

// One expression with its verdicts. It is evaluated once for each distinct set of the values that it reads, and costs
// two bits for each device.
class CachedSelector {
 public:
  CachedSelector(const std::string& expression, Work& work);

  // Why it does not compile, with the expression. Such a selector must not be asked to judge.
  [[nodiscard]] std::optional<std::string> Problem() const;

  [[nodiscard]] uint64_t compile_cost() const { return compiled_ ? compiled_->compile_cost() : 0; }
  // Equal for devices that agree on all that it reads.
  [[nodiscard]] std::string ValuesOf(const Device& device) const;

  // A new verdict is paid for from `allowance`, if there is one, and is a failure once that is exhausted.
  Verdict Judge(const Device& device, Allowance* allowance = nullptr) {
    const size_t bit = size_t{device.index} * 2;
    const bool yes = verdicts_.Test(bit);
    if (yes == verdicts_.Test(bit + 1)) return yes ? Verdict::kFails : JudgeAnew(device, allowance);
    return yes ? Verdict::kYes : Verdict::kNo;
  }
  // For a device on which it fails: the expression and the cause.
  std::string Failure(const Device& device);

  void Forget(const Device& device);

 private:
  Verdict JudgeAnew(const Device& device, Allowance* allowance);
  const Result<bool>& Evaluate(const Device& device);

  std::string expression_;
  Work& work_;
  Result<cel::Selector> compiled_;
  // For each device a bit for yes and a bit for no. Neither is unknown, and both is failure.
  Bitset verdicts_;
  StringTable<Result<bool>> by_values_read_;
};

struct SelectorCache {
  Work work;
  Interner<std::string, CachedSelector> by_expression;
};

// The selectors of a class, a request or a rule, all of which must match.
class SelectorList {
 public:
  SelectorList() = default;
  // Compiling them is paid for from `allowance`, if there is one, and stops once that is exhausted.
  SelectorList(const api::DeviceSelectors& selectors, SelectorCache& cache, Allowance* allowance = nullptr);

  // Set if one is of an unknown kind or does not compile. The list then matches nothing.
  [[nodiscard]] const std::optional<std::string>& problem() const { return problem_; }

  // Their expressions, as AsWords gives them.
  [[nodiscard]] const std::string& words() const { return words_; }

  [[nodiscard]] const std::vector<std::shared_ptr<CachedSelector>>& all() const { return selectors_; }

  // The verdict of the first that does not say yes.
  [[nodiscard]] Verdict Judge(const Device& device, Allowance* allowance = nullptr) const {
    if (problem_) return Verdict::kNo;
    for (const std::shared_ptr<CachedSelector>& selector : selectors_) {
      if (const Verdict verdict = selector->Judge(device, allowance); verdict != Verdict::kYes) return verdict;
    }
    return Verdict::kYes;
  }
  // For a device on which it fails.
  [[nodiscard]] std::string Failure(const Device& device) const;

 private:
  std::vector<std::shared_ptr<CachedSelector>> selectors_;
  std::optional<std::string> problem_;
  std::string words_;
};

}  // namespace berth::devices
