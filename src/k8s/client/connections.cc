#include "k8s/client/connections.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/check.h"
#include "k8s/client/resource.h"

namespace berth::kube {

// libcurl takes its numbers as long, through varargs.
using CurlNumber = long;  // NOLINT(google-runtime-int)

template <auto kFree>
struct FreeWith {
  void operator()(auto* pointer) const { kFree(pointer); }
};
using Lines = std::unique_ptr<curl_slist, FreeWith<curl_slist_free_all>>;

// An easy handle with the options that all requests share. Setting those up costs more than a request, so it is kept.
struct Easy {
  std::unique_ptr<CURL, FreeWith<curl_easy_cleanup>> curl{curl_easy_init()};
  std::shared_ptr<const Secrets> secrets;
  std::array<char, CURL_ERROR_SIZE> error{};
};

struct Exchange {
  uint64_t id = 0;
  const Request* request = nullptr;
  // The pool's, for libcurl's callbacks.
  const std::function<bool()>* may_write = nullptr;
  std::vector<uint64_t>* streams_with_data = nullptr;
  Transport::OnData on_data;
  Transport::OnReply on_reply;
  std::unique_ptr<Easy> easy;
  Lines headers;
  // What has arrived and has not been passed on.
  std::string received;
  bool sent = false;
  // Why it was stopped just before going out.
  std::string_view stopped_because;

  [[nodiscard]] int code() const {
    CurlNumber code = 0;
    curl_easy_getinfo(easy->curl.get(), CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }
};

namespace {

constexpr CurlNumber kConnectSeconds = 10;
// Below the 90 seconds after which the server closes an idle connection, so that no write races with that.
constexpr CurlNumber kIdleSeconds = 60;
// libcurl's own minute would outlast the Lease of a leader whose server has moved to another address.
constexpr CurlNumber kAddressSeconds = 2;
constexpr CurlNumber kKeepaliveSeconds = 10;
constexpr unsigned kUnacknowledgedMillis = 25'000;
constexpr CurlNumber kMostIdleConnections = 256;
constexpr curl_off_t kLongestRetryAfterSeconds = 300;

void Append(Lines& lines, const std::string& line) { lines.reset(curl_slist_append(lines.release(), line.c_str())); }

void SetBlob(CURL* easy, CURLoption option, std::string text) {
  curl_blob blob{.data = text.data(), .len = text.size(), .flags = CURL_BLOB_COPY};
  curl_easy_setopt(easy, option, text.empty() ? nullptr : &blob);
}

int TuneSocket(void* /*unused*/, curl_socket_t fd, curlsocktype /*purpose*/) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &kUnacknowledgedMillis, sizeof kUnacknowledgedMillis);
  return CURL_SOCKOPT_OK;
}

// As with kubectl, a SOCKS proxy resolves the server's name, which libcurl spells socks5h.
std::string ProxyForCurl(const std::string& url) {
  return url.starts_with("socks5:") ? "socks5h" + url.substr(url.find(':')) : url;
}

std::vector<std::string> ImpersonationHeaders(const Impersonation& other) {
  std::vector<std::string> headers;
  if (!other.user.empty()) headers.push_back("Impersonate-User: " + other.user);
  if (!other.uid.empty()) headers.push_back("Impersonate-Uid: " + other.uid);
  for (const std::string& group : other.groups) headers.push_back("Impersonate-Group: " + group);
  for (const auto& [key, values] : other.extra) {
    for (const std::string& value : values)
      headers.push_back(fmt::format("Impersonate-Extra-{}: {}", Escape(key), value));
  }
  return headers;
}

}  // namespace

