#include "k8s/client/http_transport.h"

#include <fmt/core.h>

#include <map>
#include <optional>
#include <unordered_map>

#include "k8s/client/connections.h"
#include "k8s/client/credentials.h"
#include "k8s/client/url.h"

namespace berth::kube {
namespace {

// Decides when each request gets a connection, and with which credentials.
class HttpTransport final : public Transport {
 public:
  HttpTransport(EventLoop& loop, const Url& server, const Config& config, HttpOptions options)
      : loop_(loop),
        max_in_flight_(options.max_in_flight),
        credentials_(
            loop, config,
            [&loop](const ExecPlugin& plugin, auto done) { return RunExecPlugin(loop, plugin, std::move(done)); },
            [this] { Dispatch(); }),
        connections_(loop, server, config, std::move(options)) {}
  HttpTransport(const HttpTransport&) = delete;
  HttpTransport& operator=(const HttpTransport&) = delete;
  ~HttpTransport() override {
    while (!calls_.empty()) Take(calls_.begin()->first);
  }

  Result<> ReadCredentials() { return credentials_.ReadFiles(); }

  Handle Send(Request request, OnReply on_reply) override {
    return Stream(std::move(request), nullptr, std::move(on_reply));
  }

  Handle Stream(Request request, OnData on_data, OnReply on_end) override {
    const uint64_t id = ++made_;
    Call& call = calls_[id];
    call = {.id = id, .request = std::move(request), .on_data = std::move(on_data), .on_reply = std::move(on_end)};
    Enqueue(call);
    return Handle([this, id] { Take(id); });
  }

 private:
  struct Call {
    uint64_t id = 0;
    Request request;
    OnData on_data;
    OnReply on_reply;
    // Of its latest try.
    std::shared_ptr<const Secrets> secrets;
    // The answer to its first try, while it has another chance.
    std::unique_ptr<Reply> unauthorized;
    Handle exchange;

    [[nodiscard]] bool streaming() const { return static_cast<bool>(on_data); }
    // Streams come first, since they need not wait.
    [[nodiscard]] std::pair<int, uint64_t> place() const {
      return {streaming() ? -1 : static_cast<int>(request.priority), id};
    }
  };

  void Enqueue(Call& call) {
    waiting_.emplace(call.place(), &call);
    DispatchSoon();
  }

  // Forgets the call, and gives it to the caller. Dropping it ends its exchange.
  std::unordered_map<uint64_t, Call>::node_type Take(uint64_t id) {
    auto entry = calls_.extract(id);
    if (entry && waiting_.erase(entry.mapped().place()) == 0) LeaveFlight(entry.mapped());
    return entry;
  }

  void LeaveFlight(const Call& call) {
    if (call.streaming()) return;
    --in_flight_;
    if (!waiting_.empty()) DispatchSoon();
  }

  void DispatchSoon() {
    if (dispatch_) return;
    dispatch_ = loop_.Post([this] {
      dispatch_.reset();
      Dispatch();
    });
  }

  void Dispatch() {
    // What the callbacks below send waits for the next turn, or one that repeats at once would never let the loop run.
    const uint64_t newest = made_;
    while (!waiting_.empty()) {
      Call& call = *waiting_.begin()->second;
      if (call.id > newest || (!call.streaming() && in_flight_ >= max_in_flight_)) return;
      const Result<std::shared_ptr<const Secrets>> secrets = credentials_.Current();
      if (!secrets) {
        Finish(call, Reply::NotSent(secrets.error().message));
      } else if (*secrets == nullptr) {
        return;
      } else if (call.unauthorized && *secrets == call.secrets) {
        Finish(call, std::move(*call.unauthorized));
      } else {
        Start(call, *secrets);
      }
    }
  }

  void Start(Call& call, const std::shared_ptr<const Secrets>& secrets) {
    waiting_.erase(call.place());
    if (!call.streaming()) ++in_flight_;
    call.secrets = secrets;
    call.exchange = connections_.Start(call.request, secrets, call.on_data,
                                       [this, &call](Reply reply) { OnAnswer(call, std::move(reply)); });
  }

  void OnAnswer(Call& call, Reply reply) {
    if (reply.code == 0) credentials_.Suspect();
    if (reply.code != 401 || call.unauthorized) {
      Finish(call, std::move(reply));
      return;
    }
    credentials_.Rejected(call.secrets.get());
    call.unauthorized = std::make_unique<Reply>(std::move(reply));
    LeaveFlight(call);
    Enqueue(call);
  }

  void Finish(const Call& call, Reply reply) { Take(call.id).mapped().on_reply(std::move(reply)); }

  EventLoop& loop_;
  size_t max_in_flight_;
  Credentials credentials_;
  Connections connections_;

  uint64_t made_ = 0;
  size_t in_flight_ = 0;
  std::unordered_map<uint64_t, Call> calls_;
  // Every call is either here or in flight.
  std::map<std::pair<int, uint64_t>, Call*> waiting_;
  std::optional<Handle> dispatch_;
};

}  // namespace

Result<std::unique_ptr<Transport>> MakeHttpTransport(EventLoop& loop, const Config& config, HttpOptions options) {
  const Result<Url> server = Url::Parse(config.server);
  if (!server) return Fail(fmt::format("server \"{}\" {}", config.server, server.error().message));
  auto transport = std::make_unique<HttpTransport>(loop, *server, config, std::move(options));
  if (const Result<> read = transport->ReadCredentials(); !read) return std::unexpected(read.error());
  return transport;
}

}  // namespace berth::kube
