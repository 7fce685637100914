#include "agent/inspect/rivals.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "agent/node/collections.h"
#include "agent/node/state.h"

namespace berth::agent {
namespace {

// A plugin that was killed leaves its socket behind.
bool HasListener(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool answers = connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 || errno == EAGAIN;
  close(fd);
  return answers;
}

}  // namespace

Rivals::Rivals(kube::EventLoop& loop, live::Watches& watches, const Host& host, std::function<void()> changed)
    : loop_(loop), host_(host), changed_(std::move(changed)), slices_feed_(WatchSlices(watches)) {}

live::Feed& Rivals::WatchSlices(live::Watches& watches) {
  return watches.Subscribe(OwnSlices(host_), {.put = [this](api::Json slice) { PutSlice(slice); },
                                              .erase =
                                                  [this](const api::Ref& slice) {
                                                    if (slices_.erase(slice.name) > 0) changed_();
                                                  },
                                              .listed = changed_,
                                              .without = "publishing no ResourceSlices"});
}

void Rivals::PutSlice(api::Json slice) {
  if (slice["metadata"]["labels"][kManagedByLabel].View() == kManagedByAgent) return;
  slices_[slice["metadata"]["name"].String()] = {.driver = slice["spec"]["driver"].String(),
                                                 .devices = slice["spec"]["devices"].Dump()};
  changed_();
}

void Rivals::Look() {
  const std::filesystem::path folder = host_.kubelet_root / "device-plugins";
  nvidia_socket_.clear();
  has_own_socket_ = false;
  for (const std::string& name : host_.List(folder)) {
    if (name.contains(kOwnSocketMark)) {
      has_own_socket_ = true;
    } else if (name.starts_with("nvidia") && HasListener(host_.At(folder / name))) {
      nvidia_socket_ = name;
    }
  }
  asking_ = AskAllocatable(loop_, host_, [this](const Result<Assignables>& allocatable) {
    // A kubelet that is down has changed nothing.
    if (!allocatable) return;
    devices_ = allocatable->devices;
    if (has_own_socket_) {
      std::erase_if(devices_, [](const PluginDevice& device) { return device.resource.starts_with("nvidia.com/"); });
    }
    changed_();
  });
}

std::string Rivals::Of(const std::string& uuid) const {
  // Two plugins cannot share a resource's or a driver's name, whichever GPUs they have.
  if (!nvidia_socket_.empty()) return "the device plugin at " + nvidia_socket_;
  for (const auto& [name, slice] : slices_) {
    if (slice.driver == kGpuDriver || slice.devices.contains(uuid)) return "ResourceSlice " + name;
  }
  for (const PluginDevice& device : devices_) {
    if (device.id.contains(uuid) || device.resource == "nvidia.com/gpu")
      return "the device plugin of " + device.resource;
  }
  return {};
}

}  // namespace berth::agent
