#include "controllers/cleanup/gpu_activity.h"

namespace berth::cleanup {
namespace {

class AgentReports final : public PodActivitySource {
 public:
  [[nodiscard]] bool synced() const override { return true; }
  [[nodiscard]] Reading Read(const api::Meta& /*pod*/, std::string_view /*node*/) const override {
    return {.detail = "no agent reports on its node"};
  }
};

}  // namespace

std::unique_ptr<PodActivitySource> MakePodActivitySource(const live::Services& /*services*/) {
  return std::make_unique<AgentReports>();
}

}  // namespace berth::cleanup
