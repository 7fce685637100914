#include "controllers/jobs/ssh_keys.h"

#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <chrono>
#include <future>
#include <memory>
#include <string>

#include "base/text.h"
#include "k8s/runtime/waiting.h"

namespace berth::jobs {
namespace {

constexpr size_t kRsaBits = 2048;
constexpr Duration kKeyPoll = std::chrono::milliseconds(10);

// RFC 4251's string.
std::string Counted(std::string_view bytes) {
  std::string wire;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) wire += static_cast<char>(bytes.size() >> shift & 0xffU);
  return wire.append(bytes);
}

// RFC 4251's mpint, whose top bit is the sign. Empty if the key lacks the number.
std::string WireNumber(const EVP_PKEY* key, const char* name) {
  BIGNUM* number = nullptr;
  if (EVP_PKEY_get_bn_param(key, name, &number) != 1) return "";
  std::string bytes(BN_num_bits(number) / 8 + 1, '\0');
  BN_bn2binpad(number, reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  BN_free(number);
  return Counted(bytes);
}

Result<SshKeys> GenerateKeys() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", kRsaBits),
                                                                EVP_PKEY_free);
  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new(BIO_s_mem()), BIO_free);
  if (!key || !pem ||
      PEM_write_bio_PrivateKey_traditional(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    return Fail("OpenSSL could not make an RSA key");
  }
  const std::string exponent = WireNumber(key.get(), OSSL_PKEY_PARAM_RSA_E);
  const std::string modulus = WireNumber(key.get(), OSSL_PKEY_PARAM_RSA_N);
  if (exponent.empty() || modulus.empty()) return Fail("OpenSSL could not give the public half of an RSA key");
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(pem.get(), &text));
  return SshKeys{.private_key = std::string(text, size),
                 .public_key = "ssh-rsa " + ToBase64(Counted("ssh-rsa") + exponent + modulus) + "\n"};
}

}  // namespace

live::Task<Result<SshKeys>> MakeSshKeys(kube::Loop* loop) {
  std::future<Result<SshKeys>> keys = std::async(std::launch::async, GenerateKeys);
  while (keys.wait_for(Duration::zero()) != std::future_status::ready) co_await live::Sleep(loop, kKeyPoll);
  co_return keys.get();
}

}  // namespace berth::jobs
