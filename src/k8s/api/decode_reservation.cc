#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::api {
namespace {

Instant DecodeRequiredTime(Json json) {
  const std::optional<Instant> time = json.Time();
  if (!time) json.Reject("is required, as a time such as 2030-01-31T22:00:00Z");
  return *time;
}

// A selector that is misread would book every node, so it is refused and not merely doubted.
LabelSelector DecodeBookedNodes(Json json) {
  if (!json) json.Reject("is required; an empty matchLabels selects every node");
  json.ForEachField([](std::string_view key, Json value) {
    if (key != "matchLabels" && key != "matchExpressions") value.Reject("unknown field; labels go under matchLabels");
  });
  LabelSelector selector = DecodeLabelSelector(json).value_or(LabelSelector());
  if (std::ranges::count(selector.requirements, Requirement::Operator::kUnknown, &Requirement::op) > 0) {
    json["matchExpressions"].Reject("each operator must be one of In, NotIn, Exists, DoesNotExist");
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
