#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/dra/driver.h"
#include "agent/node/part.h"
#include "agent/plugin/catalogue.h"
#include "agent/plugin/mig_instances.h"
#include "agent/plugin/settings.h"
#include "agent/plugin/time_slices.h"

namespace berth::agent::plugin {

// The DRA driver for GPUs, their MIG instances and their memory slices.
class GpuDriver final : public dra::Driver {
 public:
  // It offers, and admits claims to, only the GPUs whose UUIDs are in `free_for_dra`, which must outlive it.
  GpuDriver(const Context& context, const Settings& settings, const std::set<std::string>& free_for_dra)
      : context_(context), settings_(settings), free_for_dra_(free_for_dra), mig_(context), time_slices_(context) {}

  [[nodiscard]] std::string_view name() const override { return kGpuDriver; }
  [[nodiscard]] std::string_view nickname() const override { return "gpu"; }
  [[nodiscard]] dra::Pool Describe(const dra::Features& features) const override;

  live::Task<Result<std::string>> Admit(dra::Claim& claim, const dra::Claims& others) override;
  live::Task<Result<dra::Setup>> SetUp(const dra::Claim& claim) override;
  live::Attempt TearDown(const dra::Claim& claim) override;

 private:
  [[nodiscard]] Result<GpuPart> PartOf(const dra::Grant& grant) const;
  live::Task<Result<dra::Setup::Device>> SetUpDevice(const dra::Grant& grant, std::string key);

  const Context& context_;
  Settings settings_;
  const std::set<std::string>& free_for_dra_;
  MigInstances mig_;
  TimeSlices time_slices_;
  // What was last set up, by the claim's UID and the device, so that tending a claim need not ask the driver.
  StringMap<nvml::MigInstance> instances_;
};

// The claim among `others` that leaves no room for `grant`, or null. The scheduler may give out a device whose last pod
// is still being stopped.
const dra::Claim* FindOccupant(const NodeState& state, const dra::Grant& grant, const dra::Claims& others);

}  // namespace berth::agent::plugin
