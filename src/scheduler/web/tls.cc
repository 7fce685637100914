#include "scheduler/web/tls.h"

#include <fmt/format.h>
#include <httplib.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/text.h"

namespace berth::web {
namespace {

struct KeyFiles {
  std::string certificate;
  std::string key;
};

Result<> LoadPair(SSL_CTX* context, const KeyFiles& files) {
  // OpenSSL would otherwise ask the terminal for the password of an encrypted key.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    return Fail(fmt::format("--dashboard-tls-cert {}: not a certificate in PEM", files.certificate));
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Fail(fmt::format("--dashboard-tls-key {}: not the certificate's key in unencrypted PEM", files.key));
  }
  return {};
}

class RenewingServer final : public httplib::SSLServer {
 public:
  explicit RenewingServer(KeyFiles files) : SSLServer([](SSL_CTX&) { return true; }), files_(std::move(files)) {}

  Result<> Load() {
    if (!is_valid()) return Fail("cannot set up TLS");
    SSL_CTX_set_min_proto_version(ssl_context(), TLS1_2_VERSION);
    SSL_CTX_set_cert_cb(ssl_context(), Renew, &files_);
    return LoadPair(ssl_context(), files_);
  }

 private:
  static int Renew(SSL* connection, void* files) {
    const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> fresh(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
    if (fresh && LoadPair(fresh.get(), *static_cast<const KeyFiles*>(files))) {
      STACK_OF(X509)* chain = nullptr;
      SSL_CTX_get0_chain_certs(fresh.get(), static_cast<void*>(&chain));
      SSL_certs_clear(connection);
      return SSL_use_cert_and_key(connection, SSL_CTX_get0_certificate(fresh.get()),
                                  SSL_CTX_get0_privatekey(fresh.get()), chain, 1);
    }
    ERR_clear_error();
    return 1;
  }

  KeyFiles files_;
};

}  // namespace

Result<std::unique_ptr<live::HttpServer>> MakeTlsServer(const std::string& certificate, const std::string& key) {
  for (const std::string& path : {certificate, key}) {
    if (const Result<std::string> readable = ReadWholeFile(path); !readable) return std::unexpected(readable.error());
  }
  auto server = std::make_unique<RenewingServer>(KeyFiles{.certificate = certificate, .key = key});
  if (const Result<> loaded = server->Load(); !loaded) return std::unexpected(loaded.error());
  return std::make_unique<live::HttpServer>(std::move(server));
}

}  // namespace berth::web
