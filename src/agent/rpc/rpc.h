#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/client/event_loop.h"

// gRPC on Unix sockets, for single-threaded code: every callback runs from the loop. Messages are their bytes, and a
// method is its path, such as "/v1.PodResourcesLister/List".
namespace berth::rpc {

// What fits in a Unix socket's address.
inline constexpr size_t kLongestSocketPath = 107;

// Makes one call on a connection of its own. `on_reply` never runs from within this call.
kube::Handle Ask(kube::EventLoop& loop, const std::filesystem::path& socket, const std::string& method,
                 const std::string& request, Duration timeout, std::function<void(Result<std::string>)> on_reply);

// The server's side of one call. It may be kept for as long as is useful; what is said once it is closed is dropped.
class Call {
 public:
  virtual ~Call() = default;

  // One message of a stream.
  virtual void Send(const std::string& message) = 0;
  // The last or only message.
  virtual void Reply(const std::string& message) = 0;
  virtual void Refuse(const std::string& why) = 0;
  // It was answered, or the caller or the server has gone.
  [[nodiscard]] virtual bool closed() const = 0;
  // Has `task` run once the call has ended, unless the server has too. Only from within the Method.
  virtual void OnClosed(kube::Loop::Task task) = 0;
};

using Method = std::function<void(const std::string& request, const std::shared_ptr<Call>& call)>;

// Destroying it ends the open calls, once replies already given have left, and removes the socket.
class Server {
 public:
  // Makes the socket's folder, and replaces a socket that is already there.
  static Result<std::unique_ptr<Server>> Listen(kube::EventLoop& loop, const std::filesystem::path& socket,
                                                StringMap<Method> methods);
  virtual ~Server() = default;
};

}  // namespace berth::rpc
