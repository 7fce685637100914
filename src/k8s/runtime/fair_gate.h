#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <utility>

#include "base/string_map.h"
#include "k8s/client/loop.h"
#include "k8s/runtime/task.h"

namespace berth::live {

// Bounds how much of some work is under way, and lets tenants begin theirs in rotation. Tasks that keep the loop busy
// when they are let in are followed by a pause of the same length, so they take at most half of its time.
// It must outlive its tasks, which may be destroyed only together with it.
class FairGate {
 public:
  struct Limits {
    size_t in_all = 0;
    // Less than `in_all`, so that a tenant whose work hangs does not shut the others out.
    size_t each = 0;
  };

  // Is given back when it is destroyed.
  class [[nodiscard]] Slot {
   public:
    Slot(FairGate* gate, std::string tenant) : gate_(gate), tenant_(std::move(tenant)) {}
    Slot(Slot&& other) noexcept : gate_(std::exchange(other.gate_, nullptr)), tenant_(std::move(other.tenant_)) {}
    Slot& operator=(Slot&&) = delete;
    ~Slot() {
      if (gate_ != nullptr) gate_->Leave(tenant_);
    }

   private:
    FairGate* gate_;
    std::string tenant_;
  };

  FairGate(kube::Loop& loop, Limits limits) : loop_(loop), limits_(limits) {}

  // One tenant's tasks go in the order of their arrival.
  Task<Slot> Enter(std::string tenant);

 private:
  struct Tenant {
    size_t inside = 0;
    std::deque<Signal*> waiting;
    bool in_rotation = false;
  };

  void Leave(const std::string& name);
  void Enlist(const std::string& name, Tenant& tenant);
  void AdmitAfter(Duration pause);
  void Admit();

  kube::Loop& loop_;
  Limits limits_;
  size_t inside_ = 0;
  StringMap<Tenant> tenants_;
  // Those that wait and are below their own limit.
  std::deque<std::string> rotation_;
  bool admitting_ = false;
  kube::Handle admission_;
};

}  // namespace berth::live
