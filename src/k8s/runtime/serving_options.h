#pragma once

#include <string>

namespace berth::live {

// Where and how a process serves its probes and metrics.
struct ServingOptions {
  // HOST:PORT, with an IPv6 host in brackets. No host is every interface, and port 0 any free port.
  std::string listen;
  // Paths. Without them, a port beyond loopback gets a self-signed certificate.
  std::string certificate;
  std::string key;
  // Plain HTTP and no token, even beyond loopback.
  bool insecure = false;
};

}  // namespace berth::live
