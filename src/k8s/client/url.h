#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/string_map.h"

namespace berth::kube {

struct Url {
  // Lower case, as is the host.
  std::string scheme;
  // An IPv6 address has no brackets.
  std::string host;
  // The scheme's own if none is given.
  std::string port;
  // Empty, or with a leading and no final slash.
  std::string path;

  // HTTP and HTTPS only.
  static Result<Url> Parse(std::string_view text);

  // "host:port".
  [[nodiscard]] std::string Address() const;
  [[nodiscard]] std::string ToString() const { return scheme + "://" + Address() + path; }
};

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in either case, name for `server` by kubectl's rules, or
// nothing.
std::string ProxyFromEnvironment(const Url& server, const StringMap<std::string>& environment);

}  // namespace berth::kube
