#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node/part.h"
#include "agent/rpc/rpc.h"

namespace berth::agent::plugin {

inline constexpr std::string_view kPluginCdiKind = "berth.dev/gpu";

// A new path for a socket of the device plugin.
std::filesystem::path NewPluginSocket(const Host& host);

// Serves one resource, such as nvidia.com/gpu, to the kubelet, and registers again whenever that has lost it.
class ResourceServer {
 public:
  struct Device {
    // A UUID, which is its name among the CDI devices of kPluginCdiKind. A replica has "::N" after that.
    std::string id;
    bool healthy = false;
    std::optional<int> numa_node;

    bool operator==(const Device&) const = default;
  };

  ResourceServer(const Context& context, std::string resource, std::vector<Device> devices);

  void Update(std::vector<Device> devices);
  // Why the kubelet is not watching it.
  [[nodiscard]] Result<> Registered() const;

 private:
  void Upkeep();
  StringMap<rpc::Method> Methods();
  void Watch(const std::shared_ptr<rpc::Call>& call);
  [[nodiscard]] std::string EncodeDevices() const;
  [[nodiscard]] Result<std::string> Prefer(const std::string& request) const;
  [[nodiscard]] Result<std::string> Allocate(const std::string& request) const;

  const Context& context_;
  std::string resource_;
  std::vector<Device> devices_;
  std::filesystem::path socket_;
  std::string obstacle_;
  std::vector<std::shared_ptr<rpc::Call>> watchers_;
  std::unique_ptr<rpc::Server> server_;
  kube::Handle registering_;
  kube::Handle timer_;
};

}  // namespace berth::agent::plugin
