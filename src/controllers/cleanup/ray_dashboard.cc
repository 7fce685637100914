#include "controllers/cleanup/ray_dashboard.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "controllers/cleanup/ray_answers.h"
#include "k8s/runtime/waiting.h"

namespace berth::cleanup {
namespace {

constexpr size_t kLongestAnswer = size_t{8} << 20U;
constexpr Duration kAnswerWithin = std::chrono::seconds(10);

// What a server at a tenant's address says is not passed on, so an error is in berth's own words.
live::Task<Result<std::string>> Ask(kube::Transport* transport, const Question* question) {
  live::Signal ended;
  std::string body;
  kube::Reply reply;
  kube::Request request{.path = std::string(question->path), .timeout = kAnswerWithin};
  const kube::Handle exchange = transport->Stream(
      std::move(request),
      [&](std::string_view piece) {
        body += piece;
        if (body.size() > kLongestAnswer) ended.Fire();
      },
      [&](kube::Reply last) {
        reply = std::move(last);
        ended.Fire();
      });
  co_await ended.Wait();
  if (reply.ok()) co_return body;
  if (question->optional && (reply.code == 404 || reply.code == 501)) co_return "{}";
  std::string what = reply.code == 0 ? "no answer" : fmt::format("status {}", reply.code);
  if (body.size() > kLongestAnswer) what = "more than 8 MiB";
  co_return Fail(fmt::format("the dashboard gave {} for {}", what, question->path.substr(0, question->path.find('?'))));
}

// `owner` is the uid of the cluster that must own the Secret, or empty.
live::Task<Result<std::string>> ReadToken(live::Services services, api::Ref secret, std::string owner) {
  const kube::Resource secrets{.api_version = "v1", .plural = "secrets"};
  kube::Request request{.path = secrets.Path(secret.ns, secret.name)};
  const kube::Reply reply = co_await services.writes.Send(live::Lane::kBackground, std::move(request));
  if (!reply.ok()) co_return Fail(reply.Describe());
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(reply.body);
  try {
    const api::Json fields = json.value_or(api::Json());
    const std::vector<api::Json> owners = fields["metadata"]["ownerReferences"].Items();
    if (!owner.empty() && std::ranges::none_of(owners, [&](api::Json each) { return each["uid"].View() == owner; })) {
      co_return Fail("the cluster does not own it, and does not name it in spec.authOptions.secretName");
    }
    const std::string token(Trimmed(FromBase64(fields["data"]["auth_token"].View()).value_or("")));
    if (token.empty() || HasControlCharacter(token)) co_return Fail("data.auth_token is not a token");
    co_return token;
  } catch (const api::FieldError& error) {
    co_return Fail(error.what());
  }
}

}  // namespace

live::Task<Reading> AskDashboard(live::Services services, RayCluster cluster) {
  if (cluster.dashboard.empty()) co_return Reading{.detail = "its head has no address"};
  kube::Config config{.server = cluster.dashboard};
  if (!cluster.token_secret.empty()) {
    api::Ref secret{.ns = cluster.meta.ns, .name = cluster.token_secret};
    std::string owner = cluster.names_its_secret ? "" : cluster.meta.uid;
    const Result<std::string> token = co_await ReadToken(services, secret, std::move(owner));
    if (!token) co_return Reading{.detail = fmt::format("Secret {}: {}", secret.key(), token.error().message)};
    config.token = *token;
  }
  const Result<std::unique_ptr<kube::Transport>> transport = services.dial(config);
  if (!transport) co_return Reading{.detail = transport.error().message};

  Reading reading{.state = Reading::State::kIdle};
  for (const Question& question : DashboardQuestions()) {
    const Result<std::string> answer = co_await Ask(transport->get(), &question);
    if (answer) {
      Judge(question, *answer, reading);
    } else {
      reading = {.detail = answer.error().message};
    }
    if (reading.state != Reading::State::kIdle) break;
  }
  // A transport cannot be destroyed from its own callback.
  co_await live::Sleep(&services.loop, Duration::zero());
  co_return reading;
}

}  // namespace berth::cleanup
