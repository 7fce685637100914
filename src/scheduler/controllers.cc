#include "scheduler/controllers.h"

#include "controllers/admission/controller.h"
#include "controllers/admission/interruptions.h"
#include "controllers/admission/run_time.h"
#include "controllers/cleanup/controller.h"
#include "controllers/domains/controller.h"
#include "controllers/jobs/controller.h"
#include "controllers/profiles/controller.h"

namespace berth::scheduler {
namespace {

struct Surroundings {
  const live::Services& services;
  const Config& config;
  const core::Policy& policy;
  const bool& unrivalled;
};

struct KnownController {
  std::string_view name;
  std::unique_ptr<live::Controller> (*make)(const Surroundings& around);
};

const std::vector<KnownController>& KnownControllers() {
  static const std::vector<KnownController> known = {
      {"admission",
       [](const Surroundings& s) { return admission::MakeController(s.services, s.policy.scheduler_names); }},
      {"cleanup",
       [](const Surroundings& s) {
         return cleanup::MakeController(s.services, s.config.cleanup, s.policy.scheduler_names);
       }},
      {"computeDomains", [](const Surroundings& s) { return domains::MakeController(s.services); }},
      {"jobs",
       [](const Surroundings& s) { return jobs::MakeController(s.services, s.policy.scheduler_names, s.unrivalled); }},
      {"profiles",
       [](const Surroundings& s) {
         return profiles::MakeController(s.services, s.config.profiles, [&policy = s.policy] {
           return policy.eviction == core::Policy::Eviction::kOn;
         });
       }},
  };
  return known;
}

}  // namespace

std::vector<std::unique_ptr<live::Controller>> MakeControllers(const live::Services& services, const Config& config,
                                                               const core::Policy& policy, const bool& unrivalled) {
  std::vector<std::unique_ptr<live::Controller>> controllers;
  for (const KnownController& each : KnownControllers()) {
    if (!config.controllers_off.contains(each.name))
      controllers.push_back(each.make({services, config, policy, unrivalled}));
  }
  if (!config.controllers_off.contains("admission")) controllers.push_back(admission::MakeRunTimeController(services));
  controllers.push_back(admission::MakeInterruptionController(services, policy.scheduler_names));
  return controllers;
}

}  // namespace berth::scheduler
