#include "controllers/cleanup/controller.h"

#include "controllers/cleanup/gpu_activity.h"
#include "controllers/cleanup/gpu_cleaner.h"
#include "controllers/cleanup/ray_cleaner.h"

namespace berth::cleanup {
namespace {

class CleanupController final : public live::Controller {
 public:
  CleanupController(const live::Services& services, const Settings& settings,
                    const std::vector<std::string>& scheduler_names)
      : scopes_(services.watches, [this] { LookAgainSoon(); }),
        holders_(services.watches, [this] { LookAgainSoon(); }),
        reaper_(services, settings),
        around_{services, settings, scheduler_names, scopes_, holders_, reaper_},
        ray_(around_),
        gpus_(around_, MakePodActivitySource(services)) {}

  void Reconfigure() override { LookAgainSoon(); }
  void Stop() override {
    ray_.passes().Stop();
    gpus_.passes().Stop();
  }
  [[nodiscard]] bool idle() const override { return ray_.idle() && gpus_.idle(); }

 private:
  void LookAgainSoon() {
    if (std::exchange(looking_, true)) return;
    look_ = around_.services.loop.After(std::chrono::milliseconds(200), [this] {
      looking_ = false;
      ray_.TouchAll();
      ray_.passes().Resume();
      gpus_.Sweep();
    });
  }

  Scopes scopes_;
  GpuHolders holders_;
  Reaper reaper_;
  Surroundings around_;
  RayCleaner ray_;
  GpuCleaner gpus_;
  bool looking_ = false;
  kube::Handle look_;
};

}  // namespace

std::unique_ptr<live::Controller> MakeController(const live::Services& services, const Settings& settings,
                                                 const std::vector<std::string>& scheduler_names) {
  return std::make_unique<CleanupController>(services, settings, scheduler_names);
}

}  // namespace berth::cleanup
