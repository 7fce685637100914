#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/dra/claim.h"
#include "agent/dra/pool.h"
#include "agent/runtime/cdi.h"
#include "base/result.h"
#include "k8s/runtime/waiting.h"

namespace berth::agent::dra {

// A claim's devices, as far as they have been set up.
struct Setup {
  struct Device {
    ContainerEdits edits;
    // For the claim's status: what it is, and what is wrong with it, if anything.
    StringMap<std::string> facts;
    std::string fault;
  };

  ContainerEdits common;
  // One for each grant.
  std::vector<Device> devices;
  // What must happen before a container may start, or empty.
  std::string pending;
};

// One kind of device. On a node, no two calls of Admit, SetUp and TearDown overlap, even across instances of the agent,
// and each may follow a crash in any other. So a driver remembers nothing about claims, and looks at the node instead.
class Driver {
 public:
  virtual ~Driver() = default;

  // Constants: "gpu.nvidia.com", and a word for it in the names of files.
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual std::string_view nickname() const = 0;

  [[nodiscard]] virtual Pool Describe(const Features& features) const = 0;

  // Checks a new claim, and notes in it what TearDown must know. Gives what it has to wait for, or an empty text.
  virtual live::Task<Result<std::string>> Admit(Claim& claim, const Claims& others) = 0;
  // Does whatever is not yet done. It is repeated every few seconds while the claim lasts.
  virtual live::Task<Result<Setup>> SetUp(const Claim& claim) = 0;
  virtual live::Attempt TearDown(const Claim& claim) = 0;
};

}  // namespace berth::agent::dra
