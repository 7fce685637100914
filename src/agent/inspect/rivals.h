#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/node/host.h"
#include "agent/node/pod_resources.h"
#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/client/event_loop.h"
#include "k8s/runtime/watches.h"

namespace berth::agent {

// Follows what other plugins advertise on this node, so that no GPU is handed out twice.
class Rivals {
 public:
  // `changed` is called from the loop whenever an answer may differ.
  Rivals(kube::EventLoop& loop, live::Watches& watches, const Host& host, std::function<void()> changed);

  // Looks at the kubelet's plugins again: at their sockets at once, and at their devices soon.
  void Look();
  // Who else advertises that GPU, or nothing.
  [[nodiscard]] std::string Of(const std::string& uuid) const;

 private:
  struct Slice {
    std::string driver;
    // As JSON. A driver may put a UUID under any name.
    std::string devices;
  };

  void PutSlice(api::Json slice);

  kube::EventLoop& loop_;
  const Host& host_;
  std::function<void()> changed_;
  StringMap<Slice> slices_;
  std::string nvidia_socket_;
  bool has_own_socket_ = false;
  std::vector<PluginDevice> devices_;
  kube::Handle asking_;
};

}  // namespace berth::agent
