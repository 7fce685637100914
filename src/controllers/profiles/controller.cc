#include "controllers/profiles/controller.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/log.h"
#include "controllers/profiles/drain.h"
#include "controllers/profiles/driver_pods.h"
#include "controllers/profiles/rollout.h"
#include "controllers/profiles/runtime_class.h"
#include "controllers/profiles/status.h"
#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/reconciler.h"
#include "model/tuning/runtime.h"

namespace berth::profiles {
namespace {

using live::Revisit;
using live::Task;
using tuning::Turn;

// How soon a node that is taking its turn is looked at again.
constexpr Duration kTurnInterval = std::chrono::seconds(1);
constexpr Duration kGangInterval = std::chrono::seconds(3);
constexpr Duration kRescueInterval = std::chrono::seconds(5);
constexpr int kConflictCode = 409;

// One write cordons a node and says why, so that no crash can leave one without the other.
live::Write SetTurn(const Node& node, const std::string& resource_version, const std::optional<Turn>& turn) {
  nlohmann::json patch;
  patch["metadata"]["resourceVersion"] = resource_version;
  nlohmann::json& annotation = patch["metadata"]["annotations"][std::string(tuning::kTurnAnnotation)];
  if (turn) annotation = Encode(*turn);
  if (turn ? turn->cordons() : node.turn->cordons() && !node.turn->was_cordoned)
    patch["spec"]["unschedulable"] = turn.has_value();
  return {.body = patch.dump()};
}

class ProfileController final : public live::Controller {
 public:
  ProfileController(live::Services services, const Settings& settings, std::function<bool()> may_evict)
      : services_(std::move(services)),
        settings_(settings),
        may_evict_(std::move(may_evict)),
        driver_pods_(services_.watches, settings.driver_daemon_set,
                     [this](const std::string& node) { NoteDriverPod(node); }),
        rollout_(catalogue_, nodes_, settings),
        line_(services_.loop, PassOver("the roll-out of", &ProfileController::CallNext)),
        turns_(services_.loop, PassOver("Node", &ProfileController::AdvanceTurn)),
        profiles_(services_.loop, PassOver(tuning::kProfileKind, &ProfileController::KeepProfile)),
        tuned_passes_(services_.loop, PassOver(tuning::kTunedKind, &ProfileController::KeepTuned)),
        rescues_(services_.loop, PassOver("the stranded pods of Node", &ProfileController::Rescue)) {
    const auto subscribe = [this](live::Collection collection, void (ProfileController::*put)(api::Json),
                                  void (ProfileController::*erase)(const std::string&)) {
      return &services_.watches.Subscribe(std::move(collection),
                                          {.put = [this, put](api::Json object) { (this->*put)(object); },
                                           .erase = [this, erase](const api::Ref& ref) { (this->*erase)(ref.name); },
                                           .listed = [this] { Reconfigure(); },
                                           .without = "rolling out no PerformanceProfile"});
    };
    profile_feed_ =
        subscribe(live::PerformanceProfiles(), &ProfileController::PutProfile, &ProfileController::EraseProfile);
    node_feed_ = subscribe(live::Nodes(), &ProfileController::PutNode, &ProfileController::EraseNode);
    class_feed_ = subscribe({"RuntimeClass", "runtimeclasses", {"node.k8s.io/v1"}}, &ProfileController::PutClass,
                            &ProfileController::EraseClass);
    tuned_feed_ = &services_.watches.Subscribe({tuning::kTunedKind, "tuneds", {tuning::kTunedV1}, true},
                                               {.put = [this](api::Json object) { PutTuned(object); },
                                                .erase = [this](const api::Ref& ref) { EraseTuned(ref); },
                                                .listed = [this] { Reconfigure(); },
                                                .without = "rolling out nothing"});
    window_feed_ = &services_.watches.Subscribe(
        {api::kReservationType.kind, "reservations", {api::kReservationType.api_version}, true},
        {.put = [this](api::Json object) { PutReservation(object); },
         .erase = [this](const api::Ref& ref) { SetWindow(ref.name, {}); },
         .listed = [this] { Reconfigure(); },
         .without = "seeing no window for maintenance"});
  }

  void Reconfigure() override {
    Wake();
    for (live::Reconciler* each : {&line_, &turns_, &profiles_, &tuned_passes_, &rescues_}) each->Resume();
  }
  void Stop() override {
    for (live::Reconciler* each : {&line_, &turns_, &profiles_, &tuned_passes_, &rescues_}) each->Stop();
  }
  [[nodiscard]] bool idle() const override {
    return line_.idle() && turns_.idle() && profiles_.idle() && tuned_passes_.idle() && rescues_.idle();
  }

