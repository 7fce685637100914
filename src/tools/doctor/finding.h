#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace berth::doctor {

struct Finding {
  // kNote is something that is off or absent, and need not be on. kUnknown is a check that could not be made.
  enum class Level : uint8_t { kOk, kNote, kUnknown, kWarning, kProblem };

  // A constant, such as "volcano-scheduler".
  std::string_view check;
  Level level = Level::kOk;
  std::string message;
  // What to do about it.
  std::string advice;
};

using Findings = std::vector<Finding>;

}  // namespace berth::doctor