class Connections::Pool {
 public:
  Pool(EventLoop& loop, const Url& server, const Config& config, HttpOptions options)
      : loop_(loop),
        server_(server),
        options_(std::move(options)),
        proxy_(ProxyForCurl(config.proxy)),
        insecure_(config.insecure),
        common_headers_(ImpersonationHeaders(config.impersonate)) {
    Check(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK, "libcurl starts");
    // libcurl verifies the name in the URL, so that carries the name to verify, and is redirected to the server.
    Url named = server;
    if (!config.tls_server_name.empty()) {
      named.host = config.tls_server_name;
      Append(connect_to_, "::" + server.Address());
      common_headers_.push_back("Host: " + server.Address());
    }
    base_url_ = named.ToString();
    common_headers_.emplace_back("Expect:");  // Else a large body waits a round trip for leave to be sent.

    share_.reset(curl_share_init());
    curl_share_setopt(share_.get(), CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    multi_.reset(curl_multi_init());
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &Pool::OnSocketWanted);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, &Pool::OnTimerWanted);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kMostIdleConnections);
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    while (!exchanges_.empty()) Remove(exchanges_.begin()->first);
    multi_.reset();  // Its callbacks use the other members.
  }

  Handle Start(const Request& request, const std::shared_ptr<const Secrets>& secrets, Transport::OnData on_data,
               Transport::OnReply on_reply) {
    const uint64_t id = ++started_;
    const auto exchange = std::make_shared<Exchange>(Exchange{.id = id,
                                                              .request = &request,
                                                              .may_write = &options_.may_write,
                                                              .streams_with_data = &streams_with_data_,
                                                              .on_data = std::move(on_data),
                                                              .on_reply = std::move(on_reply),
                                                              .easy = TakeEasy(secrets)});
    exchanges_.emplace(id, exchange);
    Prepare(*exchange);
    Check(curl_multi_add_handle(multi_.get(), exchange->easy->curl.get()) == CURLM_OK, "libcurl takes a request");
    return Handle([this, id] { Remove(id); });
  }

 private:
  std::unique_ptr<Easy> MakeEasy() {
    auto easy = std::make_unique<Easy>();
    CURL* curl = easy->curl.get();
    Check(curl != nullptr, "libcurl makes a handle");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, easy->error.data());
    curl_easy_setopt(curl, CURLOPT_SHARE, share_.get());
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Never block on a name look-up that was given up.
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CurlNumber{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(curl, CURLOPT_USERAGENT, options_.user_agent.c_str());
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, connect_to_.get());
    // Both are always set, so that libcurl does not read the environment by rules of its own.
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy_.c_str());
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");

    curl_easy_setopt(curl, CURLOPT_SSLVERSION, CurlNumber{CURL_SSLVERSION_TLSv1_2});
    // Every server takes P-256. One without X25519, OpenSSL's first offer, may ask for P-384, which doubles the cost.
    curl_easy_setopt(curl, CURLOPT_SSL_EC_CURVES, "P-256:X25519:P-384:P-521");
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, insecure_ ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, insecure_ ? 0L : 2L);
    // The system's folder of roots would be trusted beside the configured authority. Without it, libcurl also parses
    // the system's bundle once, not for each connection.
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);

    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl, CURLOPT_DNS_CACHE_TIMEOUT, kAddressSeconds);
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, kIdleSeconds);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, kKeepaliveSeconds);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, kKeepaliveSeconds / 2);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, &TuneSocket);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, &Pool::OnAboutToSend);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Pool::OnReceived);
    return easy;
  }

  std::unique_ptr<Easy> TakeEasy(const std::shared_ptr<const Secrets>& secrets) {
    if (spare_.empty()) spare_.push_back(MakeEasy());
    std::unique_ptr<Easy> easy = std::move(spare_.back());
    spare_.pop_back();
    if (easy->secrets != secrets) {
      // libcurl reuses no connection that was made with another certificate or authority.
      easy->secrets = secrets;
      SetBlob(easy->curl.get(), CURLOPT_CAINFO_BLOB, secrets->authority);
      SetBlob(easy->curl.get(), CURLOPT_PROXY_CAINFO_BLOB, secrets->authority);
      SetBlob(easy->curl.get(), CURLOPT_SSLCERT_BLOB, secrets->certificate);
      SetBlob(easy->curl.get(), CURLOPT_SSLKEY_BLOB, secrets->key);
    }
    return easy;
  }

  void Prepare(Exchange& exchange) {
    const Request& request = *exchange.request;
    CURL* curl = exchange.easy->curl.get();
    const std::string& authorization = exchange.easy->secrets->authorization;
    for (const std::string& header : common_headers_) Append(exchange.headers, header);
    if (!authorization.empty()) Append(exchange.headers, "Authorization: " + authorization);
    Append(exchange.headers, fmt::format("Accept: {}", request.accept));
    if (request.method == Method::kGet) {
      curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    } else {
      Append(exchange.headers, fmt::format("Content-Type: {}", request.content_type));
      curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.c_str());
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, std::string(NameOf(request.method)).c_str());
    curl_easy_setopt(curl, CURLOPT_URL, (base_url_ + request.path).c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exchange.headers.get());
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, std::max<CurlNumber>(request.timeout.count(), 1));
    curl_easy_setopt(curl, CURLOPT_PRIVATE, &exchange);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    // Whatever silenced one connection has probably silenced the idle ones, and each would cost a timeout to find out.
    if (last_timeout_) {
      const auto since = std::chrono::floor<std::chrono::seconds>(loop_.Elapsed() - *last_timeout_);
      curl_easy_setopt(curl, CURLOPT_MAXLIFETIME_CONN, std::max<CurlNumber>(since.count(), 1));
    }
  }

  void Remove(uint64_t id) {
    const auto entry = exchanges_.extract(id);
    if (!entry) return;
    curl_multi_remove_handle(multi_.get(), entry.mapped()->easy->curl.get());
    spare_.push_back(std::move(entry.mapped()->easy));
  }

  // libcurl's callbacks only take notes, because libcurl may not be called from them and our callers' callbacks do.
  static int OnSocketWanted(CURL* /*easy*/, curl_socket_t fd, int what, void* self, void* /*unused*/) {
    Pool& pool = *static_cast<Pool*>(self);
    if (what == CURL_POLL_REMOVE) {
      pool.sockets_.erase(fd);
      return 0;
    }
    const EventLoop::Readiness wanted{.read = what == CURL_POLL_IN || what == CURL_POLL_INOUT,
                                      .write = what == CURL_POLL_OUT || what == CURL_POLL_INOUT};
    pool.sockets_[fd] = pool.loop_.WatchFile(fd, wanted, [&pool, fd](EventLoop::Readiness ready) {
      pool.Drive(fd, (ready.read ? CURL_CSELECT_IN : 0) | (ready.write ? CURL_CSELECT_OUT : 0));
    });
    return 0;
  }

  static int OnTimerWanted(CURLM* /*multi*/, CurlNumber millis, void* self) {
    Pool& pool = *static_cast<Pool*>(self);
    pool.timer_ =
        millis < 0 ? Handle() : pool.loop_.After(Duration(millis), [&pool] { pool.Drive(CURL_SOCKET_TIMEOUT, 0); });
    return 0;
  }

  static int OnAboutToSend(void* data, char* /*peer*/, char* /*local*/, int /*peer_port*/, int /*local_port*/) {
    Exchange& exchange = *static_cast<Exchange*>(data);
    if (exchange.request->method != Method::kGet) {
      // libcurl would silently repeat a request whose connection closed without an answer.
      if (exchange.sent) {
        exchange.stopped_because = "the connection closed before an answer came";
      } else if (*exchange.may_write && !(*exchange.may_write)()) {
        exchange.stopped_because = "this process may no longer write";
      }
    }
    if (!exchange.stopped_because.empty()) return CURL_PREREQFUNC_ABORT;
    exchange.sent = true;
    return CURL_PREREQFUNC_OK;
  }

  static size_t OnReceived(char* bytes, size_t /*one*/, size_t count, void* data) {
    Exchange& exchange = *static_cast<Exchange*>(data);
    if (exchange.on_data && exchange.received.empty() && exchange.code() / 100 == 2) {
      exchange.streams_with_data->push_back(exchange.id);
    }
    constexpr size_t kLongestRefusal = size_t{1} << 20U;
    if (exchange.on_data && exchange.code() / 100 != 2 && exchange.received.size() > kLongestRefusal) return 0;
    exchange.received.append(bytes, count);
    return count;
  }

  void Drive(curl_socket_t fd, int events) {
    int count = 0;
    curl_multi_socket_action(multi_.get(), fd, events, &count);
    for (const uint64_t id : std::exchange(streams_with_data_, {})) {
      const auto found = exchanges_.find(id);
      if (found == exchanges_.end()) continue;
      const std::shared_ptr<Exchange> exchange = found->second;  // Its callback may cancel it.
      exchange->on_data(std::exchange(exchange->received, {}));
    }
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      Exchange* exchange = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
      Reply reply = Conclude(*exchange, message->data.result);
      const Transport::OnReply on_reply = std::move(exchange->on_reply);
      Remove(exchange->id);
      on_reply(std::move(reply));
    }
  }

  Reply Conclude(Exchange& exchange, CURLcode result) {
    if (result == CURLE_OK) {
      Reply reply = Reply::FromHttp(exchange.code(), std::move(exchange.received));
      curl_off_t seconds = 0;
      if (!reply.ok()) curl_easy_getinfo(exchange.easy->curl.get(), CURLINFO_RETRY_AFTER, &seconds);
      if (seconds > 0) reply.retry_after = std::chrono::seconds(std::min(seconds, kLongestRetryAfterSeconds));
      return reply;
    }
    if (result == CURLE_OPERATION_TIMEDOUT) last_timeout_ = loop_.Elapsed();
    std::string_view cause = exchange.stopped_because;
    if (cause.empty()) cause = exchange.easy->error.data();
    if (cause.empty()) cause = curl_easy_strerror(result);
    std::string message = fmt::format("{}: {}", server_.ToString(), cause);
    return exchange.sent ? Reply::Lost(std::move(message)) : Reply::NotSent(std::move(message));
  }

  EventLoop& loop_;
  Url server_;
  HttpOptions options_;
  std::string proxy_;
  bool insecure_;
  std::string base_url_;
  std::vector<std::string> common_headers_;
  Lines connect_to_;

  std::unique_ptr<CURLSH, FreeWith<curl_share_cleanup>> share_;
  std::unique_ptr<CURLM, FreeWith<curl_multi_cleanup>> multi_;
  std::vector<std::unique_ptr<Easy>> spare_;
  std::unordered_map<uint64_t, std::shared_ptr<Exchange>> exchanges_;
  std::vector<uint64_t> streams_with_data_;
  uint64_t started_ = 0;
  std::optional<Duration> last_timeout_;
  std::unordered_map<curl_socket_t, Handle> sockets_;
  Handle timer_;
};

Connections::Connections(EventLoop& loop, const Url& server, const Config& config, HttpOptions options)
    : pool_(std::make_unique<Pool>(loop, server, config, std::move(options))) {}

Connections::~Connections() = default;

Handle Connections::Start(const Request& request, const std::shared_ptr<const Secrets>& secrets,
                          Transport::OnData on_data, Transport::OnReply on_reply) {
  return pool_->Start(request, secrets, std::move(on_data), std::move(on_reply));
}

}  // namespace berth::kube
