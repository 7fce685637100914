#pragma once

#include <string_view>

// What the agent and the commands tell each other on a Node.
namespace berth::gpu_reports {

// With a GPU's name, the annotation that cordons it. Its value is the reason.
inline constexpr std::string_view kCordonPrefix = "cordon.berth.dev/";

// {"version": 1, "gpus": [{"name", "uuid", "state", "detail"}]}
inline constexpr std::string_view kGpusAnnotation = "berth.dev/gpus";

}  // namespace berth::gpu_reports