 private:
  live::Reconciler::Options PassOver(std::string_view subject, Task<Revisit> (ProfileController::*pass)(std::string)) {
    return {.subject = subject,
            .ready =
                [this] {
                  return profile_feed_->synced() && node_feed_->synced() && class_feed_->synced() &&
                         tuned_feed_->synced() && (!settings_.only_in_maintenance || window_feed_->synced());
                },
            .pass = [this, pass](std::string key) { return (this->*pass)(std::move(key)); }};
  }

  void Wake() {
    line_.Touch("profiles");
    for (const auto& [name, stored] : catalogue_.profiles()) profiles_.Touch(name);
    for (const auto& [key, tuned] : tuned_) tuned_passes_.Touch(key);
  }

  void PutProfile(api::Json object) {
    catalogue_.Put(object, profile_feed_->type().api_version);
    profiles_.Touch(object["metadata"]["name"].View());
    Wake();
  }
  void EraseProfile(const std::string& name) {
    catalogue_.Erase(name);
    profiles_.Touch(name);
    Wake();
  }

  void PutTuned(api::Json object) {
    catalogue_.PutTuned(object);
    tuning::TunedObject tuned = tuning::DecodeTuned(object);
    const std::string key = tuned.ref.key();
    tuned_.insert_or_assign(key, std::move(tuned));
    Wake();
  }

  void EraseTuned(const api::Ref& ref) {
    catalogue_.EraseTuned(ref);
    tuned_.erase(ref.key());
    tuned_patches_.erase(ref.key());
    Wake();
  }

  void PutNode(api::Json object) {
    Node node = DecodeNode(object);
    const std::string name = node.ref.name;
    node.in_maintenance = IsInMaintenance(name);
    node.driver_pod = driver_pods_.On(name);
    node_versions_[name] = object["metadata"]["resourceVersion"].String();
    Node& known = nodes_[name];
    if (known == node) return;
    const bool concerned = !catalogue_.profiles().empty() || !tuned_.empty() || node.report || node.turn ||
                           known.report || known.turn || node.upkeep;
    known = std::move(node);
    if (known.turn) turns_.Touch(name);
    if (!known.stranded.empty()) rescues_.Touch(name);
    if (concerned) Wake();
  }
  void NoteDriverPod(const std::string& name) {
    Node* node = Find(nodes_, name);
    if (node == nullptr) return;
    node->driver_pod = driver_pods_.On(name);
    line_.Touch("profiles");
  }

  void EraseNode(const std::string& name) {
    nodes_.erase(name);
    node_versions_.erase(name);
    Wake();
  }

  // The scheduler writes the phase at the start and at the end, so no timer is needed here.
  void PutReservation(api::Json object) {
    const api::Reservation each = api::DecodeReservation(object, api::DecodeMeta(object["metadata"], ""));
    const Instant now = services_.loop.Now();
    const bool open = each.queues.empty() && each.status.phase == "Active" && each.start <= now && now < each.end;
    SetWindow(each.meta.name, open ? each.status.nodes : std::vector<std::string>());
  }
  void SetWindow(const std::string& name, const std::vector<std::string>& nodes) {
    if (windows_.erase(name) == 0 && nodes.empty()) return;
    if (!nodes.empty()) windows_[name] = {nodes.begin(), nodes.end()};
    for (auto& [node_name, node] : nodes_) node.in_maintenance = IsInMaintenance(node_name);
    Wake();
  }
  [[nodiscard]] bool IsInMaintenance(const std::string& node) const {
    return std::ranges::any_of(windows_, [&](const auto& window) { return window.second.contains(node); });
  }

  void PutClass(api::Json object) {
    RuntimeClass runtime_class = DecodeRuntimeClass(object);
    const std::string name = runtime_class.ref.name;
    classes_[name] = std::move(runtime_class);
    TouchProfileOfClass(name);
  }
  void EraseClass(const std::string& name) {
    classes_.erase(name);
    TouchProfileOfClass(name);
  }
  void TouchProfileOfClass(std::string_view name) {
    const std::string prefix = tuning::RuntimeClassName("");
    if (name.starts_with(prefix)) profiles_.Touch(name.substr(prefix.size()));
  }

