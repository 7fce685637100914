#include "k8s/client/credentials.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"

namespace berth::kube {
namespace {

constexpr Duration kRereadPeriod = std::chrono::seconds(50);
// However a plugin ends, that result stands this long unless the server rejects it, so that it is not run in a loop.
constexpr Duration kShortestValidity = std::chrono::seconds(1);

Result<> LoadPem(const Pem& pem, std::string_view what, std::string& into) {
  if (pem.empty()) return {};
  const Result<std::string> text = pem.data.empty() ? ReadWholeFile(pem.file) : pem.data;
  if (!text) return Fail(fmt::format("{}: {}", what, text.error().message));
  if (!text->contains("-----BEGIN ") || !text->contains("-----END ")) {
    return Fail(fmt::format("{}: {} is not PEM", what, pem.data.empty() ? pem.file : "the data"));
  }
  into = *text;
  return {};
}

Result<std::string> ReadToken(const std::string& file) {
  const Result<std::string> text = ReadWholeFile(file);
  if (!text) return Fail("token: " + text.error().message);
  const std::string_view token = Trimmed(*text);
  if (token.empty() || HasControlCharacter(token)) return Fail(fmt::format("token: {} must hold one line", file));
  return std::string(token);
}

Result<> LoadAuthorization(const Config& config, std::string& into) {
  if (!config.token_file.empty()) {
    const Result<std::string> token = ReadToken(config.token_file);
    if (!token && (!into.empty() || config.token.empty())) return std::unexpected(token.error());
    into = "Bearer " + token.value_or(config.token);
  } else if (!config.token.empty()) {
    into = "Bearer " + config.token;
  } else if (!config.username.empty()) {
    into = "Basic " + ToBase64(config.username + ":" + config.password);
  }
  return {};
}

}  // namespace

Credentials::Credentials(Loop& loop, Config config, RunPlugin run_plugin, std::function<void()> plugin_ended)
    : loop_(loop),
      config_(std::move(config)),
      run_plugin_(std::move(run_plugin)),
      plugin_ended_(std::move(plugin_ended)) {}

Result<> Credentials::ReadFiles() {
  reread_at_ = loop_.Elapsed() + kRereadPeriod;
  const std::array results = {LoadPem(config_.authority, "certificate authority", from_files_.authority),
                              LoadPem(config_.certificate, "client certificate", from_files_.certificate),
                              LoadPem(config_.key, "client key", from_files_.key),
                              LoadAuthorization(config_, from_files_.authorization)};
  Publish();
  for (const Result<>& result : results) {
    if (!result) return result;
  }
  return {};
}

Result<std::shared_ptr<const Secrets>> Credentials::Current() {
  if (loop_.Elapsed() >= reread_at_) {
    const Result<> read = ReadFiles();
    if (!read && !unreadable_) LogWarning("keeping the earlier credentials: " + read.error().message);
    unreadable_ = !read;
  }
  if (!config_.exec) return current_;
  if (!running_ && loop_.Now() >= plugin_valid_until_) {
    running_ = run_plugin_(*config_.exec, [this](Result<ExecCredential> result) { OnPluginEnd(std::move(result)); });
  }
  if (running_) return nullptr;
  if (!from_plugin_) return std::unexpected(from_plugin_.error());
  return current_;
}

void Credentials::Rejected(const Secrets* used) {
  if (used != current_.get()) return;
  reread_at_ = loop_.Elapsed();
  if (from_plugin_) plugin_valid_until_ = Instant::min();
}

void Credentials::Suspect() { reread_at_ = loop_.Elapsed(); }

void Credentials::OnPluginEnd(Result<ExecCredential> result) {
  running_.reset();
  from_plugin_ = std::move(result);
  const Instant expires = from_plugin_ ? from_plugin_->expires.value_or(Instant::max()) : Instant::min();
  plugin_valid_until_ = std::max(expires, loop_.Now() + kShortestValidity);
  if (from_plugin_) Publish();
  plugin_ended_();
}

void Credentials::Publish() {
  Secrets secrets = from_files_;
  if (from_plugin_ && !from_plugin_->token.empty()) secrets.authorization = "Bearer " + from_plugin_->token;
  if (from_plugin_ && !from_plugin_->key.empty()) {
    secrets.certificate = from_plugin_->certificate;
    secrets.key = from_plugin_->key;
  }
  if (!current_ || *current_ != secrets) current_ = std::make_shared<const Secrets>(std::move(secrets));
}

}  // namespace berth::kube
