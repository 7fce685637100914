#include "k8s/client/client.h"

#include <fmt/core.h>

#include "base/log.h"
#include "k8s/client/http_transport.h"
#include "k8s/client/listing.h"

namespace berth::kube {
namespace {

constexpr int kMostRepeats = 10;

}  // namespace

Result<Client> Client::Connect(const Config& config) {
  Client client;
  client.loop_ = std::make_unique<EventLoop>();
  auto transport = MakeHttpTransport(*client.loop_, config);
  if (!transport) return std::unexpected(transport.error());
  client.transport_ = *std::move(transport);
  return client;
}

Reply Client::Call(Request request) { return std::move(CallAll({std::move(request)}).front()); }

std::vector<Reply> Client::CallAll(std::vector<Request> requests) {
  std::vector<Reply> replies(requests.size());
  std::vector<Handle> pending(requests.size());
  size_t unanswered = requests.size();
  const std::function<void(size_t, int)> send = [&](size_t i, int repeats) {
    pending[i] = transport_->Send(requests[i], [&, i, repeats](Reply reply) {
      if (reply.retry_after && reply.transient() && repeats < kMostRepeats) {
        pending[i] = loop_->After(*reply.retry_after, [&send, i, repeats] { send(i, repeats + 1); });
        return;
      }
      replies[i] = std::move(reply);
      --unanswered;
    });
  };
  for (size_t i = 0; i < requests.size(); ++i) send(i, 0);
  loop_->RunUntil([&] { return unanswered == 0; });
  return replies;
}

Result<> Client::List(const Resource& resource, const Selection& selection,
                      const std::function<void(api::Json)>& visit) {
  api::JsonParser parser;
  Paging paging;
  do {
    const Reply reply = Call(ListRequest(resource, selection, paging));
    const Result<Page> page = reply.ok() ? SplitPage(reply.body, parser) : Fail(reply.Describe());
    if (!page) return Fail(fmt::format("cannot list {}: {}", resource.Name(), page.error().message));
    for (const std::string_view item : page->items) {
      const Result<api::Json> object = parser.Parse(item);
      try {
        if (!object) throw api::FieldError("", object.error().message);
        visit(*object);
      } catch (const api::FieldError& error) {
        LogWarning(fmt::format("skipping one of {}: {}, in {:.200}", resource.Name(), error.what(), item));
      }
    }
    paging.token = page->next_token;
  } while (!paging.token.empty());
  return {};
}

}  // namespace berth::kube
