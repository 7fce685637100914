#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/nvml/gpu.h"
#include "base/result.h"

namespace berth::agent::nvml {

// NVIDIA's management library, loaded at run time. GPUs are named by UUID. Any thread may call it, and any call
// but `path` and `versions` may block for ever, the destructor too.
class Library {
 public:
  // `path` is as for dlopen. The error says plainly what is wrong with the driver.
  static Result<std::unique_ptr<Library>> Load(const std::string& path);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  // The file that was loaded.
  [[nodiscard]] const std::string& path() const;
  [[nodiscard]] const Versions& versions() const;
  [[nodiscard]] Result<Survey> SurveyGpus() const;

  // By the start of their placements.
  [[nodiscard]] Result<std::vector<MigInstance>> MigInstances(const std::string& uuid) const;
  // Makes a GPU instance with one compute instance that fills it, or nothing. Fails if the place is taken.
  [[nodiscard]] Result<MigInstance> CreateMigInstance(const std::string& uuid, uint32_t profile_id,
                                                      MigPlacement placement) const;
  // With its compute instances. Succeeds if there is no such instance.
  [[nodiscard]] Result<> DestroyMigInstance(const std::string& uuid, uint32_t gpu_instance) const;

  // Before Hopper it resets the GPU, which no other program may then have open. Survey the GPUs again afterwards.
  [[nodiscard]] Result<> SetMigMode(const std::string& uuid, bool on) const;

  // Whether the GPU has fallen off the bus, or answers nothing until it is reset.
  [[nodiscard]] bool IsLost(const std::string& uuid) const;
  [[nodiscard]] Condition ConditionOf(const std::string& uuid) const;
  // True if the driver does not say.
  [[nodiscard]] bool HasProcesses(const std::string& uuid) const;
  // Has TakeXids report this GPU's Xids from now on.
  Result<> WatchXids(const std::string& uuid);
  // Does not wait for one.
  std::vector<Xid> TakeXids();

  Sample SampleGpu(const std::string& uuid);
  Sample SampleMigInstance(const std::string& uuid, const MigInstance& instance);

 private:
  struct State;
  explicit Library(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace berth::agent::nvml
