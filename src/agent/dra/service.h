#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/dra/driver.h"
#include "agent/dra/preparer.h"
#include "agent/node/part.h"
#include "agent/rpc/rpc.h"

namespace berth::agent::dra {

// The sockets through which the kubelet finds and calls a driver. Each instance of the agent has its own, so that the
// kubelet can use the new one before the old one goes.
class Service {
 public:
  // `registered` is called when the kubelet has accepted it.
  Service(const Context& context, const Driver& driver, Preparer& preparer, std::function<void()> registered);

  // Tells the watchers of the devices' health.
  void SendHealth();
  // Has the kubelet forget this instance. Calls are answered until it is idle.
  void Stop();
  [[nodiscard]] bool idle() const { return !lingering_ && calls_.empty(); }

  // Why the kubelet does not know the driver.
  [[nodiscard]] Result<> Registered() const;

 private:
  void Upkeep();
  Result<> Listen();
  StringMap<rpc::Method> DriverMethods();
  StringMap<rpc::Method> RegistrationMethods();
  live::Task<> Prepare(std::string request, std::shared_ptr<rpc::Call> call);
  live::Task<> Unprepare(std::string request, std::shared_ptr<rpc::Call> call);

  const Context& context_;
  const Driver& driver_;
  Preparer& preparer_;
  std::function<void()> registered_;
  // The host's paths.
  std::filesystem::path driver_socket_;
  std::filesystem::path registration_socket_;

  std::string obstacle_;
  bool lingering_ = false;
  std::vector<std::shared_ptr<rpc::Call>> health_watchers_;
  Duration health_due_{};
  std::unique_ptr<rpc::Server> driver_server_;
  std::unique_ptr<rpc::Server> registration_server_;
  live::TaskSet calls_;
  kube::Handle timer_;
};

}  // namespace berth::agent::dra
