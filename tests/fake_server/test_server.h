#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fake_server/api_server.h"
#include "k8s/client/fake.h"

namespace berth::fake {

// The fake API server as a unit test wants it: it answers at once, and its watches say nothing until `Flush`.
class TestServer {
 public:
  using Call = kube::FakeTransport::Call;

  TestServer(kube::Loop& loop, kube::FakeTransport& transport) : store(loop) {
    transport.Serve([this, &loop](Call& call) {
      if (call.streaming()) {
        watches_.emplace_back(&call, Watch(store, call.request));
        return loop.After(std::chrono::seconds(30), [&call] { call.Answer(200, ""); }).Detach();
      }
      if (call.request.method != kube::Method::kGet) writes.push_back(Describe(call));
      if (!intercept || !intercept(call)) call.Finish(Serve(store, call.request));
    });
  }

  // A copy, in which a missing field reads as null.
  [[nodiscard]] Json Copy(std::string_view key) const { return store.Get(key); }

  void Flush() {
    std::erase_if(watches_, [](const auto& each) { return !each.first->open(); });
    for (auto& [call, watch] : watches_) {
      while (const std::optional<std::string_view> line = watch.Next()) call->Feed(*line);
    }
  }

  // As "PATCH resourceclaims/c/status".
  static std::string Describe(const Call& call) {
    return std::string(kube::NameOf(call.request.method)) + " " + Address::Of(call.request.path).Describe();
  }

  Store store;
  // Every write that arrived, whatever came of it.
  std::vector<std::string> writes;
  // Returns true if it has dealt with the call.
  std::function<bool(Call&)> intercept;

 private:
  std::vector<std::pair<Call*, Watch>> watches_;
};

}  // namespace berth::fake
