#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "k8s/runtime/http_server.h"

namespace berth::live {

// The paths of a certificate chain and its key, in PEM.
struct KeyFiles {
  // Errors name these flags, with "-cert" and "-key" after it.
  std::string flag;
  std::string certificate;
  std::string key;
};

// The files are read again for each connection, so that a renewed certificate needs no restart. While they do not make
// a pair, the first pair serves.
Result<std::unique_ptr<HttpServer>> MakeTlsServer(const KeyFiles& files);

// With a new key, which never leaves memory.
Result<std::unique_ptr<HttpServer>> MakeSelfSignedServer();

}  // namespace berth::live
