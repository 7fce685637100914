#include "k8s/runtime/fair_gate.h"

#include <chrono>

namespace berth::live {

Task<FairGate::Slot> FairGate::Enter(std::string tenant) {
  Signal admitted;
  Tenant& entry = tenants_[tenant];
  entry.waiting.push_back(&admitted);
  Enlist(tenant, entry);
  AdmitAfter(Duration::zero());
  co_await admitted.Wait();
  co_return Slot(this, std::move(tenant));
}

void FairGate::Leave(const std::string& name) {
  const auto entry = tenants_.find(name);
  Tenant& tenant = entry->second;
  --inside_;
  --tenant.inside;
  Enlist(name, tenant);
  if (tenant.inside == 0 && tenant.waiting.empty()) tenants_.erase(entry);
  AdmitAfter(Duration::zero());
}

void FairGate::Enlist(const std::string& name, Tenant& tenant) {
  if (tenant.waiting.empty() || tenant.inside >= limits_.each || std::exchange(tenant.in_rotation, true)) return;
  rotation_.push_back(name);
}

void FairGate::AdmitAfter(Duration pause) {
  if (rotation_.empty() || inside_ >= limits_.in_all || std::exchange(admitting_, true)) return;
  admission_ = loop_.After(pause, [this] { Admit(); });
}

void FairGate::Admit() {
  constexpr Duration kSlice = std::chrono::milliseconds(5);
  const Duration start = loop_.Elapsed();
  Duration spent{};
  for (; !rotation_.empty() && inside_ < limits_.in_all && spent < kSlice; spent = loop_.Elapsed() - start) {
    const std::string name = std::move(rotation_.front());
    rotation_.pop_front();
    Tenant& tenant = tenants_.at(name);
    Signal* next = tenant.waiting.front();
    tenant.waiting.pop_front();
    tenant.in_rotation = false;
    ++tenant.inside;
    ++inside_;
    Enlist(name, tenant);
    next->Fire();
  }
  admitting_ = false;
  AdmitAfter(spent);
}

}  // namespace berth::live
