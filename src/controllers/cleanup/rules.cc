#include "controllers/cleanup/rules.h"

#include <fmt/format.h>

#include <array>
#include <utility>

namespace berth::cleanup {
namespace {

Result<Duration> ReadLimit(Cause cause, std::string_view text) {
  const Result<Duration> limit = ParseDuration(text);
  if (!limit) return limit;
  if (*limit > std::chrono::days(3650)) return Fail("must be at most ten years");
  // "0" could be meant as "never".
  if (*limit == Duration::zero() && cause != Cause::kFinished) return Fail("must be above zero, or \"off\"");
  return limit;
}

}  // namespace

const CauseWords& WordsOf(Cause cause) {
  static constexpr std::array<CauseWords, 3> kWords = {{
      {"finished", "berth.dev/cleanup-after-finish", "berth.dev/finished-clock", "its job has been over"},
      {"idle", "berth.dev/cleanup-after-idle", "berth.dev/idle-clock", "its dashboard has shown no activity"},
      {"gpus_idle", "berth.dev/cleanup-after-gpus-idle", "berth.dev/gpus-idle-clock", "its GPUs have been idle"},
  }};
  return kWords.at(std::to_underlying(cause));
}

Scope ScopeOf(std::string_view kind, const api::Meta& meta) {
  Scope scope{.name = fmt::format("{} {}", kind, meta.key())};
  for (auto each = meta.annotations.lower_bound(kModeKey);
       each != meta.annotations.end() && each->first.starts_with(kModeKey); ++each) {
    scope.annotations.insert(*each);
  }
  return scope;
}

Result<std::optional<Rule>> RuleFor(Cause cause, const std::vector<Scope>& scopes) {
  const std::string_view key = WordsOf(cause).limit_key;
  std::optional<Rule> rule;
  for (const Scope& scope : scopes) {
    const std::string* text = Find(scope.annotations, key);
    if (text == nullptr) continue;
    if (*text == "off") break;
    const Result<Duration> limit = ReadLimit(cause, *text);
    if (!limit) return Fail(fmt::format("{}: annotation {}: {}", scope.name, key, limit.error().message));
    rule = {.limit = *limit};
    break;
  }
  if (!rule) return std::nullopt;
  for (const Scope& scope : scopes) {
    const std::string* mode = Find(scope.annotations, kModeKey);
    if (mode == nullptr) continue;
    if (*mode == "off" || *mode == "false") return std::nullopt;
    if (*mode != "dryRun") {
      return Fail(fmt::format(R"({}: annotation {}: "{}" is not one of off, dryRun)", scope.name, kModeKey, *mode));
    }
    rule->dry_run = true;
  }
  return rule;
}

}  // namespace berth::cleanup
