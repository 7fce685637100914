#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/json.h"
#include "k8s/api/meta.h"

// ComputeDomains, as the controller and the nodes' agents see them.
namespace berth::domains {

inline constexpr std::string_view kApiVersion = "resource.nvidia.com/v1beta1";
inline constexpr std::string_view kDriver = "compute-domain.nvidia.com";
inline constexpr std::string_view kChannelConfig = "ComputeDomainChannelConfig";
// Only NVIDIA's driver has this DeviceClass, so berth stands back where it exists.
inline constexpr std::string_view kNvidiaDaemonClass = "compute-domain-daemon.nvidia.com";

// A node that holds a channel of the domain.
struct Member {
  std::string name;
  std::string address;
  std::string clique;
  // Its place among the peers in its clique.
  int64_t index = 0;
  bool ready = false;

  bool operator==(const Member&) const = default;
};

struct Status {
  // By name.
  std::vector<Member> members;
  // Absent until a controller has written it.
  std::optional<bool> ready;

  bool operator==(const Status&) const = default;
};

struct Domain {
  api::Ref ref;
  bool deleted = false;
  // How many nodes to wait for.
  int64_t node_count = 0;
  std::string claim_template;
  std::string allocation_mode;
  Status status;
};

// Throws FieldError.
Domain ReadDomain(api::Json object);
// As JSON.
std::string EncodeStatus(const Status& status);

// The status of `domain` with these members. Those that it has keep their indexes, and others take the lowest free.
Status StatusWith(const Domain& domain, std::vector<Member> members);

// The members in the clique of `node`, itself included, by index. None if it is not a member.
std::vector<Member> PeersOf(const Domain& domain, std::string_view node);

}  // namespace berth::domains
