#include "sim/network.h"

#include <algorithm>

#include "base/text.h"

namespace berth::sim {
namespace {

using namespace std::chrono_literals;
using kube::Method;
using kube::Reply;

bool IsEvent(const kube::Request& request) { return request.path.contains("/events?"); }

}  // namespace

Network::Network(Scene& scene, const Plan& plan, const Sabotage* sabotage, Hooks hooks)
    : scene_(scene),
      sabotage_(sabotage),
      hooks_(std::move(hooks)),
      odds_(plan.odds),
      latency_(plan.latency),
      watch_lag_(plan.watch_lag) {
  transport_.Serve([this](Call& call) { Accept(call); });
  scene.store.Observe([this](const std::string& key, const Json& /*object*/, Change /*change*/) {
    if (std::list<Stream>* streams = Find(streams_, fake::CollectionIn(key))) {
      for (Stream& stream : *streams) Schedule(stream);
    }
  });
}

void Network::Calm() {
  odds_ = {};
  latency_ = 2ms;
  watch_lag_ = 5ms;
}

void Network::Upset() {
  Chance& chance = scene_.chance;
  const int roll = chance.Between(0, 7);
  if (roll < 4) return UpsetWatch();
  if (roll < 7) {
    streak_ = {.path = chance.OneOf(
                   {"/binding", "/binding", "/eviction", "/resourceclaims", "/status", "/podgroups", "/pods"}),
               .fate = chance.OneOf({Fate::kFailed, Fate::kForbidden, Fate::kLate}),
               .until = scene_.loop.Elapsed() + chance.UpTo(15s)};
    return scene_.NoteFault("one kind of write fails for a while", streak_.path);
  }
  scene_.NoteFault("the server is down");
  down_until_ = scene_.loop.Elapsed() + chance.UpTo(3s);
  for (auto& [collection, streams] : streams_) {
    for (const Stream& stream : streams) stream.call->Finish(Reply::Lost("connection reset"));
  }
}

void Network::Accept(Call& call) {
  if (scene_.loop.Elapsed() < down_until_) return call.Finish(Reply::NotSent("connection refused"));
  if (call.streaming()) return scene_.chance.OneIn(odds_.refusal) ? call.Finish(Refuse(call.request)) : Open(call);
  scene_.Later(scene_.chance.UpTo(latency_), [this, &call, term = term_] { Arrive(call, term); });
}

Network::Fate Network::FateOf(const kube::Request& request) {
  Chance& chance = scene_.chance;
  const bool writes = request.method != Method::kGet;
  if (writes && request.path.contains(fmt::format("/{}/binding", kRefusedPod))) return Fate::kForbidden;
  if (writes && scene_.loop.Elapsed() < streak_.until && request.path.contains(streak_.path)) return streak_.fate;
  if (chance.OneIn(odds_.refusal)) return Fate::kRefused;
  if (writes && chance.OneIn(odds_.lost_reply)) return Fate::kReplyLost;
  return writes && chance.OneIn(odds_.late_write) ? Fate::kLate : Fate::kServed;
}

void Network::Arrive(Call& call, int term) {
  if (term != term_) return;
  const kube::Request& request = call.request;
  Chance& chance = scene_.chance;
  if (request.method != Method::kGet && !IsEvent(request)) {
    if (call.open() && chance.OneIn(odds_.crash)) {
      scene_.NoteFault("a crash at a write", request.path);
      hooks_.crash();
    }
    if (!call.open() && chance.OneIn(2)) return;
    Meddle(request);
  }
  switch (FateOf(request)) {
    case Fate::kServed:
      return Answer(call, Apply(request));
    case Fate::kRefused:
      return Answer(call, Refuse(request));
    case Fate::kForbidden:
      scene_.NoteFault("403", request.path);
      return Answer(call, fake::Refusal(403, "Forbidden"));
    case Fate::kFailed:
      scene_.NoteFault("500", request.path);
      return Answer(call, fake::Refusal(500, "InternalError"));
    case Fate::kReplyLost:
      Apply(request);
      scene_.NoteFault("a reply is lost after its write", request.path);
      // Without an answer, the request times out.
      if (chance.OneIn(10)) return;
      return Answer(call, chance.OneIn(3) ? fake::Refusal(500, "InternalError") : Reply::Lost("connection reset"));
    case Fate::kLate:
      scene_.NoteFault("a write arrives after its connection broke", request.path);
      Answer(call, Reply::Lost("connection reset"));
      return scene_.Later(chance.UpTo(chance.OneOf({100ms, 3000ms, 20000ms})), [this, &request, term] {
        if (term == term_) Apply(request);
      });
  }
}

void Network::Meddle(const kube::Request& request) {
  const std::string key = fake::Address::Of(request.path).key();
  if (scene_.chance.OneIn(odds_.interference)) hooks_.interfere(key);
  if (request.method == Method::kPatch && scene_.chance.OneIn(odds_.conflict) && scene_.store.Find(key) != nullptr) {
    scene_.NoteFault("409 from another's write", key);
    scene_.store.Edit(key, [this](Json& object) { object["metadata"]["managedFields"] = scene_.store.version(); });
  }
}

Reply Network::Refuse(const kube::Request& request) {
  // Admission, as of a ResourceQuota, can meet a conflict that no change to the object explains.
  const bool admitted = request.method == Method::kPost && request.path.contains("/pods");
  switch (scene_.chance.Between(admitted ? 0 : 1, 4)) {
    case 0:
      scene_.NoteFault("409", request.path);
      return fake::Refusal(409, "Conflict");
    case 1:
      scene_.NoteFault("429", request.path);
      return fake::Refusal(429, "TooManyRequests");
    case 2:
      scene_.NoteFault("a request is lost", request.path);
      return Reply::Lost("connection reset");
    default:
      scene_.NoteFault("500", request.path);
      return fake::Refusal(500, "InternalError");
  }
}

Reply Network::Apply(const kube::Request& request) {
  // Nothing reads them.
  if (IsEvent(request)) return Reply::FromHttp(201, "{}");
  std::optional<kube::Request> altered;
  if (sabotage_ != nullptr && sabotage_->on_request != nullptr && !sabotage_->on_request(altered.emplace(request))) {
    return Reply::FromHttp(200, "{}");
  }
  const bool told = scene_.trace != nullptr && (request.method != Method::kGet || !request.path.contains('?')) &&
                    !fake::Address::Of(request.path).collection.empty();
  if (told) {
    scene_.Tell("request", fmt::format("{} {} {:.300}", kube::NameOf(request.method),
                                       fake::Address::Of(request.path).Describe(), request.body));
  }
  scene_.serving = &request;
  Reply reply = fake::Serve(scene_.store, altered ? *altered : request);
  scene_.serving = nullptr;
  if (told && !reply.ok()) scene_.Tell("reply", reply.Describe());
  if (reply.ok() && request.path.contains("/binding")) ++scene_.tally["bindings"];
  if (reply.ok() && request.path.contains("/eviction")) ++scene_.tally["evictions"];
  if (sabotage_ != nullptr && sabotage_->on_answer != nullptr) sabotage_->on_answer(reply.body);
  return reply;
}

void Network::Answer(Call& call, Reply reply) {
  scene_.Later(scene_.chance.UpTo(latency_),
               [&call, reply = std::move(reply)]() mutable { call.Finish(std::move(reply)); });
}

void Network::Open(Call& call) {
  const fake::Watch watch(scene_.store, call.request);
  std::list<Stream>& streams = streams_[std::string(watch.collection())];
  std::erase_if(streams, [](const Stream& each) { return !each.due && !each.call->open(); });
  Schedule(streams.emplace_back(Stream{.call = &call, .watch = watch}));
  const std::string_view seconds = fake::Address::Of(call.request.path).Parameter("timeoutSeconds");
  scene_.Later(std::chrono::seconds(ParseWholeNumber(seconds).value()), [&call] { call.Answer(200, ""); });
}

void Network::Schedule(Stream& stream) {
  if (!stream.call->open() || !stream.watch.behind() || std::exchange(stream.due, true)) return;
  scene_.Later(scene_.chance.UpTo(watch_lag_), [this, &stream] { Deliver(stream); });
}

void Network::Deliver(Stream& stream) {
  Chance& chance = scene_.chance;
  fake::Watch& watch = stream.watch;
  if (const Duration* until = Find(stalled_until_, watch.collection());
      until != nullptr && *until > scene_.loop.Elapsed()) {
    return scene_.Later(*until - scene_.loop.Elapsed(), [this, &stream] { Deliver(stream); });
  }
  if (stream.call->open() && watch.passed() > 0 && chance.OneIn(odds_.repeat)) {
    scene_.NoteFault("a watch event comes again", watch.collection());
    Feed(stream, watch.Line(watch.passed() - chance.Between(1, std::min(8, static_cast<int>(watch.passed())))));
  }
  do {
    Feed(stream, watch.Next().value_or(""));
  } while (watch.behind() && !chance.OneIn(4));
  stream.due = false;
  Schedule(stream);
}

void Network::Feed(Stream& stream, std::string_view line) {
  if (line.empty() || !stream.call->open()) return;
  if (scene_.trace != nullptr) {
    const Json event = fake::Parse(line);
    const Json& meta = At(event, "object", "metadata");
    scene_.Tell("watch", fmt::format("{}/{} v{} {}", stream.watch.collection(), TextIn(At(meta, "name")),
                                     TextIn(At(meta, "resourceVersion")), TextIn(At(event, "type"))));
  }
  if (sabotage_ == nullptr || sabotage_->on_answer == nullptr) return stream.call->Feed(line);
  std::string altered(line);
  sabotage_->on_answer(altered);
  stream.call->Feed(altered);
}

void Network::UpsetWatch() {
  Chance& chance = scene_.chance;
  const std::string collection = chance.OneOf({"pods", "pods", "pods", "resourceclaims", "resourceclaims", "podgroups",
                                               "jobs", "nodes", "resourceslices", "queues"});
  const Duration stall = chance.OneIn(4) ? Duration::zero() : chance.UpTo(15s);
  stalled_until_[collection] = scene_.loop.Elapsed() + stall;
  scene_.NoteFault("a watch stalls", collection);
  if (chance.OneIn(3)) return;
  // What it has not sent by then, berth learns only from the next list or watch.
  scene_.Later(chance.UpTo(stall), [this, collection, expires = !chance.OneIn(3)] {
    scene_.NoteFault(expires ? "410" : "a watch breaks within an event", collection);
    for (const Stream& stream : streams_[collection]) {
      stream.call->Feed(expires
                            ? fmt::format("{{\"type\":\"ERROR\",\"object\":{}}}\n", kube::StatusBody(410, "Expired"))
                            : R"({"type":"MODIFIED","obj)");
      stream.call->Finish(Reply::Lost("connection reset"));
    }
  });
}

}  // namespace berth::sim
