#include "agent/parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/imex/part.h"
#include "agent/plugin/part.h"
#include "agent/report/labels.h"
#include "agent/report/status.h"
#include "agent/report/topology.h"
#include "agent/tuning/part.h"
#include "agent/usage/faults.h"
#include "agent/usage/monitor.h"

namespace berth::agent {
namespace {

using MadePart = Result<std::unique_ptr<Part>>;

struct KnownPart {
  std::string_view name;
  // May give null, for a part that has nothing to do.
  MadePart (*make)(const Context& context, const Config& config);
  bool offers_gpus = false;
};

const std::vector<KnownPart>& KnownParts() {
  static const std::vector<KnownPart> known = {
      {"labels", [](const Context& context, const Config&) -> MadePart { return MakeLabeller(context); }},
      {"status", [](const Context& context, const Config&) -> MadePart { return MakeStatusReporter(context); }},
      {"topology", [](const Context& context, const Config&) -> MadePart { return MakeTopologyReporter(context); }},
      {"health",
       [](const Context& context, const Config& config) -> MadePart {
         return MakeFaultResponder(context, config.evict_on_failure);
       }},
      {"metrics",
       [](const Context& context, const Config& config) -> MadePart { return MakeMonitor(context, config.metrics); }},
      {.name = "plugin",
       .make = [](const Context& context, const Config& config) -> MadePart {
         return plugin::MakePart(context, config.plugin);
       },
       .offers_gpus = true},
      {"computeDomains", [](const Context& context, const Config&) -> MadePart { return imex::MakePart(context); }},
      {"tuning",
       [](const Context& context, const Config& config) -> MadePart { return MakeTuningPart(context, config.tuning); }},
  };
  return known;
}

}  // namespace

std::vector<std::string_view> PartNames() {
  std::vector<std::string_view> names(KnownParts().size());
  std::ranges::transform(KnownParts(), names.begin(), &KnownPart::name);
  return names;
}

bool IsOn(const Config& config, std::string_view name) {
  const bool* on = Find(config.parts, name);
  return on == nullptr || *on;
}

Result<std::vector<RunningPart>> MakeParts(const Context& context, const Config& config) {
  std::vector<RunningPart> parts;
  for (const KnownPart& each : KnownParts()) {
    if (!IsOn(config, each.name)) continue;
    MadePart made = each.make(context, config);
    if (!made) return Fail(fmt::format("{}: {}", each.name, made.error().message));
    if (*made) parts.push_back({.part = *std::move(made), .offers_gpus = each.offers_gpus});
  }
  return parts;
}

}  // namespace berth::agent
