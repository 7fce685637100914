#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace berth::tuning {

// One document in block style, which a YAML 1.1 or 1.2 reader takes for `value`, a map.
std::string ToYaml(const nlohmann::json& value);

}  // namespace berth::tuning
