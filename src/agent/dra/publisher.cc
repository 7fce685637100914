#include "agent/dra/publisher.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/node/collections.h"
#include "base/hash.h"
#include "base/log.h"
#include "k8s/api/encode.h"
#include "k8s/api/object.h"
#include "k8s/runtime/write.h"

namespace berth::agent::dra {
namespace {

constexpr Duration kWaitForTurn = std::chrono::milliseconds(500);
// What a driver describes can change without notice, as when MIG instances are made by hand.
constexpr Duration kDescribeAgain = std::chrono::seconds(30);
constexpr Duration kTrustInFeatures = std::chrono::minutes(10);
// Leaves room for the rest in an object's name.
constexpr size_t kLongestNodeName = 200;

// A slice that uses every feature.
api::ResourceSliceSpec Probe(std::string_view driver, const std::string& node) {
  const api::CounterSet counters{.name = "probe", .counters = {{"probe", Quantity::Units(1)}}};
  const api::Device device{.name = "probe",
                           .consumes = {counters},
                           .taints = {{.key = "berth.dev/probe", .effect = "NoSchedule"}},
                           .allow_multiple_allocations = true};
  return SplitIntoSlices({.devices = {device}, .counters = {counters}}, {.taints = true}, driver, node).front();
}

Result<Features> FeaturesKeptIn(const std::string& body, api::Type type) {
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(body);
  if (!json) return std::unexpected(json.error());
  const Result<api::Object> object = api::Decode(type, *json);
  if (!object) return std::unexpected(object.error());
  const api::ResourceSliceSpec& spec = std::get<api::ResourceSlice>(*object).spec;
  if (spec.devices.empty()) return Fail("the API server drops the devices of a ResourceSlice");
  const api::Device& device = spec.devices.front();
  return Features{.taints = !device.taints.empty(),
                  .consumable_capacity = device.allow_multiple_allocations,
                  .counters = !device.consumes.empty(),
                  .counters_apart = !device.consumes.empty() && spec.shared_counters.empty()};
}

}  // namespace

Publisher::Publisher(const Context& context, const Driver& driver, std::function<void()> changed)
    : context_(context),
      driver_(driver),
      changed_(std::move(changed)),
      feed_(&context.services.watches.Subscribe(OwnSlices(context.host),
                                                {.put = [this](api::Json object) { Put(object); },
                                                 .erase = [this](const api::Ref& ref) { Erase(ref); },
                                                 .listed = [this] { OnChange(); },
                                                 .without = "publishing no devices"})),
      reconciler_(context.loop,
                  {.subject = "the ResourceSlices of",
                   .ready = [this] { return offering_ && feed_->synced() && feed_->served() && context_.state.node; },
                   .pass = [this](const std::string&) { return Pass(); }}) {}

void Publisher::Offer(bool offering) {
  offering_ = offering;
  reconciler_.Touch(driver_.name());
  reconciler_.Resume();
}

void Publisher::Stop() {
  reconciler_.Stop();
  turn_.reset();
}

Result<> Publisher::Published() const {
  if (feed_->synced() && !feed_->served()) {
    return Fail("the cluster does not serve resource.k8s.io; use the device plugin mode");
  }
  if (!failure_.empty()) return Fail(failure_);
  const auto is_whole = [this](const auto& each) { return std::cmp_equal(each.second.spec.slice_count, own_.size()); };
  if (own_.empty() || !std::ranges::all_of(own_, is_whole)) return Fail("the ResourceSlices are not written yet");
  return {};
}

void Publisher::Put(api::Json object) {
  if (object["spec"]["driver"].View() != driver_.name()) return;
  const std::string name = object["metadata"]["name"].String();
  if (object["metadata"]["labels"][kManagedByLabel].View() == kManagedByAgent) {
    foreign_.erase(name);
    own_.insert_or_assign(name, std::get<api::ResourceSlice>(api::DecodeOrThrow(feed_->type(), object)));
  } else {
    own_.erase(name);
    foreign_.insert(name);
  }
  OnChange();
}

void Publisher::Erase(const api::Ref& ref) {
  if (own_.erase(ref.name) + foreign_.erase(ref.name) > 0) OnChange();
}

void Publisher::OnChange() {
  reconciler_.Touch(driver_.name());
  reconciler_.Resume();
  changed_();
}

live::Task<live::Revisit> Publisher::Pass() {
  if (!turn_) {
    auto lock = TryLock(context_.host, context_.host.state_folder / driver_.name() / "publish.lock");
    if (!lock) co_return std::unexpected(lock.error());
    if (!*lock) co_return kWaitForTurn;
    turn_.emplace(**std::move(lock));
  }
  Result<> done;
  std::vector<api::ResourceSliceSpec> wanted;
  if (*offering_) {
    if (context_.loop.Elapsed() >= features_expire_) done = co_await LearnFeatures();
    if (features_) {
      wanted = SplitIntoSlices(driver_.Describe(*features_), *features_, driver_.name(), context_.host.node_name);
    }
  }
  if (done && !IsStored(wanted)) done = co_await Replace(std::move(wanted));
  failure_ = done ? "" : done.error().message;
  if (done) co_return kDescribeAgain;
  // The API server may have been started with other feature gates.
  features_expire_ = {};
  co_return std::unexpected(done.error());
}

live::Attempt Publisher::LearnFeatures() {
  api::ResourceSliceSpec probe = Probe(driver_.name(), context_.host.node_name);
  kube::Reply reply = co_await Try(probe);
  if (reply.code == 422) {
    probe.shared_counters.clear();
    reply = co_await Try(probe);
  }
  if (!reply.ok()) co_return Fail("cannot create a ResourceSlice: " + reply.Describe());
  const Result<Features> features = FeaturesKeptIn(reply.body, feed_->type());
  if (!features) co_return std::unexpected(features.error());
  if (features_ != *features) {
    const auto state = [](bool on) { return on ? "on" : "off"; };
    LogInfo(fmt::format("{}: device taints are {}, partitionable devices {}, consumable capacity {}", driver_.name(),
                        state(features->taints), state(features->counters), state(features->consumable_capacity)));
  }
  features_ = *features;
  features_expire_ = context_.loop.Elapsed() + kTrustInFeatures;
  co_return Result<>();
}

// Shows what the API server would store, and stores nothing.
live::Task<kube::Reply> Publisher::Try(const api::ResourceSliceSpec& spec) {
  const live::Write create{.method = kube::Method::kPost, .body = Encode(NameOf(0) + "-probe", spec)};
  kube::Request request = create.To(feed_->resource(), {});
  request.path += "&dryRun=All";
  return context_.services.writes.Send(live::Lane::kUrgent, std::move(request));
}

live::Attempt Publisher::Replace(std::vector<api::ResourceSliceSpec> wanted) {
  int64_t generation = 1;
  std::set<std::string> surplus;
  for (const auto& [name, slice] : own_) {
    generation = std::max(generation, slice.spec.generation + 1);
    surplus.insert(name);
  }
  std::vector<kube::Request> requests;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const api::Ref ref{.name = NameOf(i)};
    wanted[i].generation = generation;
    const live::Write write{.method = surplus.erase(ref.name) > 0 ? kube::Method::kPut : kube::Method::kPost,
                            .body = Encode(ref.name, wanted[i])};
    requests.push_back(write.To(feed_->resource(), ref));
  }
  for (const kube::Request& request : requests) {
    const kube::Reply reply = co_await context_.services.writes.Send(live::Lane::kUrgent, request);
    if (!reply.ok()) co_return Fail("cannot write a ResourceSlice: " + reply.Describe());
    feed_->Record(reply.body);
  }
  for (const std::string& name : surplus) {
    const kube::Request request{.method = kube::Method::kDelete, .path = feed_->resource().Path("", name)};
    const kube::Reply reply = co_await context_.services.writes.Send(live::Lane::kUrgent, request);
    if (!reply.ok() && reply.code != 404) co_return Fail("cannot delete a ResourceSlice: " + reply.Describe());
    if (own_.erase(name) > 0) changed_();
  }
  if (!IsStored(std::move(wanted))) co_return Fail("they are not stored as they were written");
  co_return Result<>();
}

