#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/client/loop.h"
#include "k8s/client/timers.h"
#include "k8s/client/transport.h"

namespace berth::kube {

// A loop for tests, in which time moves only when told to.
class FakeLoop final : public Loop {
 public:
  // 2030-01-01T00:00:00Z.
  static constexpr Instant kStart{std::chrono::seconds(1'893'456'000)};

  [[nodiscard]] Instant Now() const override { return kStart + elapsed_; }
  [[nodiscard]] Duration Elapsed() const override { return elapsed_; }
  // Always zero.
  Duration Jitter(Duration limit) override;
  Handle After(Duration delay, Task task) override;

  // Runs every task that falls due within `span`, each at its own time.
  void Advance(Duration span);
  // Runs what is due now, and whatever that posts.
  void Drain() { Advance(Duration::zero()); }
  // Lets time pass with nothing running, as in a stopped process.
  void Pause(Duration span) { elapsed_ += span; }

 private:
  Duration elapsed_{};
  Timers timers_;
};

// A transport for tests. It records each request, which stays open until the test answers it or it times out.
class FakeTransport final : public Transport {
 public:
  class Call {
   public:
    Request request;

    [[nodiscard]] bool streaming() const { return streaming_; }
    // Neither finished nor cancelled.
    [[nodiscard]] bool open() const { return static_cast<bool>(on_reply_); }
    // "METHOD path".
    [[nodiscard]] std::string Line() const;

    // These run the sender's callback at once, and do nothing to a call that is not open.
    void Feed(std::string_view data);
    void Finish(Reply reply);
    void Answer(int code, std::string body = "{}") { Finish(Reply::FromHttp(code, std::move(body))); }

   private:
    friend class FakeTransport;
    void Close();

    bool streaming_ = false;
    OnData on_data_;
    OnReply on_reply_;
    Handle timeout_;
  };

  // Sees each call from the loop, soon after it is made, and may answer it then, later or never.
  using Server = std::function<void(Call&)>;

  explicit FakeTransport(Loop& loop) : loop_(loop) {}

  Handle Send(Request request, OnReply on_reply) override;
  Handle Stream(Request request, OnData on_data, OnReply on_end) override;

  void Serve(Server server) { server_ = std::move(server); }
  // Every call so far, oldest first. A call stays at its address.
  std::deque<Call>& calls() { return calls_; }
  // The open calls whose Line contains `text`, oldest first.
  std::vector<Call*> Open(std::string_view text = {});

 private:
  Loop& loop_;
  Server server_;
  std::deque<Call> calls_;
  std::deque<Handle> arrivals_;
};

// The body of a refusal.
std::string StatusBody(int code, std::string_view reason, std::string_view message = "refused");

}  // namespace berth::kube
