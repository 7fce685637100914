#pragma once

#include "k8s/runtime/serving_options.h"
#include "tools/cmdline/command.h"

namespace berth::cmdline {

// For the commands that serve probes and metrics. `options` must outlive the parsing.
inline void AddServingFlags(Command command, live::ServingOptions& options) {
  command
      .Option("--listen", options.listen,
              "Where to serve /healthz, /readyz and /metrics; port 0 is any free port. Beyond loopback it speaks TLS, "
              "and /metrics needs a Kubernetes token")
      .Takes("HOST:PORT")
      .ShowDefault();
  command.Option("--tls-cert", options.certificate, "The certificate for --listen, in place of a self-signed one")
      .Takes("FILE");
  command.Option("--tls-key", options.key, "The key of that certificate").Takes("FILE");
  command.Switch("--insecure-metrics", options.insecure,
                 "Serve --listen in plain HTTP to anyone, even beyond loopback");
}

}  // namespace berth::cmdline
