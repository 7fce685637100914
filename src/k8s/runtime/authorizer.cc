#include "k8s/runtime/authorizer.h"

#include <fmt/format.h>
#include <httplib.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "k8s/api/encode.h"
#include "k8s/api/json.h"
#include "k8s/client/resource.h"

namespace berth::live {
namespace {

constexpr std::string_view kBearer = "Bearer ";
constexpr Duration kDenialLifetime = std::chrono::seconds(5);
// Half of a server's threads, so that probes are answered while the API server is slow.
constexpr int kMostReviewing = 4;
constexpr int kNotChecked = 503;

std::string DigestOf(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return {digest.begin(), digest.end()};
}

// Returns the status of the review, which lasts until `parser` is used again.
Result<api::Json> SendReview(const Authorizer::Call& call, const kube::Resource& reviews, std::string_view spec,
                             api::JsonParser& parser) {
  const kube::Reply reply = call({.method = kube::Method::kPost,
                                  .path = reviews.Path(),
                                  .body = fmt::format(R"({{"spec":{{{}}}}})", spec),
                                  .timeout = std::chrono::seconds(5)});
  const Result<api::Json> answer = reply.ok() ? parser.Parse(reply.body) : Fail(reply.Describe());
  if (!answer) return Fail(fmt::format("cannot create {}: {}", reviews.Name(), answer.error().message));
  return (*answer)["status"];
}

// Throws FieldError.
Result<std::optional<Denial>> ReviewAccess(const Authorizer::Call& call, std::string_view token, std::string_view url) {
  api::JsonParser parser;
  const Result<api::Json> identity =
      SendReview(call, {.api_version = "authentication.k8s.io/v1", .plural = "tokenreviews"},
                 "\"token\":" + api::Quote(token), parser);
  if (!identity) return std::unexpected(identity.error());
  if (!(*identity)["authenticated"].Bool()) return Denial{.status = 401, .message = "The token is not valid."};

  const api::Json user = (*identity)["user"];
  const std::string name = user["username"].String();
  std::string spec =
      fmt::format(R"("user":{},"nonResourceAttributes":{{"path":{},"verb":"get"}})", api::Quote(name), api::Quote(url));
  for (const char* key : {"uid", "groups", "extra"}) {
    if (user[key]) spec += fmt::format(R"(,"{}":{})", key, user[key].Dump());
  }
  const Result<api::Json> access =
      SendReview(call, {.api_version = "authorization.k8s.io/v1", .plural = "subjectaccessreviews"}, spec, parser);
  if (!access) return std::unexpected(access.error());
  if ((*access)["allowed"].Bool()) return std::nullopt;
  return Denial{.status = 403, .message = fmt::format("{} may not get the non-resource URL {}.", name, url)};
}

}  // namespace

void Deny(httplib::Response& response, const Denial& denial) {
  response.status = denial.status;
  if (denial.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  response.set_content(denial.message + "\n", "text/plain; charset=utf-8");
}

std::optional<Denial> Authorizer::Check(std::string_view authorization, Clock::time_point now) {
  const std::string_view token =
      authorization.starts_with(kBearer) ? Trimmed(authorization.substr(kBearer.size())) : "";
  if (token.empty()) return Denial{.status = 401, .message = "A Kubernetes token is needed."};
  const std::string digest = DigestOf(token);

  std::unique_lock lock(mutex_);
  const Answer* last = Find(answers_, digest);
  if (last != nullptr && now < last->expires) return last->denial;
  if (!MayReview(last != nullptr && !last->denial, now)) {
    return Denial{.status = 429, .message = "Too many tokens are being checked. Try again."};
  }
  ++reviewing_;
  lock.unlock();
  std::optional<Denial> denial = Review(token);
  lock.lock();
  --reviewing_;
  if (!denial || denial->status != kNotChecked) Remember(digest, denial, now);
  return denial;
}

// One place is kept for tokens that were allowed before, so that wrong tokens do not lock a scraper out.
bool Authorizer::MayReview(bool allowed_before, Clock::time_point now) {
  if (allowed_before) return reviewing_ < kMostReviewing;
  if (now >= second_ + std::chrono::seconds(1)) {
    second_ = now;
    reviews_this_second_ = 0;
  }
  if (reviewing_ >= kMostReviewing - 1 || reviews_this_second_ == kMostReviewsPerSecond) return false;
  ++reviews_this_second_;
  return true;
}

std::optional<Denial> Authorizer::Review(std::string_view token) {
  const std::lock_guard lock(call_mutex_);
  Result<std::optional<Denial>> reviewed;
  try {
    reviewed = ReviewAccess(call_, token, url_);
  } catch (const api::FieldError& error) {
    reviewed = Fail(fmt::format("a review cannot be read: {}", error.what()));
  }
  if (reviewed) return *reviewed;
  LogWarning(fmt::format("refusing a request for {}: {}", url_, reviewed.error().message));
  return Denial{.status = kNotChecked, .message = "The token could not be checked. berth's log says why."};
}

void Authorizer::Remember(const std::string& digest, const std::optional<Denial>& denial, Clock::time_point now) {
  answers_[digest] = {.denial = denial, .expires = now + (denial ? std::min(lifetime_, kDenialLifetime) : lifetime_)};
  if (answers_.size() <= kMostAnswers) return;
  // Denials go first, the oldest of them.
  const auto worth = [](const auto& entry) { return std::pair(!entry.second.denial, entry.second.expires); };
  answers_.erase(std::ranges::min_element(answers_, {}, worth));
}

}  // namespace berth::live
