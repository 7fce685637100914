#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/namespace_view.h"

namespace berth::workloads {

// What `berth submit` is asked for.
struct Submission {
  std::string name;
  core::Proposal size;
  std::string image;
  std::vector<std::string> command;
  std::vector<std::pair<std::string, std::string>> environment;

  std::string priority_class;
  std::string user;
  bool held = false;
};

// A Volcano Job with a pod for each node, that asks for GPUs as the quote says.
nlohmann::json JobFor(const Submission& submission, const core::Quote& quote);

// The template that such a Job refers to if the quote names a DeviceClass.
nlohmann::json ClaimTemplateFor(const Submission& submission, const core::Quote& quote);

}  // namespace berth::workloads
