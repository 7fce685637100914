#include "k8s/client/transport.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "k8s/api/json.h"

namespace berth::kube {
namespace {

constexpr size_t kLongestExcerpt = 200;
constexpr int64_t kLongestRetrySeconds = 300;

void ReadStatus(Reply& reply) {
  api::JsonParser parser;
  const Result<api::Json> status = parser.Parse(reply.body);
  if (!status) return;
  try {
    reply.reason = (*status)["reason"].String();
    reply.message = (*status)["message"].String();
    if (const int64_t seconds = (*status)["details"]["retryAfterSeconds"].Int(); seconds > 0) {
      reply.retry_after = std::chrono::seconds(std::min(seconds, kLongestRetrySeconds));
    }
  } catch (const api::FieldError&) {
    reply.reason.clear();  // Not a Status: a proxy may answer anything.
  }
}

}  // namespace

std::string_view NameOf(Method method) {
  static constexpr std::array<std::string_view, 5> kNames = {"GET", "POST", "PUT", "PATCH", "DELETE"};
  return kNames.at(static_cast<size_t>(method));
}

Reply Reply::FromHttp(int code, std::string body) {
  Reply reply{.outcome = Outcome::kApplied, .code = code, .body = std::move(body)};
  if (code / 100 == 2) return reply;
  reply.outcome = code / 100 == 3 || code / 100 == 4 ? Outcome::kRefused : Outcome::kUnknown;
  ReadStatus(reply);
  if (reply.message.empty()) reply.message = reply.body.substr(0, std::min(reply.body.find('\n'), kLongestExcerpt));
  return reply;
}

Reply Reply::NotSent(std::string why) { return {.outcome = Outcome::kRefused, .message = std::move(why)}; }

Reply Reply::Lost(std::string why) { return {.outcome = Outcome::kUnknown, .message = std::move(why)}; }

std::string Reply::Describe() const {
  if (code == 0) return message;
  return fmt::format("{}{}{}{}{}", code, reason.empty() ? "" : " ", reason, message.empty() ? "" : ": ", message);
}

}  // namespace berth::kube
