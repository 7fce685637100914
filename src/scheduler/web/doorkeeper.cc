#include "scheduler/web/doorkeeper.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"

namespace berth::web {
namespace {

constexpr std::string_view kBearer = "Bearer ";

// The status of the review, or nothing, after logging why.
std::optional<nlohmann::json> Review(kube::Client& client, const kube::Resource& reviews, const nlohmann::json& spec) {
  const nlohmann::json review = {{"spec", spec}};
  const kube::Reply reply = client.Call({.method = kube::Method::kPost,
                                         .path = reviews.Path(),
                                         .body = review.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                                         .timeout = std::chrono::seconds(5)});
  const nlohmann::json answer = nlohmann::json::parse(reply.body, nullptr, false);
  if (reply.ok() && answer.contains("status")) return std::make_optional(answer.at("status"));
  LogWarning(fmt::format("the dashboard cannot create {}: {}", reviews.Name(), reply.Describe()));
  return std::nullopt;
}

bool Affirms(const nlohmann::json& status, const char* key) { return status.contains(key) && status.at(key) == true; }

}  // namespace

std::optional<Denial> Doorkeeper::Check(std::string_view authorization) {
  const std::string_view token =
      authorization.starts_with(kBearer) ? Trimmed(authorization.substr(kBearer.size())) : "";
  if (token.empty()) return Denial{.status = 401, .message = "A Kubernetes token is needed."};
  Denial unknown{.status = 503, .message = "The token could not be checked. The scheduler's log says why."};

  const std::lock_guard lock(mutex_);
  const auto identity =
      Review(client_, {.api_version = "authentication.k8s.io/v1", .plural = "tokenreviews"}, {{"token", token}});
  if (!identity) return unknown;
  if (!Affirms(*identity, "authenticated")) return Denial{.status = 401, .message = "The token is not valid."};

  const nlohmann::json user = identity->value("user", nlohmann::json::object());
  const std::string name = user.value("username", "");
  nlohmann::json spec = {{"user", name}, {"nonResourceAttributes", {{"path", kViewerUrl}, {"verb", "get"}}}};
  for (const char* key : {"uid", "groups", "extra"}) {
    if (user.contains(key)) spec[key] = user.at(key);
  }
  const auto access =
      Review(client_, {.api_version = "authorization.k8s.io/v1", .plural = "subjectaccessreviews"}, spec);
  if (!access) return unknown;
  if (Affirms(*access, "allowed")) return std::nullopt;
  return Denial{.status = 403, .message = fmt::format("{} may not get the non-resource URL {}.", name, kViewerUrl)};
}

}  // namespace berth::web
