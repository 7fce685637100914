#include "agent/inspect/rivals.h"

#include <algorithm>
#include <utility>

#include "agent/node/collections.h"
#include "agent/node/state.h"
#include "agent/runtime/sockets.h"

namespace berth::agent {
namespace {

// The name of a socket in one of the kubelet's folders that begins with `prefix` and has a listener, or empty.
std::string LiveSocket(const Host& host, std::string_view folder, std::string_view prefix) {
  for (const std::string& name : host.List(host.kubelet_root / folder)) {
    if (name.starts_with(prefix) && ProbeSocket(host.At(host.kubelet_root / folder / name)) == Listening::kYes)
      return name;
  }
  return {};
}

}  // namespace

Rivals::Rivals(kube::EventLoop& loop, live::Watches& watches, const Host& host, std::function<void()> changed)
    : loop_(loop), host_(host), changed_(std::move(changed)) {
  const auto erase = [this](const api::Ref& slice) {
    if (slices_.erase(slice.name) > 0) changed_();
  };
  watches.Subscribe(
      OwnSlices(host),
      {.put = [this](api::Json slice) { PutSlice(slice); }, .erase = erase, .without = "publishing no ResourceSlices"});
}

void Rivals::PutSlice(api::Json slice) {
  if (slice["metadata"]["labels"][kManagedByLabel].View() == kManagedByAgent) return;
  slices_[slice["metadata"]["name"].String()] = {.driver = slice["spec"]["driver"].String(),
                                                 .devices = slice["spec"]["devices"].Dump()};
  changed_();
}

void Rivals::Look() {
  nvidia_socket_ = LiveSocket(host_, "device-plugins", "nvidia");
  // This shows NVIDIA's DRA driver before the API server shows its slices.
  if (nvidia_socket_.empty()) nvidia_socket_ = LiveSocket(host_, "plugins_registry", kGpuDriver);
  has_own_socket_ = std::ranges::any_of(host_.List(host_.kubelet_root / "device-plugins"),
                                        [](const std::string& name) { return name.contains(kOwnSocketMark); });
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
  if (!nvidia_socket_.empty()) return "the plugin at " + nvidia_socket_;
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
