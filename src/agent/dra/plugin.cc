#include "agent/dra/plugin.h"

#include <fmt/format.h>

#include <utility>

namespace berth::agent::dra {

Plugin::Plugin(const Context& context, Driver& driver, std::function<void()> changed)
    : context_(context),
      driver_(driver),
      changed_(std::move(changed)),
      publisher_(context, driver, [this] { AdjustSoon(); }),
      preparer_(context, driver, publisher_.feed(), [this] { AdjustSoon(); }) {}

void Plugin::Offer(bool offering) {
  offering_ = offering;
  preparer_.TendAll();
  if (service_) service_->SendHealth();
  Adjust();
}

void Plugin::Stop() {
  if (std::exchange(stopped_, true)) return;
  publisher_.Stop();
  preparer_.Stop();
  if (service_) service_->Stop();
}

Result<> Plugin::Published() const {
  if (publisher_.rivalled()) return Fail(fmt::format("another plugin serves {} on this node", driver_.name()));
  if (service_ && !service_->Registered()) return service_->Registered();
  if (Result<> published = publisher_.Published(); !published || service_) return published;
  return Fail("the DRA plugin has not started");
}

void Plugin::AdjustSoon() {
  adjusting_ = context_.loop.Post([this] {
    Adjust();
    if (changed_) changed_();
  });
}

void Plugin::Adjust() {
  if (!offering_ || stopped_) return;
  const live::Feed& slices = publisher_.feed();
  const bool offers = *offering_ && slices.synced() && slices.served();
  if (!started_ &&
      ((offers && !publisher_.rivalled()) || context_.host.Has(Preparer::CheckpointOf(context_.host, driver_)))) {
    started_ = true;
    preparer_.Start();
  }
  // The kubelet calls a driver's newest plugin, so even unfinished claims are left to a rival.
  const bool needed = !publisher_.rivalled() && (offers || (claims() && !claims()->empty()));
  if (needed && !service_) service_.emplace(context_, driver_, preparer_, [this] { AdjustSoon(); });
  // A pod that reaches the kubelet before the plugin does waits a minute for its next try.
  if (!*offering_ || publisher_.rivalled() || (service_ && service_->Registered()))
    publisher_.Offer(*offering_ && !publisher_.rivalled());
  if (needed || !service_) return;
  if (service_->idle()) return service_.reset();
  adjusting_ = context_.loop.After(std::chrono::seconds(1), [this] { AdjustSoon(); });
}

}  // namespace berth::agent::dra
