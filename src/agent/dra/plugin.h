#pragma once

#include <functional>
#include <optional>

#include "agent/dra/driver.h"
#include "agent/dra/preparer.h"
#include "agent/dra/publisher.h"
#include "agent/dra/service.h"
#include "agent/node/part.h"

namespace berth::agent::dra {

// A DRA kubelet plugin for one driver. It stands back where another program publishes that driver's devices. The
// kubelet knows it while it offers devices, or has claims left to unprepare, and it publishes only once that is so.
class Plugin {
 public:
  // `changed`, if set, is called from the loop when `claims` or `withdrawn` may have changed.
  Plugin(const Context& context, Driver& driver, std::function<void()> changed = {});

  // To be called whenever what the driver describes may have changed. Nothing happens before the first call.
  void Offer(bool offering);
  // To be called when what the driver would set up may have changed.
  void Tend() { preparer_.TendAll(); }
  void Stop();
  [[nodiscard]] bool idle() const { return !service_ || service_->idle(); }

  // Why what it offers has not reached the kubelet or the API server.
  [[nodiscard]] Result<> Published() const;
  // Absent until the checkpoint has been read.
  [[nodiscard]] const std::optional<Claims>& claims() const { return preparer_.claims(); }
  // It is known to have no ResourceSlices.
  [[nodiscard]] bool withdrawn() const { return publisher_.withdrawn(); }

 private:
  void AdjustSoon();
  void Adjust();

  const Context& context_;
  Driver& driver_;
  std::function<void()> changed_;
  std::optional<bool> offering_;
  bool started_ = false;
  bool stopped_ = false;
  Publisher publisher_;
  Preparer preparer_;
  std::optional<Service> service_;
  kube::Handle adjusting_;
};

}  // namespace berth::agent::dra
