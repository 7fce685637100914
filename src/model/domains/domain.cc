#include "model/domains/domain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "k8s/api/encode.h"

namespace berth::domains {
namespace {

std::string_view WordFor(bool ready) { return ready ? "Ready" : "NotReady"; }

}  // namespace

Domain ReadDomain(api::Json object) {
  const api::Json meta = object["metadata"];
  const api::Json channel = object["spec"]["channel"];
  Domain domain{.ref = {.ns = meta["namespace"].String(), .name = meta["name"].String(), .uid = meta["uid"].String()},
                .deleted = static_cast<bool>(meta["deletionTimestamp"]),
                .node_count = object["spec"]["numNodes"].Int(),
                .claim_template = channel["resourceClaimTemplate"]["name"].String(),
                .allocation_mode = channel["allocationMode"].String("Single")};
  const api::Json status = object["status"];
  if (status["status"]) domain.status.ready = status["status"].View() == WordFor(true);
  for (const api::Json node : status["nodes"].Items()) {
    domain.status.members.push_back({.name = node["name"].String(),
                                     .address = node["ipAddress"].String(),
                                     .clique = node["cliqueID"].String(),
                                     .index = node["index"].Int(),
                                     .ready = node["status"].View() == WordFor(true)});
  }
  return domain;
}

std::string EncodeStatus(const Status& status) {
  std::vector<std::string> nodes;
  nodes.reserve(status.members.size());
  for (const Member& each : status.members) {
    nodes.push_back(fmt::format(R"({{"name":{},"ipAddress":{},"cliqueID":{},"index":{},"status":"{}"}})",
                                api::Quote(each.name), api::Quote(each.address), api::Quote(each.clique), each.index,
                                WordFor(each.ready)));
  }
  return fmt::format(R"({{"status":"{}","nodes":[{}]}})", WordFor(status.ready.value_or(false)), fmt::join(nodes, ","));
}

Status StatusWith(const Domain& domain, std::vector<Member> members) {
  std::ranges::sort(members, {}, &Member::name);
  std::set<std::pair<std::string, int64_t>> taken;
  std::vector<Member*> newcomers;
  for (Member& member : members) {
    const auto known = std::ranges::find(domain.status.members, member.name, &Member::name);
    if (known != domain.status.members.end() && taken.emplace(member.clique, known->index).second) {
      member.index = known->index;
    } else {
      newcomers.push_back(&member);
    }
  }
  for (Member* member : newcomers) {
    member->index = 0;
    while (!taken.emplace(member->clique, member->index).second) ++member->index;
  }
  const bool ready =
      std::cmp_greater_equal(members.size(), domain.node_count) && std::ranges::all_of(members, &Member::ready);
  return {.members = std::move(members), .ready = ready};
}

std::vector<Member> PeersOf(const Domain& domain, std::string_view node) {
  std::vector<Member> peers = domain.status.members;
  const auto self = std::ranges::find(domain.status.members, node, &Member::name);
  if (self == domain.status.members.end()) return {};
  std::erase_if(peers, [&](const Member& each) { return each.clique != self->clique; });
  std::ranges::stable_sort(peers, {}, &Member::index);
  return peers;
}

}  // namespace berth::domains
