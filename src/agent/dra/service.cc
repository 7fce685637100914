#include "agent/dra/service.h"

#include <fmt/format.h>

#include <utility>

#include "agent/runtime/sockets.h"
#include "base/log.h"
#include "dra.pb.h"
#include "registration.pb.h"

namespace berth::agent::dra {
namespace {

constexpr Duration kSocketUpkeep = std::chrono::seconds(1);
// The kubelet forgets a device's health after 30 seconds, and gives a call 45.
constexpr Duration kHealthPeriod = std::chrono::seconds(10);
constexpr Duration kPreparePatience = std::chrono::seconds(30);
// The kubelet acts on a missing socket within a second.
constexpr Duration kLinger = std::chrono::milliseconds(1500);

constexpr std::string_view kUnregistered = "the kubelet has not registered the DRA plugin";

void DescribePrepared(const Prepared& prepared, const std::string& pool, wire::dra::PrepareResponse::Outcome& outcome) {
  for (size_t i = 0; i < prepared.claim.grants.size(); ++i) {
    const Grant& grant = prepared.claim.grants[i];
    wire::dra::PrepareResponse::Device& device = *outcome.add_devices();
    device.add_request_names(grant.request);
    device.set_pool_name(pool);
    device.set_device_name(grant.device);
    if (!prepared.cdi_ids[i].empty()) device.add_cdi_device_ids(prepared.cdi_ids[i]);
    if (!grant.share_id.empty()) device.set_share_id(grant.share_id);
  }
}

}  // namespace

Service::Service(const Context& context, const Driver& driver, Preparer& preparer, std::function<void()> registered)
    : context_(context),
      driver_(driver),
      preparer_(preparer),
      registered_(std::move(registered)),
      obstacle_(kUnregistered) {
  const std::string name = NewSocketName(driver.nickname());
  driver_socket_ = context.host.kubelet_root / "plugins/berth" / name;
  registration_socket_ = context.host.kubelet_root / "plugins_registry" / name;
  Upkeep();
}

void Service::Stop() {
  lingering_ = obstacle_.empty();
  registration_server_.reset();
  timer_ = context_.loop.After(kLinger, [this] { lingering_ = false; });
}

Result<> Service::Registered() const {
  if (obstacle_.empty()) return {};
  return Fail(obstacle_);
}

void Service::Upkeep() {
  timer_ = context_.loop.After(kSocketUpkeep, [this] { Upkeep(); });
  // The kubelet would go on calling an instance that was killed.
  RemoveDeadSockets(context_.host, registration_socket_);
  RemoveDeadSockets(context_.host, driver_socket_);
  if (!registration_server_ || !context_.host.Has(registration_socket_) || !context_.host.Has(driver_socket_)) {
    const Result<> listening = Listen();
    if (!listening && listening.error().message != obstacle_) LogWarning(listening.error().message);
    obstacle_ = listening ? std::string(kUnregistered) : listening.error().message;
  }
  if (context_.loop.Elapsed() >= health_due_) SendHealth();
}

Result<> Service::Listen() {
  registration_server_.reset();
  driver_server_.reset();
  auto driver_server = rpc::Server::Listen(context_.loop, context_.host.At(driver_socket_), DriverMethods());
  if (!driver_server) return std::unexpected(driver_server.error());
  driver_server_ = *std::move(driver_server);
  auto registration = rpc::Server::Listen(context_.loop, context_.host.At(registration_socket_), RegistrationMethods());
  if (!registration) return std::unexpected(registration.error());
  registration_server_ = *std::move(registration);
  return {};
}

StringMap<rpc::Method> Service::DriverMethods() {
  StringMap<rpc::Method> methods;
  for (const std::string_view version : {"v1", "v1beta1"}) {
    const std::string service = fmt::format("/k8s.io.kubelet.pkg.apis.dra.{}.DRAPlugin/", version);
    methods[service + "NodePrepareResources"] = [this](const std::string& request, const auto& call) {
      calls_.Start(Prepare(request, call));
    };
    methods[service + "NodeUnprepareResources"] = [this](const std::string& request, const auto& call) {
      calls_.Start(Unprepare(request, call));
    };
  }
  methods["/v1alpha1.DRAResourceHealth/NodeWatchResources"] = [this](const std::string&, const auto& call) {
    health_watchers_.push_back(call);
    SendHealth();
  };
  return methods;
}

StringMap<rpc::Method> Service::RegistrationMethods() {
  StringMap<rpc::Method> methods;
  methods["/pluginregistration.Registration/GetInfo"] = [this](const std::string&, const auto& call) {
    wire::registration::PluginInfo info;
    info.set_type("DRAPlugin");
    info.set_name(std::string(driver_.name()));
    info.set_endpoint(driver_socket_.string());
    for (const char* version : {"v1.DRAPlugin", "v1beta1.DRAPlugin", "v1alpha1.DRAResourceHealth"}) {
      info.add_supported_versions(version);
    }
    call->Reply(info.SerializeAsString());
  };
  methods["/pluginregistration.Registration/NotifyRegistrationStatus"] = [this](const std::string& request,
                                                                                const auto& call) {
    wire::registration::RegistrationStatus status;
    if (!status.ParseFromString(request)) return call->Refuse("the request is malformed");
    obstacle_ = status.plugin_registered() ? "" : "the kubelet refused the DRA plugin: " + status.error();
    LogInfo(fmt::format("{}: {}", driver_.name(), obstacle_.empty() ? "registered with the kubelet" : obstacle_));
    call->Reply("");
    if (obstacle_.empty()) registered_();
  };
  return methods;
}

live::Task<> Service::Prepare(std::string request, std::shared_ptr<rpc::Call> call) {
  wire::dra::ClaimsRequest asked;
  if (!asked.ParseFromString(request)) co_return call->Refuse("the request is malformed");
  const Duration deadline = context_.loop.Elapsed() + kPreparePatience;
  const std::function<bool()> give_up = [&] { return call->closed() || context_.loop.Elapsed() > deadline; };
  wire::dra::PrepareResponse response;
  for (const wire::dra::ClaimsRequest::Claim& claim : asked.claims()) {
    const api::Ref ref{.ns = claim.ns(), .name = claim.name(), .uid = claim.uid()};
    const Result<Prepared> prepared = co_await preparer_.Prepare(ref, give_up);
    wire::dra::PrepareResponse::Entry& entry = *response.add_claims();
    entry.set_uid(ref.uid);
    if (prepared) {
      DescribePrepared(*prepared, context_.host.node_name, *entry.mutable_outcome());
      LogInfo(fmt::format("{}: prepared {}", driver_.name(), ref.key()));
    } else {
      entry.mutable_outcome()->set_error(prepared.error().message);
      LogWarning(fmt::format("{}: cannot prepare {}: {}", driver_.name(), ref.key(), prepared.error().message));
    }
  }
  call->Reply(response.SerializeAsString());
}

live::Task<> Service::Unprepare(std::string request, std::shared_ptr<rpc::Call> call) {
  wire::dra::ClaimsRequest asked;
  if (!asked.ParseFromString(request)) co_return call->Refuse("the request is malformed");
  wire::dra::UnprepareResponse response;
  for (const wire::dra::ClaimsRequest::Claim& claim : asked.claims()) {
    const Result<> done = co_await preparer_.Unprepare(claim.uid());
    wire::dra::UnprepareResponse::Entry& entry = *response.add_claims();
    entry.set_uid(claim.uid());
    entry.mutable_outcome()->set_error(done ? "" : done.error().message);
    const std::string key = api::KeyOf(claim.ns(), claim.name());
    if (done) {
      LogInfo(fmt::format("{}: unprepared {}", driver_.name(), key));
    } else {
      LogWarning(fmt::format("{}: cannot unprepare {}: {}", driver_.name(), key, done.error().message));
    }
  }
  call->Reply(response.SerializeAsString());
}

void Service::SendHealth() {
  using wire::dra::HealthReport;
  health_due_ = context_.loop.Elapsed() + kHealthPeriod;
  std::erase_if(health_watchers_, [](const auto& call) { return call->closed(); });
  if (health_watchers_.empty()) return;
  // With every feature on, a driver describes every device that a pod could hold.
  const Pool pool = driver_.Describe({.taints = true, .consumable_capacity = true, .counters = true});
  const auto now = std::chrono::floor<std::chrono::seconds>(context_.loop.Now());
  HealthReport report;
  for (const api::Device& device : pool.devices) {
    HealthReport::Device& entry = *report.add_devices();
    entry.mutable_device()->set_pool_name(context_.host.node_name);
    entry.mutable_device()->set_device_name(device.name);
    entry.set_health(pool.broken.contains(device.name) ? HealthReport::UNHEALTHY : HealthReport::HEALTHY);
    entry.set_last_updated_time(now.time_since_epoch().count());
  }
  const std::string message = report.SerializeAsString();
  for (const auto& call : health_watchers_) call->Send(message);
}

}  // namespace berth::agent::dra
