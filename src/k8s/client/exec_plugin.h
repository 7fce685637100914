#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.h"
#include "k8s/client/config.h"
#include "k8s/client/event_loop.h"

namespace berth::kube {

// A token, a certificate with its key, or both.
struct ExecCredential {
  std::string token;
  std::string certificate;
  std::string key;
  std::optional<Instant> expires;
};

// Runs the plugin beside the loop, and calls `done` from the loop. Cancelling kills it. Its standard error is ours.
Handle RunExecPlugin(EventLoop& loop, const ExecPlugin& plugin, std::function<void(Result<ExecCredential>)> done);

}  // namespace berth::kube
