#include "model/workload/foreign_labels.h"

#include <fmt/core.h>

#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"

namespace berth::workload {

std::string MistakeInKueueLabels(const api::Meta& meta) {
  for (const std::string_view key : {kKueueRunTime, std::string_view("kueue.x-k8s.io/job-min-parallelism")}) {
    const std::string_view text = Setting(meta, key);
    if (text.empty() || ReadInt(text) > 0) continue;
    return fmt::format(R"({} is "{}", which is not a whole number of {} above 0)", key, text,
                       key == kKueueRunTime ? "seconds" : "pods");
  }
  return {};
}

std::string DescribeUnknownQueue(std::string_view named, std::string_view used) {
  return fmt::format(R"(its queue label for Kueue or KAI says "{}", and no Queue answers to that; queue "{}" is used)",
                     named, used);
}

}  // namespace berth::workload
