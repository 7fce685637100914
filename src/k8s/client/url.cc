#include "k8s/client/url.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include "base/text.h"

namespace berth::kube {
namespace {

std::string LowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::optional<unsigned> WholeNumber(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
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
  const std::optional<unsigned> bits =
      slash == std::string_view::npos ? base->bits : WholeNumber(range.substr(slash + 1));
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
  const size_t mark = text.find("://");
  Url url{.scheme = mark == std::string_view::npos ? "https" : LowerCase(text.substr(0, mark))};
  std::string_view rest = mark == std::string_view::npos ? text : text.substr(mark + 3);
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t slash = std::min(rest.find('/'), rest.size());
  const auto [host, port] = SplitAddress(rest.substr(0, slash));
  url.host = LowerCase(host);
  url.port = port;
  url.path = rest.substr(slash);
  if (url.port.empty()) url.port = url.scheme == "http" ? "80" : "443";
  const unsigned number = WholeNumber(url.port).value_or(0);
  if ((url.scheme != "http" && url.scheme != "https") || host.empty() || host.contains('@') || number == 0 ||
      number > UINT16_MAX || rest.find_first_of("?# ") != std::string_view::npos || HasControlCharacter(rest)) {
    return Fail("must have the form https://host[:port][/path]");
  }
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
