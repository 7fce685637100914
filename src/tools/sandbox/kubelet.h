#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "k8s/api/json.h"
#include "k8s/client/loop.h"
#include "k8s/client/transport.h"
#include "k8s/client/watcher.h"

namespace berth::sandbox {

// Plays the kubelet of every node, and runs nothing. A bound pod becomes Running and Ready at once. It ends as its
// annotations say, at its activeDeadlineSeconds, or when it is deleted:
//
//   berth.dev/run-for    how long it runs, such as "30s"; by default, for ever
//   berth.dev/exit-code  what its containers then exit with; anything but 0 fails the pod
//   berth.dev/stop-for   how long it takes to stop once deleted, within its grace period; by default, no time
class Kubelet {
 public:
  Kubelet(kube::Loop& loop, kube::Transport& transport);
  Kubelet(const Kubelet&) = delete;
  Kubelet& operator=(const Kubelet&) = delete;

 private:
  struct Life {
    Instant started;
    std::string ip;
    // The pod's next write, or the wait before it. Each version of the pod replaces it.
    kube::Handle next;
  };

  void Observe(api::Json pod);
  void WriteAfter(Duration delay, Life& life, const kube::Request& request);

  kube::Loop& loop_;
  kube::Transport& transport_;
  uint32_t pods_seen_ = 0;
  // By uid.
  std::unordered_map<std::string, Life> lives_;
  kube::Watcher watcher_;
};

}  // namespace berth::sandbox
