#include "controllers/cleanup/ray_dashboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"
#include "k8s/runtime/waiting.h"

namespace berth::cleanup {
namespace {

using State = Reading::State;

constexpr size_t kLongestAnswer = size_t{32} << 20U;
constexpr Duration kAnswerWithin = std::chrono::seconds(10);

// `number` counts units of so many milliseconds, and may have a fraction.
void NoteActivity(Reading& reading, api::Json number, double unit) {
  constexpr double kLatest = 1e14;
  const double millis = number ? std::strtod(number.Dump().c_str(), nullptr) * unit : 0;
  if (!(millis > 0 && millis < kLatest)) return;
  const Instant time{Duration(static_cast<int64_t>(millis))};
  reading.last_active = std::max(reading.last_active.value_or(time), time);
}

void Worsen(Reading& reading, State state, std::string detail) {
  if (reading.state != State::kIdle) return;
  reading.state = state;
  reading.detail = std::move(detail);
}

void JudgeComponents(api::Json components, Reading& reading) {
  if (!components["driver"]) components.Reject("has no driver component");
  components.ForEachField([&](std::string_view, api::Json component) {
    const std::string_view state = component["is_active"].View();
    if (state == "ACTIVE") Worsen(reading, State::kActive, "the cluster is active");
    if (state != "INACTIVE") Worsen(reading, State::kUnknown, "the dashboard cannot tell whether it is active");
    NoteActivity(reading, component["last_activity_at"], 1000);
  });
}

void JudgeJobs(api::Json jobs, Reading& reading) {
  if (!jobs.is_array()) jobs.Reject("is not a list");
  for (const api::Json job : jobs.Items()) {
    const std::string_view status = job["status"].View();
    if (status != "SUCCEEDED" && status != "FAILED" && status != "STOPPED") {
      Worsen(reading, State::kActive, "a job is pending or running");
    }
    NoteActivity(reading, job["start_time"], 1);
    NoteActivity(reading, job["end_time"], 1);
  }
}

void JudgeServe(api::Json serve, Reading& reading) {
  serve["applications"].ForEachField(
      [&](std::string_view, api::Json) { Worsen(reading, State::kActive, "Ray Serve has an application"); });
}

live::Task<kube::Reply> GetBounded(kube::Transport* transport, std::string path) {
  live::Signal ended;
  std::string body;
  kube::Reply reply;
  kube::Request request{.path = std::move(path), .timeout = kAnswerWithin};
  const kube::Handle exchange = transport->Stream(
      std::move(request),
      [&](std::string_view piece) {
        if (body.size() <= kLongestAnswer) body += piece;
      },
      [&](kube::Reply last) {
        reply = std::move(last);
        ended.Fire();
      });
  co_await ended.Wait();
  if (body.size() > kLongestAnswer) co_return kube::Reply::Lost("the answer is longer than 32 MiB");
  reply.body = std::move(body);
  co_return reply;
}

live::Task<Result<std::string>> ReadToken(live::Services services, api::Ref secret) {
  const kube::Resource secrets{.api_version = "v1", .plural = "secrets"};
  kube::Request request{.path = secrets.Path(secret.ns, secret.name)};
  const kube::Reply reply = co_await services.writes.Send(live::Lane::kBackground, std::move(request));
  if (!reply.ok()) co_return Fail(reply.Describe());
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(reply.body);
  try {
    // Otherwise whoever may make a RayCluster could have another's token sent to a pod of theirs.
    const api::Json fields = json.value_or(api::Json());
    const std::vector<api::Json> owners = fields["metadata"]["ownerReferences"].Items();
    if (std::ranges::none_of(owners, [&](api::Json owner) { return owner["uid"].View() == secret.uid; })) {
      co_return Fail("the cluster does not own it");
    }
    const std::string token = FromBase64(fields["data"]["auth_token"].View()).value_or("");
    if (token.empty() || HasControlCharacter(token)) co_return Fail("data.auth_token is not a token");
    co_return token;
  } catch (const api::FieldError& error) {
    co_return Fail(error.what());
  }
}

}  // namespace

Reading JudgeDashboard(std::string_view activities, std::string_view jobs, std::string_view serve) {
  Reading reading{.state = State::kIdle};
  api::JsonParser parser;
  const auto judge = [&](std::string_view what, std::string_view text, void (*read)(api::Json, Reading&)) {
    const Result<api::Json> json = parser.Parse(text);
    try {
      if (json) return read(*json, reading);
    } catch (const api::FieldError&) {  // NOLINT(bugprone-empty-catch): the same as text that is not JSON.
    }
    Worsen(reading, State::kUnknown, fmt::format("the dashboard's answer on {} cannot be read", what));
  };
  judge("activity", activities, JudgeComponents);
  judge("jobs", jobs, JudgeJobs);
  judge("Serve", serve, JudgeServe);
  return reading;
}

live::Task<Reading> AskDashboard(live::Services services, RayCluster cluster) {
  if (cluster.dashboard.empty()) co_return Reading{.detail = "its head has no address"};
  kube::Config config{.server = cluster.dashboard};
  if (!cluster.token_secret.empty()) {
    api::Ref secret{.ns = cluster.meta.ns, .name = cluster.token_secret, .uid = cluster.meta.uid};
    const Result<std::string> token = co_await ReadToken(services, secret);
    if (!token) co_return Reading{.detail = fmt::format("Secret {}: {}", secret.key(), token.error().message)};
    config.token = *token;
  }
  const Result<std::unique_ptr<kube::Transport>> transport = services.dial(config);
  if (!transport) co_return Reading{.detail = transport.error().message};

  static constexpr std::array kPaths = {"/api/component_activities", "/api/jobs/", "/api/serve/applications/"};
  std::vector<std::string> answers;
  Reading reading;
  for (const char* path : kPaths) {
    kube::Reply reply = co_await GetBounded(transport->get(), path);
    const bool no_serve = path == kPaths.back() && (reply.code == 404 || reply.code == 501);
    if (!reply.ok() && !no_serve) {
      // What a server at a tenant's address says is not passed on.
      reading.detail = fmt::format("the dashboard gave {} for {}",
                                   reply.code == 0 ? "no answer" : fmt::format("status {}", reply.code), path);
      break;
    }
    answers.push_back(no_serve ? "{}" : std::move(reply.body));
  }
  if (answers.size() == kPaths.size()) reading = JudgeDashboard(answers[0], answers[1], answers[2]);
  // A transport cannot be destroyed from its own callback.
  co_await live::Sleep(&services.loop, Duration::zero());
  co_return reading;
}

}  // namespace berth::cleanup
