#pragma once

#include <string>

#include "tools/why/answer.h"

namespace berth::cli {

std::string AnswerAsText(const inspect::Answer& answer, Instant now);
std::string AnswerAsJson(const inspect::Answer& answer);

}  // namespace berth::cli
