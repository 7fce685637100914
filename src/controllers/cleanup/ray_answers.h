#pragma once

#include <span>
#include <string_view>

#include "controllers/cleanup/activity.h"
#include "k8s/api/json.h"

// What berth asks a Ray dashboard, and what the answers mean. A cluster is idle only if every answer says so.
namespace berth::cleanup {

struct Question {
  // For messages: "actors".
  std::string_view topic;
  std::string_view path;
  // The dashboard answers 404 or 501 where this part of Ray is not installed.
  bool optional = false;
  // Throws FieldError.
  void (*read)(api::Json answer, Reading& reading) = nullptr;
};

std::span<const Question> DashboardQuestions();

// Leaves an idle `reading` idle only if the answer can be read, is complete and shows no activity.
void Judge(const Question& question, std::string_view answer, Reading& reading);

}  // namespace berth::cleanup
