#include "scheduler/web/dashboard.h"

#include <httplib.h>

#include <array>
#include <functional>
#include <span>

#include "scheduler/web/documents.h"

namespace berth::web {
namespace {

constexpr auto kPage = std::to_array<std::string_view>({
#include "page_html.inc"
});
constexpr auto kStyles = std::to_array<std::string_view>({
#include "page_css.inc"
});
constexpr auto kScripts = std::to_array<std::string_view>({
#include "page_js.inc"
});

constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
// With the charset, the library does not compress it, which would take seconds for a large cluster.
constexpr const char* kDataType = "application/json; charset=utf-8";

using Render = std::function<std::optional<std::string>(const Snapshot&, const httplib::Request&)>;

bool IsForLoopback(const httplib::Request& request) {
  const std::string host = request.get_header_value("Host");
  const Result<live::ListenAddress> with_port = live::ListenAddress::Parse(host);
  return live::IsLoopback(with_port ? with_port->host : host);
}

Query QueryOf(const httplib::Request& request) {
  return {.text = request.get_param_value("q"),
          .queue = request.get_param_value("queue"),
          .job = request.get_param_value("job"),
          .pod = request.get_param_value("pod"),
          .eviction = request.get_param_value("eviction")};
}

class Routes {
 public:
  Routes(httplib::Server& server, Monitor& monitor, live::Authorizer* authorizer)
      : server_(server), monitor_(monitor), authorizer_(authorizer) {}

  void AddFile(const char* pattern, const char* type, std::span<const std::string_view> parts) {
    std::string text;
    for (const std::string_view part : parts) text += part;
    Add(pattern,
        [type, text](const httplib::Request&, httplib::Response& response) { response.set_content(text, type); });
  }

  void AddData(const char* pattern, const Render& render) {
    Add(pattern, [monitor = &monitor_, authorizer = authorizer_, render](const httplib::Request& request,
                                                                         httplib::Response& response) {
      if (authorizer != nullptr) {
        const std::optional<live::Denial> denial = authorizer->Check(request.get_header_value("Authorization"));
        if (denial) return live::Deny(response, *denial);
      }
      const std::shared_ptr<const Snapshot> snapshot = monitor->LookClosely();
      if (!snapshot) return live::Deny(response, {.status = 503, .message = "The scheduler is stuck, or busy."});
      if (snapshot->role == Snapshot::Role::kStandby) response.set_header("Berth-Standby", "true");
      const std::optional<std::string> document = render(*snapshot, request);
      if (!document) return live::Deny(response, {.status = 404, .message = "There is no such node or job."});
      response.set_content(*document, kDataType);
    });
  }

 private:
  void Add(const char* pattern, const httplib::Server::Handler& handler) {
    const bool local = authorizer_ == nullptr;
    server_.Get(pattern, [local, handler](const httplib::Request& request, httplib::Response& response) {
      response.set_header("Content-Security-Policy", kContentPolicy);
      response.set_header("X-Content-Type-Options", "nosniff");
      response.set_header("Cross-Origin-Resource-Policy", "same-origin");
      response.set_header("Referrer-Policy", "no-referrer");
      response.set_header("Cache-Control", "no-store");
      if (local && !IsForLoopback(request)) {
        return live::Deny(response,
                          {.status = 403, .message = "Without TLS, the dashboard answers only to localhost."});
      }
      handler(request, response);
    });
  }

  httplib::Server& server_;
  Monitor& monitor_;
  live::Authorizer* authorizer_;
};

}  // namespace

void AddDashboard(live::HttpServer& server, Monitor& monitor, Explainer& explainer, live::Authorizer* authorizer) {
  Routes routes(server.routes(), monitor, authorizer);
  routes.AddFile("/", "text/html; charset=utf-8", kPage);
  routes.AddFile(R"(/dashboard\.css)", "text/css; charset=utf-8", kStyles);
  routes.AddFile(R"(/dashboard\.js)", "text/javascript; charset=utf-8", kScripts);
  routes.AddData("/data/state", [](const Snapshot& snapshot, const httplib::Request& request) {
    return std::make_optional(StateDocument(snapshot, QueryOf(request)));
  });
  routes.AddData("/data/why", [&explainer](const Snapshot& snapshot, const httplib::Request& request) {
    return WhyDocument(snapshot, QueryOf(request), explainer);
  });
  routes.AddData("/data/node", [](const Snapshot& snapshot, const httplib::Request& request) {
    return NodeDocument(snapshot, request.get_param_value("name"));
  });
}

}  // namespace berth::web