  // The reply counts at once, so that the next decision sees it. A conflict is news that the watch is about to bring.
  Task<Revisit> Send(live::Feed* feed, live::Write write, api::Ref ref) {
    kube::Request request = write.To(feed->resource(), ref);
    const kube::Reply reply = co_await services_.writes.Send(live::Lane::kBackground, std::move(request));
    if (reply.code == kConflictCode) co_return kTurnInterval;
    if (!reply.ok()) co_return Fail(reply.Describe());
    if (write.method != kube::Method::kDelete) feed->Record(reply.body);
    co_return std::nullopt;
  }

  Task<Revisit> WriteTurn(Node node, std::string resource_version, std::optional<Turn> turn) {
    live::Write write = SetTurn(node, resource_version, turn);
    const Revisit sent = co_await Send(node_feed_, std::move(write), node.ref);
    const bool same_step = turn && node.turn && turn->step == node.turn->step;
    if (sent && !*sent && !same_step) Announce(node, turn);
    co_return sent;
  }

  void Announce(const Node& node, const std::optional<Turn>& turn) {
    const bool failed = turn && turn->step == Turn::Step::kFailed;
    const Turn& whose = turn ? *turn : *node.turn;
    const std::string message =
        fmt::format("{}{}: {}{}", whose.cause == Turn::Cause::kTuning ? "profile " : "", whose.profile,
                    turn ? NameOf(turn->step) : "back in service", failed ? ": " + turn->message : "");
    LogInfo(fmt::format("node {}: {}", node.ref.name, message));
    services_.events.Add({.type = node_feed_->type(),
                          .about = node.ref,
                          .warning = failed,
                          .reason = failed ? "RolloutFailed" : "Rollout",
                          .message = message});
  }

  Task<Revisit> CallNext(std::string /*key*/) {  // NOLINT(performance-unnecessary-value-param): as every pass.
    // A cordon whose reply was lost may have been applied, and must be settled before another node is taken.
    if (!unsettled_.empty()) {
      kube::Request read{.path = node_feed_->resource().Path("", unsettled_)};
      const kube::Reply reply = co_await services_.writes.Deliver(live::Lane::kBackground, std::move(read));
      if (reply.ok()) node_feed_->Record(reply.body);
      unsettled_.clear();
    }
    const std::optional<Rollout::Call> call = rollout_.NextInLine(services_.loop.Now());
    if (!call) co_return std::nullopt;
    const std::string name = call->node->ref.name;
    Task<Revisit> writing = WriteTurn(*call->node, node_versions_.at(name), call->turn);
    const Revisit sent = co_await writing;
    if (!sent) unsettled_ = name;
    co_return sent;
  }

  Task<Revisit> AdvanceTurn(std::string name) {
    const Node* known = Find(nodes_, name);
    if (known == nullptr || !known->turn) co_return std::nullopt;
    const Node node = *known;
    const bool emptying = rollout_.IsBeingEmptied(node);
    Result<Occupancy> occupancy;
    if (emptying) occupancy = co_await ReadOccupancy(&services_, name);
    if (!occupancy) co_return std::unexpected(occupancy.error());
    known = Find(nodes_, name);
    if (known == nullptr || *known != node || rollout_.IsBeingEmptied(node) != emptying) co_return Duration::zero();

    const std::optional<Turn> next = rollout_.Advance(node, *occupancy, services_.loop.Now());
    if (next != node.turn || (next->cordons() && !node.cordoned)) {
      Task<Revisit> writing = WriteTurn(node, node_versions_.at(name), next);
      const Revisit sent = co_await writing;
      co_return sent ? Revisit(kTurnInterval) : sent;
    }
    std::vector<api::Ref> leaving;
    if (emptying && next->step == Turn::Step::kDraining) leaving = occupancy->to_evict;
    if (next->Is(Turn::Cause::kDriverPod, Turn::Step::kReplacing) && node.driver_pod &&
        !node.driver_pod->wanted_revision.empty() && !node.driver_pod->deleted) {
      leaving.push_back(node.driver_pod->ref);
    }
    if (!leaving.empty()) {
      Task<Result<>> evicting = Evict(&services_, std::move(leaving));
      const Result<> evicted = co_await evicting;
      if (!evicted) co_return std::unexpected(evicted.error());
    }
    co_return next->step == Turn::Step::kWaitingForGangs ? kGangInterval : kTurnInterval;
  }

