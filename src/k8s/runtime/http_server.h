#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "base/result.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace berth::live {

struct ListenAddress {
  // An IPv6 host is in brackets.
  std::string host;
  // 0 is any free port.
  uint16_t port = 0;

  // From HOST:PORT. No host is every interface. Errors here and below name the address.
  static Result<ListenAddress> Parse(std::string_view text);
};

// Whether that is "localhost" or a literal loopback address. No name is looked up.
bool IsLoopback(std::string_view host);

// Serves requests without bodies from threads of its own, until it is destroyed.
class HttpServer {
 public:
  // Plain HTTP.
  HttpServer();
  explicit HttpServer(std::unique_ptr<httplib::Server> server);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // For adding routes, before Listen.
  httplib::Server& routes() { return *server_; }
  // May be tried again after a failure.
  Result<> Listen(const ListenAddress& address);
  // HOST:PORT, with the port that it got.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace berth::live
