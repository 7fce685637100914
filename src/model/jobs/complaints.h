#pragma once

#include <optional>
#include <string>

#include "k8s/api/json.h"

namespace berth::jobs {

// The mistakes that keep a Job from starting, but that one which Volcano has started can live with.
class Complaints {
 public:
  // Only the first is kept.
  void Add(api::Json field, const std::string& cause) {
    if (!first_) first_.emplace(field.Path(), cause);
  }
  [[nodiscard]] const api::FieldError* first() const { return first_ ? &*first_ : nullptr; }

 private:
  std::optional<api::FieldError> first_;
};

}  // namespace berth::jobs
