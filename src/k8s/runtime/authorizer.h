#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/string_map.h"
#include "base/time.h"
#include "k8s/client/transport.h"

namespace httplib {
struct Response;
}  // namespace httplib

namespace berth::live {

struct Denial {
  // An HTTP status.
  int status = 0;
  std::string message;
};

void Deny(httplib::Response& response, const Denial& denial);

// Asks the API server whether a token's owner may `get` a non-resource URL. Any thread may use it. However many tokens
// it is shown, it holds few threads, sends few reviews and keeps few answers.
class Authorizer {
 public:
  using Clock = std::chrono::steady_clock;
  // Blocks. Called by one thread at a time.
  using Call = std::function<kube::Reply(kube::Request)>;

  static constexpr size_t kMostAnswers = 256;
  // Of tokens that have not been allowed before.
  static constexpr int kMostReviewsPerSecond = 10;

  // A yes is reused for `lifetime`, and a no for a few seconds at most.
  Authorizer(Call call, std::string url, Duration lifetime)
      : call_(std::move(call)), url_(std::move(url)), lifetime_(lifetime) {}

  // `authorization` is the request's header. Nothing means yes; whatever goes wrong means no.
  std::optional<Denial> Check(std::string_view authorization, Clock::time_point now = Clock::now());

 private:
  struct Answer {
    std::optional<Denial> denial;
    Clock::time_point expires;
  };

  bool MayReview(bool allowed_before, Clock::time_point now);
  std::optional<Denial> Review(std::string_view token);
  void Remember(const std::string& digest, const std::optional<Denial>& denial, Clock::time_point now);

  std::mutex call_mutex_;
  Call call_;
  std::string url_;
  Duration lifetime_;

  // Guards the rest, and is never held during a call.
  std::mutex mutex_;
  // By the token's SHA-256.
  StringMap<Answer> answers_;
  int reviewing_ = 0;
  Clock::time_point second_;
  int reviews_this_second_ = 0;
};

}  // namespace berth::live
