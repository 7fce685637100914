#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "k8s/runtime/http_server.h"

namespace berth::web {

// A server with the certificate chain and the key in these PEM files. They are read again for each connection, so that
// a renewed certificate needs no restart; while they do not make a pair, the first pair serves.
Result<std::unique_ptr<live::HttpServer>> MakeTlsServer(const std::string& certificate, const std::string& key);

}  // namespace berth::web
