#include "k8s/runtime/http_server.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <httplib.h>

#include <cstring>
#include <limits>

#include "base/text.h"

namespace berth::live {
namespace {

constexpr size_t kServerThreads = 8;

std::string Unbracketed(std::string_view host) {
  return std::string(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host);
}

}  // namespace

Result<ListenAddress> ListenAddress::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const int64_t number = colon == std::string_view::npos ? -1 : ParseWholeNumber(text.substr(colon + 1)).value_or(-1);
  if (number < 0 || number > std::numeric_limits<uint16_t>::max()) return Fail(fmt::format("{}: not HOST:PORT", text));
  return ListenAddress{.host = colon == 0 ? "0.0.0.0" : std::string(text.substr(0, colon)),
                       .port = static_cast<uint16_t>(number)};
}

bool IsLoopback(std::string_view host) {
  const std::string bare = Unbracketed(host);
  if (in_addr v4{}; inet_pton(AF_INET, bare.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (in6_addr v6{}; inet_pton(AF_INET6, bare.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return bare == "localhost";
}

HttpServer::HttpServer() : HttpServer(std::make_unique<httplib::Server>()) {}

HttpServer::HttpServer(std::unique_ptr<httplib::Server> server) : server_(std::move(server)) {
  // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): the server owns it.
  server_->new_task_queue = [] { return new httplib::ThreadPool(kServerThreads); };
  // The library's default lets two processes share a port unnoticed.
  server_->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server_->set_keep_alive_max_count(1);
  server_->set_keep_alive_timeout(1);
  server_->set_read_timeout(1);
  server_->set_payload_max_length(0);
  // Answers are sent whole. The library would hold a copy for each range asked for, and has no switch for that.
  server_->set_pre_routing_handler([](const httplib::Request& request, httplib::Response&) {
    const_cast<httplib::Request&>(request).ranges.clear();
    return httplib::Server::HandlerResponse::Unhandled;
  });
}

HttpServer::~HttpServer() {
  if (!thread_.joinable()) return;
  // The library ignores a stop that comes before its thread has begun to listen.
  while (!server_->is_running() && !ended_) std::this_thread::yield();
  server_->stop();
  thread_.join();
}

Result<> HttpServer::Listen(const ListenAddress& address) {
  const std::string host = Unbracketed(address.host);
  errno = 0;
  int port = address.port;
  if (port == 0) {
    port = server_->bind_to_any_port(host);
  } else if (!server_->bind_to_port(host, port)) {
    port = -1;
  }
  if (port < 0) {
    return Fail(
        fmt::format("{}:{}: {}", address.host, address.port, errno == 0 ? "unknown host" : std::strerror(errno)));
  }
  address_ = fmt::format("{}:{}", address.host, port);
  thread_ = std::thread([this] {
    server_->listen_after_bind();
    ended_ = true;
  });
  return {};
}

}  // namespace berth::live
