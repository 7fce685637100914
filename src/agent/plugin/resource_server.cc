#include "agent/plugin/resource_server.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "agent/plugin/preference.h"
#include "agent/runtime/cdi.h"
#include "agent/runtime/sockets.h"
#include "base/log.h"
#include "device_plugin.pb.h"

namespace berth::agent::plugin {
namespace {

namespace messages = wire::deviceplugin;

// Short, since a kubelet that has restarted fails the pods that it admits before the plugin is back.
constexpr Duration kRegistrationPause = std::chrono::milliseconds(250);
constexpr Duration kRegistrationTimeout = std::chrono::seconds(5);
constexpr Duration kWatchPatience = std::chrono::seconds(2);

messages::Options PluginOptions() {
  messages::Options options;
  options.set_get_preferred_allocation_available(true);
  return options;
}

void Answer(rpc::Call& call, const Result<std::string>& reply) {
  if (!reply) return call.Refuse(reply.error().message);
  call.Reply(*reply);
}

}  // namespace

std::filesystem::path NewPluginSocket(const Host& host) {
  return host.kubelet_root / "device-plugins" / NewSocketName("gpu");
}

ResourceServer::ResourceServer(const Context& context, std::string resource, std::vector<Device> devices)
    : context_(context),
      resource_(std::move(resource)),
      devices_(std::move(devices)),
      socket_(NewPluginSocket(context.host)) {
  Upkeep();
}

void ResourceServer::Update(std::vector<Device> devices) {
  if (devices == devices_) return;
  devices_ = std::move(devices);
  for (const auto& call : watchers_) call->Send(EncodeDevices());
}

Result<> ResourceServer::Registered() const {
  if (!watchers_.empty()) return {};
  return Fail(
      fmt::format("the kubelet has not registered {}{}{}", resource_, obstacle_.empty() ? "" : ": ", obstacle_));
}

void ResourceServer::Upkeep() {
  std::erase_if(watchers_, [](const auto& call) { return call->closed(); });
  if (!watchers_.empty()) return;
  const Host& host = context_.host;
  timer_ = context_.loop.After(kRegistrationPause, [this] { Upkeep(); });
  // A kubelet removes the sockets when it starts.
  if (!server_ || !host.Has(socket_)) {
    server_.reset();
    auto server = rpc::Server::Listen(context_.loop, host.At(socket_), Methods());
    if (!server) {
      obstacle_ = server.error().message;
      return;
    }
    server_ = *std::move(server);
  }
  messages::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(socket_.filename().string());
  request.set_resource_name(resource_);
  *request.mutable_options() = PluginOptions();
  timer_.Cancel();
  registering_ =
      rpc::Ask(context_.loop, host.At(socket_.parent_path() / "kubelet.sock"), "/v1beta1.Registration/Register",
               request.SerializeAsString(), kRegistrationTimeout, [this](const Result<std::string>& reply) {
                 obstacle_ = reply ? "" : reply.error().message;
                 timer_ = context_.loop.After(reply ? kWatchPatience : kRegistrationPause, [this] { Upkeep(); });
               });
}

StringMap<rpc::Method> ResourceServer::Methods() {
  const std::string service = "/v1beta1.DevicePlugin/";
  StringMap<rpc::Method> methods;
  methods[service + "GetDevicePluginOptions"] = [](const std::string&, const auto& call) {
    call->Reply(PluginOptions().SerializeAsString());
  };
  methods[service + "ListAndWatch"] = [this](const std::string&, const auto& call) { Watch(call); };
  methods[service + "GetPreferredAllocation"] = [this](const std::string& request, const auto& call) {
    Answer(*call, Prefer(request));
  };
  methods[service + "Allocate"] = [this](const std::string& request, const auto& call) {
    Answer(*call, Allocate(request));
  };
  methods[service + "PreStartContainer"] = [](const std::string&, const auto& call) { call->Reply(""); };
  return methods;
}

// The kubelet also hangs up when an older instance of the agent goes, and then counts the devices as unhealthy.
void ResourceServer::Watch(const std::shared_ptr<rpc::Call>& call) {
  LogInfo(resource_ + ": registered with the kubelet");
  watchers_.push_back(call);
  call->Send(EncodeDevices());
  call->OnClosed([this] { Upkeep(); });
}

std::string ResourceServer::EncodeDevices() const {
  messages::DeviceList list;
  for (const Device& device : devices_) {
    messages::DeviceList::Device& entry = *list.add_devices();
    entry.set_id(device.id);
    entry.set_health(device.healthy ? "Healthy" : "Unhealthy");
    if (device.numa_node) entry.mutable_topology()->add_nodes()->set_id(*device.numa_node);
  }
  return list.SerializeAsString();
}

Result<std::string> ResourceServer::Prefer(const std::string& request) const {
  messages::PreferenceRequest asked;
  if (!asked.ParseFromString(request)) return Fail("the request is malformed");
  messages::Choice choice;
  for (const messages::PreferenceRequest::Container& container : asked.containers()) {
    if (std::ranges::any_of(devices_, [](const Device& each) { return each.id.contains("::"); })) {
      messages::Choice::Container& spread = *choice.add_containers();
      for (const std::string& id : PreferredReplicas({container.available().begin(), container.available().end()},
                                                     {container.must_include().begin(), container.must_include().end()},
                                                     std::max(container.size(), 0))) {
        spread.add_ids(id);
      }
      continue;
    }
    // MIG instances are not found here, and so are left to the kubelet.
    std::vector<const nvml::Gpu*> free;
    const auto add = [&](const auto& ids) {
      for (const NodeGpu& gpu : context_.state.gpus) {
        const bool listed = std::find(ids.begin(), ids.end(), gpu.uuid) != ids.end();
        if (listed && std::ranges::find(free, &gpu) == free.end()) free.push_back(&gpu);
      }
    };
    add(container.must_include());
    const size_t required = free.size();
    add(container.available());
    messages::Choice::Container& chosen = *choice.add_containers();
    for (const size_t i : PreferredGpus(free, required, std::max(container.size(), 0))) chosen.add_ids(free[i]->uuid);
  }
  return choice.SerializeAsString();
}

Result<std::string> ResourceServer::Allocate(const std::string& request) const {
  messages::Choice choice;
  if (!choice.ParseFromString(request)) return Fail("the request is malformed");
  messages::AllocateResponse response;
  for (const messages::Choice::Container& container : choice.containers()) {
    messages::AllocateResponse::Container& given = *response.add_containers();
    std::set<std::string> uuids;
    for (const std::string& id : container.ids()) {
      const auto device = std::ranges::find(devices_, id, &Device::id);
      if (device == devices_.end() || !device->healthy) return Fail(fmt::format("{} is not available", id));
      const std::string uuid = id.substr(0, id.find("::"));
      if (uuids.insert(uuid).second) given.add_cdi_devices()->set_name(CdiId(kPluginCdiKind, uuid));
    }
  }
  return response.SerializeAsString();
}

}  // namespace berth::agent::plugin
