#include "k8s/client/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>
#include <optional>

#include "base/text.h"

namespace berth::kube {
namespace {

std::string LowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

struct HostAndPort {
  std::string_view host;
  std::string_view port;
};

HostAndPort SplitAddress(std::string_view address) {
  if (const size_t close = address.find(']'); address.starts_with('[') && close != std::string_view::npos) {
    return {.host = address.substr(1, close - 1), .port = address.substr(std::min(close + 2, address.size()))};
  }
  if (std::ranges::count(address, ':') != 1) return {.host = address};
  const size_t colon = address.find(':');
  return {.host = address.substr(0, colon), .port = address.substr(colon + 1)};
}

struct IpAddress {
  std::array<unsigned char, 16> bytes{};
  unsigned bits = 0;
};

std::optional<IpAddress> ParseIp(std::string_view text) {
  const bool v6 = text.contains(':');
  IpAddress address{.bits = v6 ? 128U : 32U};
  if (inet_pton(v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), address.bytes.data()) != 1) return std::nullopt;
  return address;
}

// `range` is an address, with or without "/bits".
bool InRange(const IpAddress& address, std::string_view range) {
  const size_t slash = range.find('/');
  const std::optional<IpAddress> base = ParseIp(range.substr(0, slash));
  if (!base || base->bits != address.bits) return false;
  const std::optional<int64_t> bits =
      slash == std::string_view::npos ? base->bits : ParseWholeNumber(range.substr(slash + 1));
  if (!bits || *bits > base->bits) return false;
  for (unsigned bit = 0; bit < *bits; ++bit) {
    if (((address.bytes.at(bit / 8) ^ base->bytes.at(bit / 8)) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool Exempts(std::string_view entry, const Url& server) {
  if (entry == "*") return true;
  auto [host, port] = SplitAddress(entry);
  if (host.empty() || (!port.empty() && port != server.port)) return false;
  if (const std::optional<IpAddress> address = ParseIp(server.host)) return InRange(*address, host);
  if (host.starts_with("*.")) host.remove_prefix(1);
  // A leading dot stands for subdomains only.
  if (host.starts_with('.')) return server.host.ends_with(host);
  return server.host == host || server.host.ends_with("." + std::string(host));
}

std::string EitherCase(const StringMap<std::string>& environment, std::string_view name) {
  for (const std::string& spelling : {std::string(name), LowerCase(name)}) {
    if (const std::string* value = Find(environment, spelling); value != nullptr && !value->empty()) return *value;
  }
  return {};
}

}  // namespace

Result<Url> Url::Parse(std::string_view text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const CURLUcode code =
      curl_url_set(parsed.get(), CURLUPART_URL, std::string(text).c_str(), CURLU_DEFAULT_SCHEME | CURLU_PATH_AS_IS);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return std::string(value != nullptr ? value : "");
  };
  Url url{.scheme = part(CURLUPART_SCHEME),
          .host = LowerCase(SplitAddress(part(CURLUPART_HOST)).host),
          .port = part(CURLUPART_PORT),
          .path = part(CURLUPART_PATH)};
  while (url.path.ends_with('/')) url.path.pop_back();
  if (code != CURLUE_OK || (url.scheme != "http" && url.scheme != "https") || HasControlCharacter(text) ||
      !(part(CURLUPART_USER) + part(CURLUPART_PASSWORD) + part(CURLUPART_QUERY) + part(CURLUPART_FRAGMENT)).empty()) {
    return Fail("must have the form https://host[:port][/path]");
  }
  if (const std::string zone = part(CURLUPART_ZONEID); !zone.empty()) url.host += "%25" + zone;
  return url;
}

std::string Url::Address() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::string ProxyFromEnvironment(const Url& server, const StringMap<std::string>& environment) {
  const std::string exemptions = "localhost,127.0.0.0/8,::1," + LowerCase(EitherCase(environment, "NO_PROXY"));
  for (const std::string_view entry : SplitAt(exemptions, ',')) {
    if (Exempts(Trimmed(entry), server)) return {};
  }
  return EitherCase(environment, server.scheme == "https" ? "HTTPS_PROXY" : "HTTP_PROXY");
}

}  // namespace berth::kube
