#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "fake_server/api_server.h"
#include "sim/plan.h"
#include "sim/sabotage.h"
#include "sim/scene.h"

namespace berth::sim {

// Carries berth's requests to the server and its watches' events back, late, twice or not at all.
class Network {
 public:
  struct Hooks {
    // berth dies here and now.
    std::function<void()> crash;
    // Someone else gets to the object of that key before berth's write does.
    std::function<void(const std::string&)> interfere;
  };

  // `sabotage` may be null.
  Network(Scene& scene, const Plan& plan, const Sabotage* sabotage, Hooks hooks);

  kube::Transport& transport() { return transport_; }

  // Breaks, expires or stalls a watch, fails one kind of write for a while, or takes the server down.
  void Upset();
  // No new faults.
  void Calm();
  // Drops the writes that are still on their way. A successor starts only after its predecessor's have had their time.
  void Fence() { ++term_; }

 private:
  using Call = kube::FakeTransport::Call;

  struct Stream {
    Call* call = nullptr;
    fake::Watch watch;
    bool due = false;
  };

  // What comes of one request.
  enum class Fate : uint8_t { kServed, kRefused, kReplyLost, kLate, kForbidden, kFailed };

  // Writes whose path has this in it meet that fate, until then.
  struct Streak {
    std::string_view path;
    Fate fate = Fate::kFailed;
    Duration until{};
  };

  void Accept(Call& call);
  void Arrive(Call& call, int term);
  Fate FateOf(const kube::Request& request);
  void Meddle(const kube::Request& request);
  kube::Reply Refuse(const kube::Request& request);
  kube::Reply Apply(const kube::Request& request);
  void Answer(Call& call, kube::Reply reply);

  void Open(Call& call);
  void Schedule(Stream& stream);
  void Deliver(Stream& stream);
  void Feed(Stream& stream, std::string_view line);
  void UpsetWatch();

  Scene& scene_;
  const Sabotage* sabotage_;
  Hooks hooks_;
  Odds odds_;
  Duration latency_;
  Duration watch_lag_;
  kube::FakeTransport transport_{scene_.loop};

  int term_ = 0;
  Duration down_until_{};
  Streak streak_;
  StringMap<Duration> stalled_until_;
  // By collection. A stream stays at its address.
  StringMap<std::list<Stream>> streams_;
};

}  // namespace berth::sim
