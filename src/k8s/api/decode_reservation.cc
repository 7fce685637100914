#include <fmt/core.h>

#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/selector_faults.h"

namespace berth::api {
namespace {

Instant DecodeRequiredTime(Json json) {
  const std::optional<Instant> time = json.Time();
  if (!time) json.Reject("is required, as a time such as 2030-01-31T22:00:00Z");
  return *time;
}

// A selector that is misread would book every node, so it is refused. One that is read whole but is invalid is only
// doubted, so that a stored Reservation can say so in its status.
LabelSelector DecodeBookedNodes(Json json) {
  if (!json) json.Reject("is required; an empty matchLabels selects every node");
  json.ForEachField([](std::string_view key, Json value) {
    if (key != "matchLabels" && key != "matchExpressions") value.Reject("unknown field; labels go under matchLabels");
  });
  LabelSelector selector = DecodeLabelSelector(json).value_or(LabelSelector());
  const std::vector<Json> expressions = json["matchExpressions"].Items();
  const size_t labels = selector.requirements.size() - expressions.size();
  for (size_t i = 0; i < selector.requirements.size(); ++i) {
    const std::optional<SelectorFault> fault = FaultOf(selector.requirements[i]);
    if (!fault) continue;
    if (i < labels) {
      json["matchLabels"][selector.requirements[i].key].Doubt(fmt::format("{} {}", fault->field, fault->cause));
    } else {
      expressions[i - labels][fault->field].Doubt(fault->cause);
    }
  }
  return selector;
}

}  // namespace

Reservation DecodeReservation(Json json, Meta meta) {
  if (!json) return {.meta = std::move(meta)};
  const Json spec = json["spec"];
  const Json status = json["status"];
  Reservation reservation{.meta = std::move(meta),
                          .node_selector = DecodeBookedNodes(spec["nodeSelector"]),
                          .start = DecodeRequiredTime(spec["start"]),
                          .end = DecodeRequiredTime(spec["end"]),
                          .queues = spec["queues"].Strings(),
                          .status = {.phase = DecodeChoice(status["phase"], "", {"Pending", "Active", "Ended"}),
                                     .nodes = status["nodes"].Strings(),
                                     .conditions = DecodeEach(status["conditions"], DecodeCondition)}};
  if (reservation.end <= reservation.start) spec["end"].Reject("must be after spec.start");
  if (const Json nodes = spec["nodes"]) {
    reservation.nodes = DecodeInt32(nodes);
    if (reservation.nodes < 1) nodes.Reject("must be at least 1");
  }
  return reservation;
}

}  // namespace berth::api
