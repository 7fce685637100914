#pragma once

#include "agent/node/host.h"
#include "agent/node/state.h"
#include "base/result.h"
#include "k8s/client/event_loop.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/controller.h"
#include "k8s/runtime/health.h"

namespace berth::agent {

// What the parts of the agent share. All of it outlives them, this struct too.
struct Context {
  live::Services services;
  // The loop of `services`, for watching files.
  kube::EventLoop& loop;
  kube::Transport& transport;
  const Host& host;
  const NodeState& state;
  live::HealthServer& server;
};

// One job of the agent, listed in agent/parts.cc and switched by `parts` in the configuration. It subscribes to its
// watches when made. Every call comes from the loop.
class Part {
 public:
  virtual ~Part() = default;

  // Called once at the start, and after each change to the NodeState.
  virtual void Changed() {}
  // For a part that offers GPUs: why they have not yet reached the kubelet or the API server. Asked often.
  [[nodiscard]] virtual Result<> Published() const { return {}; }

  // Begins no more work. The part is destroyed once all are idle, or after a few seconds.
  virtual void Stop() {}
  [[nodiscard]] virtual bool idle() const { return true; }
};

}  // namespace berth::agent
