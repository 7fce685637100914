#include "agent/node/repairs.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/settings.h"

namespace berth::agent {

nlohmann::json EncodeRepairs(const std::vector<Repair>& repairs) {
  nlohmann::json list = nlohmann::json::array();
  for (const Repair& repair : repairs) {
    list.push_back({{"time", FormatTime(repair.time)},
                    {"bootID", repair.boot_id},
                    {"fault", repair.fault},
                    {"action", tuning::kRemedyWords.at(std::to_underlying(repair.remedy))},
                    {"outcome", Repair::kOutcomeWords.at(std::to_underlying(repair.outcome))},
                    {"detail", repair.detail}});
  }
  return list;
}

std::vector<Repair> DecodeRepairs(api::Json list) {
  std::vector<Repair> repairs;
  for (const api::Json item : list.Items()) {
    repairs.push_back({.time = item["time"].Time().value_or(Instant()),
                       .boot_id = item["bootID"].String(),
                       .fault = item["fault"].String(),
                       .remedy = api::ReadChoice<tuning::Remedy>(item["action"], tuning::kRemedyWords),
                       .outcome = api::ReadChoice<Repair::Outcome>(item["outcome"], Repair::kOutcomeWords),
                       .detail = item["detail"].String()});
  }
  return repairs;
}

}  // namespace berth::agent
