#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "controllers/stored_pod/previewer.h"
#include "model/jobs/lifecycle.h"

namespace berth::jobs {

// Whether an object of a Job was made, or why not.
using Made = Result<void, Refusal>;
using Making = live::Task<Made>;

inline Made Refuse(std::string message) { return std::unexpected(Refusal{.message = std::move(message)}); }

inline Made RefusedAs(stored_pod::Verdict verdict, std::string_view what, std::string_view words) {
  constexpr size_t kLongestWords = 1000;
  return std::unexpected(
      Refusal{.message = fmt::format("the API server refused {}: {}", what, words.substr(0, kLongestWords)),
              .invalid = verdict == stored_pod::Verdict::kInvalid,
              .over_quota = verdict == stored_pod::Verdict::kOverQuota});
}

inline Made RefusedBy(const kube::Reply& reply, std::string_view kind, std::string_view name) {
  return RefusedAs(stored_pod::VerdictOf(reply), fmt::format("{} {}", kind, name), reply.message);
}

inline Made NameIsTaken(std::string_view kind, std::string_view name) {
  return Refuse(fmt::format("{} {} exists, and is not this Job's", kind, name));
}

}  // namespace berth::jobs
