#include "k8s/runtime/tls.h"

#include <fmt/format.h>
#include <httplib.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include "base/text.h"

namespace berth::live {
namespace {

Result<> LoadPair(SSL_CTX* context, const KeyFiles& files) {
  // OpenSSL would otherwise ask the terminal for the password of an encrypted key.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    return Fail(fmt::format("{}-cert {}: not a certificate in PEM", files.flag, files.certificate));
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Fail(fmt::format("{}-key {}: not the certificate's key in unencrypted PEM", files.flag, files.key));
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

bool UseSelfSigned(SSL_CTX& context) {
  constexpr int kDays = 3650;
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                                                                EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> owned(X509_new(), X509_free);
  if (!key || !owned) return false;
  X509* certificate = owned.get();
  X509_NAME* name = X509_get_subject_name(certificate);
  return X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("berth"), -1, -1,
                                    0) == 1 &&
         X509_set_issuer_name(certificate, name) == 1 && X509_set_version(certificate, X509_VERSION_3) == 1 &&
         ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
         X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
         X509_time_adj_ex(X509_getm_notAfter(certificate), kDays, 0, nullptr) != nullptr &&
         X509_set_pubkey(certificate, key.get()) == 1 && X509_sign(certificate, key.get(), EVP_sha256()) > 0 &&
         SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION) == 1 &&
         SSL_CTX_use_cert_and_key(&context, certificate, key.get(), nullptr, 1) == 1;
}

}  // namespace

Result<std::unique_ptr<HttpServer>> MakeTlsServer(const KeyFiles& files) {
  if (files.certificate.empty() || files.key.empty()) {
    return Fail(fmt::format("{0}-cert and {0}-key go together", files.flag));
  }
  for (const std::string& path : {files.certificate, files.key}) {
    if (const Result<std::string> readable = ReadWholeFile(path); !readable) return std::unexpected(readable.error());
  }
  auto server = std::make_unique<RenewingServer>(files);
  if (const Result<> loaded = server->Load(); !loaded) return std::unexpected(loaded.error());
  return std::make_unique<HttpServer>(std::move(server));
}

Result<std::unique_ptr<HttpServer>> MakeSelfSignedServer() {
  auto server = std::make_unique<httplib::SSLServer>(UseSelfSigned);
  if (!server->is_valid()) return Fail("cannot make a self-signed certificate; give --tls-cert and --tls-key");
  return std::make_unique<HttpServer>(std::move(server));
}

}  // namespace berth::live