  // The agent only names the pods, so that no node has the right to evict those of another.
  Task<Revisit> Rescue(std::string name) {
    const Node* node = Find(nodes_, name);
    if (node == nullptr || node->stranded.empty()) co_return std::nullopt;
    if (!may_evict_()) co_return kRescueInterval;
    const std::set<std::string> stranded = node->stranded;
    Result<Occupancy> occupancy = co_await ReadOccupancy(&services_, name);
    if (!occupancy) co_return std::unexpected(occupancy.error());
    std::erase_if(occupancy->to_evict, [&](const api::Ref& pod) { return !stranded.contains(pod.uid); });
    if (occupancy->to_evict.empty()) co_return std::nullopt;
    Task<Result<>> evicting = Evict(&services_, occupancy->to_evict);
    const Result<> evicted = co_await evicting;
    co_return evicted ? Revisit(kRescueInterval) : std::unexpected(evicted.error());
  }

  // The RuntimeClass comes first, and writing it wakes another pass for the status.
  Task<Revisit> KeepProfile(std::string name) {
    const tuning::StoredProfile* stored = Find(catalogue_.profiles(), name);
    Summary summary = stored == nullptr ? Summary() : Summarise(*stored, catalogue_, nodes_, rollout_);
    const api::Ref class_ref{.name = tuning::RuntimeClassName(name)};
    const RuntimeClass* existing = Find(classes_, class_ref.name);
    if (existing != nullptr && existing->profile_uid.empty()) {
      summary.warnings.push_back(
          fmt::format("RuntimeClass {} was made by someone else, and is left alone", class_ref.name));
    }
    Revisit kept = std::nullopt;
    if (std::optional<live::Write> write = NextClassWrite(stored, summary.handler, existing)) {
      kept = co_await Send(class_feed_, *std::move(write), class_ref);
      if (kept) co_return kept;
      summary.verdict = {.type = "Degraded",
                         .reason = "ComponentCreationFailed",
                         .message = "its RuntimeClass: " + kept.error().message};
      stored = Find(catalogue_.profiles(), name);
    }
    const std::optional<std::string> patch =
        stored == nullptr ? std::nullopt : StatusPatch(*stored, summary, services_.loop.Now());
    if (!patch) co_return kept;
    live::Write write{.subresource = "status", .body = *patch};
    const Revisit sent = co_await Send(profile_feed_, std::move(write), stored->ref);
    co_return kept ? sent : kept;
  }

  Task<Revisit> KeepTuned(std::string key) {
    const tuning::TunedObject* tuned = Find(tuned_, key);
    if (tuned == nullptr) co_return std::nullopt;
    const std::optional<std::string> patch =
        TunedStatusPatch(*tuned, catalogue_, nodes_, rollout_, services_.loop.Now());
    // OpenShift's CRD drops most of this status, which must not have it written for ever.
    if (!patch || tuned_patches_[key] == *patch) co_return std::nullopt;
    live::Write write{.subresource = "status", .body = *patch};
    const Revisit sent = co_await Send(tuned_feed_, std::move(write), tuned->ref);
    if (sent && !*sent && tuned_.contains(key)) tuned_patches_[key] = *patch;
    co_return sent;
  }

  live::Services services_;
  const Settings& settings_;
  std::function<bool()> may_evict_;
  DriverPods driver_pods_;
  live::Feed* profile_feed_ = nullptr;
  live::Feed* node_feed_ = nullptr;
  live::Feed* class_feed_ = nullptr;
  live::Feed* tuned_feed_ = nullptr;
  live::Feed* window_feed_ = nullptr;
  tuning::Catalogue catalogue_;
  // Also those that the catalogue leaves out, and the status that each was last given.
  StringMap<tuning::TunedObject> tuned_;
  StringMap<std::string> tuned_patches_;
  StringMap<Node> nodes_;
  StringMap<std::string> node_versions_;
  StringMap<RuntimeClass> classes_;
  // The nodes of each Reservation for maintenance that is active.
  StringMap<std::set<std::string>> windows_;
  Rollout rollout_;
  std::string unsettled_;
  live::Reconciler line_;
  live::Reconciler turns_;
  live::Reconciler profiles_;
  live::Reconciler tuned_passes_;
  live::Reconciler rescues_;
};

}  // namespace

std::unique_ptr<live::Controller> MakeController(const live::Services& services, const Settings& settings,
                                                 std::function<bool()> may_evict) {
  return std::make_unique<ProfileController>(services, settings, std::move(may_evict));
}

}  // namespace berth::profiles
