#include "k8s/client/fake.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::kube {

Duration FakeLoop::Jitter(Duration /*limit*/) { return Duration::zero(); }

Handle FakeLoop::After(Duration delay, Task task) {
  return timers_.Add(elapsed_ + std::max(delay, Duration::zero()), std::move(task));
}

void FakeLoop::Advance(Duration span) {
  const Duration end = elapsed_ + span;
  for (auto due = timers_.NextDue(); due && *due <= end; due = timers_.NextDue()) {
    elapsed_ = std::max(elapsed_, *due);
    timers_.RunDue(elapsed_);
  }
  elapsed_ = std::max(elapsed_, end);
}

std::string FakeTransport::Call::Line() const { return fmt::format("{} {}", NameOf(request.method), request.path); }

void FakeTransport::Call::Feed(std::string_view data) {
  if (const OnData on_data = on_data_) on_data(data);  // A copy, since it may cancel the call.
}

void FakeTransport::Call::Finish(Reply reply) {
  const OnReply on_reply = std::move(on_reply_);
  Close();
  if (on_reply) on_reply(std::move(reply));
}

void FakeTransport::Call::Close() {
  on_data_ = nullptr;
  on_reply_ = nullptr;
  timeout_.Cancel();
}

Handle FakeTransport::Send(Request request, OnReply on_reply) {
  return Stream(std::move(request), nullptr, std::move(on_reply));
}

Handle FakeTransport::Stream(Request request, OnData on_data, OnReply on_end) {
  Call& call = calls_.emplace_back();
  call.request = std::move(request);
  call.streaming_ = static_cast<bool>(on_data);
  call.on_data_ = std::move(on_data);
  call.on_reply_ = std::move(on_end);
  call.timeout_ = loop_.After(call.request.timeout, [&call] { call.Finish(Reply::Lost("timed out")); });
  arrivals_.push_back(loop_.Post([this, &call] {
    if (server_ && call.open()) server_(call);
  }));
  return Handle([&call] { call.Close(); });
}

std::vector<FakeTransport::Call*> FakeTransport::Open(std::string_view text) {
  std::vector<Call*> found;
  for (Call& call : calls_) {
    if (call.open() && call.Line().contains(text)) found.push_back(&call);
  }
  return found;
}

std::string StatusBody(int code, std::string_view reason, std::string_view message) {
  return fmt::format(R"({{"kind":"Status","status":"Failure","code":{},"reason":"{}","message":"{}"}})", code, reason,
                     message);
}

}  // namespace berth::kube