bool Publisher::IsStored(std::vector<api::ResourceSliceSpec> wanted) const {
  if (wanted.size() != own_.size()) return false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const api::ResourceSlice* stored = Find(own_, NameOf(i));
    wanted[i].generation = own_.begin()->second.spec.generation;
    if (stored == nullptr || stored->spec != wanted[i]) return false;
  }
  return true;
}

std::string Publisher::NameOf(size_t index) const {
  const std::string& node = context_.host.node_name;
  const std::string stem = node.size() <= kLongestNodeName ? node : fmt::format("{:016x}", Fingerprint(node));
  return fmt::format("{}-berth-{}-{}", stem, driver_.nickname(), index);
}

std::string Publisher::Encode(const std::string& name, const api::ResourceSliceSpec& spec) const {
  using api::Quote;
  const api::ResourceSlice* stored = Find(own_, name);
  const std::string_view api_version = feed_->type().api_version;
  return fmt::format(
      R"({{"apiVersion":{},"kind":"ResourceSlice","metadata":{{"name":{},"resourceVersion":{},"labels":{{{}:{}}},)"
      R"("ownerReferences":[{{"apiVersion":"v1","kind":"Node","name":{},"uid":{},"controller":true}}]}},"spec":{}}})",
      Quote(api_version), Quote(name), Quote(stored == nullptr ? "" : stored->meta.resource_version),
      Quote(kManagedByLabel), Quote(kManagedByAgent), Quote(context_.host.node_name), Quote(context_.state.node->uid),
      EncodeSliceSpec(spec, api_version));
}

}  // namespace berth::agent::dra
