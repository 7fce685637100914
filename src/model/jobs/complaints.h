#pragma once

#include <string>
#include <vector>

#include "k8s/api/json.h"

namespace berth::jobs {

// The mistakes that keep a Job from starting, but that one which Volcano has started can live with.
class Complaints {
 public:
  void Add(api::Json field, const std::string& cause) { all_.emplace_back(field.Path(), cause); }
  [[nodiscard]] const api::FieldError* first() const { return all_.empty() ? nullptr : &all_.front(); }

 private:
  std::vector<api::FieldError> all_;
};

}  // namespace berth::jobs
