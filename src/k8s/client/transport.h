#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"
#include "k8s/client/loop.h"

namespace berth::kube {

enum class Method : uint8_t { kGet, kPost, kPut, kPatch, kDelete };

std::string_view NameOf(Method method);

inline constexpr std::string_view kJson = "application/json";
inline constexpr std::string_view kMergePatch = "application/merge-patch+json";
inline constexpr std::string_view kStrategicMergePatch = "application/strategic-merge-patch+json";
inline constexpr std::string_view kJsonPatch = "application/json-patch+json";
inline constexpr std::string_view kApplyPatch = "application/apply-patch+yaml";
// As `accept`, asks for the object's metadata alone, which is far cheaper for both sides.
inline constexpr std::string_view kMetadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

// Which request goes next when all connections are busy. Equals go in the order in which they were sent.
enum class Priority : uint8_t { kHigh, kNormal, kLow };

struct Request {
  Method method = Method::kGet;
  // With its query, already escaped.
  std::string path;
  std::string body;
  // Both are kept as views, so they must be constants.
  std::string_view content_type = kJson;
  std::string_view accept = kJson;
  Priority priority = Priority::kNormal;
  // For the whole exchange, from when a connection is free for it.
  Duration timeout = std::chrono::seconds(30);
};

enum class Outcome : uint8_t {
  // 2xx.
  kApplied,
  // Certainly had no effect: 3xx, 4xx, or code 0 if it was never sent.
  kRefused,
  // May or may not have had its effect: 5xx, or code 0 after a timeout or a broken connection. Read before repeating.
  kUnknown,
};

struct Reply {
  Outcome outcome = Outcome::kUnknown;
  // The HTTP status, or 0 if no whole answer came.
  int code = 0;
  // From the server's Status, such as "AlreadyExists" or "Conflict".
  std::string reason;
  // The server's words, or what went wrong on the way. Empty if applied.
  std::string message;
  std::optional<Duration> retry_after;
  std::string body;

  // Fills in the rest from an HTTP answer.
  static Reply FromHttp(int code, std::string body);
  static Reply NotSent(std::string why);
  static Reply Lost(std::string why);

  [[nodiscard]] bool ok() const { return outcome == Outcome::kApplied; }
  // Whether the same request may succeed later: no answer, 401, 429 or 5xx.
  [[nodiscard]] bool transient() const { return code == 0 || code == 401 || code == 429 || code >= 500; }
  // For a log line, such as "409 Conflict: the object has been modified".
  [[nodiscard]] std::string Describe() const;
};

// Carries requests to the API server. Callbacks run from the loop, never from within Send or Stream, and may send and
// cancel freely, but not destroy the transport. Nothing is repeated, except once after a 401 if there are newer
// credentials: acting on 429 and `retry_after` is up to the caller. A cancelled write may still take effect.
class Transport {
 public:
  using OnReply = std::function<void(Reply)>;
  using OnData = std::function<void(std::string_view)>;

  virtual ~Transport() = default;

  virtual Handle Send(Request request, OnReply on_reply) = 0;
  // Passes on the body of a 2xx answer in arbitrary pieces as it arrives, then calls `on_end`, whose reply is ok if the
  // server ended the stream cleanly. A stream never waits for a free connection.
  virtual Handle Stream(Request request, OnData on_data, OnReply on_end) = 0;
};

}  // namespace berth::kube
