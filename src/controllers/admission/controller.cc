#include "controllers/admission/controller.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "controllers/admission/adoption.h"
#include "controllers/admission/applicant.h"
#include "controllers/admission/documents.h"
#include "controllers/admission/stored_demand.h"
#include "controllers/admission/verdict.h"
#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/deletion.h"
#include "k8s/runtime/reconciler.h"
#include "model/workload/adapters/jobset.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"
#include "model/workload/membership.h"

namespace berth::admission {
namespace {

constexpr std::array kKinds = {Kind::kJob, Kind::kRayJob, Kind::kRayCluster, Kind::kJobSet};

// The PodGroup that bears an applicant's name for it.
struct Group {
  Kind owner_kind = Kind::kJob;
  api::PodGroup object;

  [[nodiscard]] bool kept() const { return workload::Setting(object.meta, kKeptBy) == kKeeper; }
  [[nodiscard]] bool OwnedBy(const Applicant& applicant) const {
    return object.meta.controller && object.meta.controller->uid == applicant.meta.uid;
  }
};

// Names an applicant and its group alike.
std::string PairKey(Kind kind, std::string_view ns, std::string_view group) {
  return fmt::format("{} of a {}", api::KeyOf(ns, group), TypeOf(kind).kind);
}

std::string PairKey(Kind kind, const api::Ref& object) { return PairKey(kind, object.ns, GroupNameOf(kind, object)); }

// One write that brings a pair nearer to what it should be.
struct Move {
  enum class On : uint8_t { kGroup, kApplicant };

  On on = On::kGroup;
  api::Ref object;
  live::Write write;
  // Told to the applicant once the write is applied. The reason is a constant.
  std::string_view reason;
  std::string message;
};

// KubeRay's own group goes on asking for resources while its owner is suspended. KubeRay restores them on resuming.
std::optional<Move> ReleaseOf(const Group& group, const Applicant* owner) {
  const api::Meta& meta = group.object.meta;
  if (meta.deleted) return std::nullopt;
  if (group.kept()) return Move{.object = meta.ref(), .write = live::Delete(meta.ref())};
  if (owner == nullptr || owner->kind == Kind::kJob || owner->kind == Kind::kJobSet || !owner->suspended ||
      group.object.spec.min_resources.empty()) {
    return std::nullopt;
  }
  return Move{
      .object = meta.ref(),
      .write = {.body = fmt::format(R"({{"metadata":{{{}}},"spec":{{"minResources":null}}}})", live::Guard(meta))}};
}

// The spec is compared only while its owner is suspended, since KubeRay may keep that up once the cluster runs.
bool SpecIsOutdated(const api::PodGroupSpec& spec, const Applicant& owner, const Demand& demand,
                    std::string_view queue) {
  if (owner.paused() && !owner.finished && !spec.min_resources.empty()) return true;
  return owner.waits() && (spec.min_member != demand.min_member || (!owner.admitted && spec.queue != queue));
}

bool MayResume(const Applicant& applicant, std::string_view phase) {
  if (!applicant.waits() || applicant.stopping || applicant.finished) return false;
  // The group of a requeued job is Running until its last pods have gone.
  return phase == "Inqueue" || (phase == "Running" && !applicant.requeued);
}

class AdmissionController final : public live::Controller {
 public:
  AdmissionController(const live::Services& services, const std::vector<std::string>& schedulers)
      : services_(services), schedulers_(schedulers) {
    const std::array collections = {live::BatchJobs(), live::RayJobs(), live::RayClusters(),
                                    live::Collection{"JobSet", "jobsets", {workload::kJobSetVersion}, true}};
    for (const Kind kind : kKinds) {
      feeds_.push_back(&services.watches.Subscribe(collections.at(std::to_underlying(kind)),
                                                   {.put = [this, kind](api::Json json) { PutObject(kind, json); },
                                                    .erase = [this, kind](const api::Ref& ref) { Forget(kind, ref); },
                                                    .listed = [this] { Listed(); },
                                                    .without = "admitting none of them"}));
    }
    group_feed_ =
        &services.watches.Subscribe(live::PodGroups(), {.put = [this](api::Json json) { PutGroup(json); },
                                                        .erase = [this](const api::Ref& ref) { EraseGroup(ref); },
                                                        .listed = [this] { reconciler_.Resume(); },
                                                        .without = "admitting no suspended workloads"});
    kueue_feed_ = &services.watches.Subscribe(
        live::MetadataOf({"ClusterQueue", "clusterqueues", {"kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"}, true}),
        {.put = [](api::Json) {},
         .erase = [](const api::Ref&) {},
         .listed = [this] { TouchKueues(); },
         .without = "leaving Kueue's jobs to Kueue"});
    services.watches.Subscribe(
        live::Queues(), {.put = [this](api::Json json) { SetQueue(api::DecodeMeta(json["metadata"], ""), true); },
                         .erase = [this](const api::Ref& ref) { SetQueue({.name = ref.name}, false); },
                         .without = "admitting no suspended workloads"});
    namespace_feed_ = &services.watches.Subscribe(
        live::Namespaces(), {.put = [this](api::Json json) { PutNamespace(json); },
                             .erase = [this](const api::Ref& ref) { namespace_queues_.erase(ref.name); },
                             .listed = [this] { reconciler_.Resume(); },
                             .without = "admitting no suspended workloads"});
  }

  void Reconfigure() override { TouchGroups(); }
  void Stop() override {
    reconciler_.Stop();
    adoption_.Stop();
  }
  [[nodiscard]] bool idle() const override { return reconciler_.idle() && adoption_.idle(); }

 private:
  live::Feed& FeedOf(Kind kind) { return *feeds_.at(std::to_underlying(kind)); }

  void PutObject(Kind kind, api::Json json) {
    std::optional<Applicant> applicant = ReadApplicant(kind, json);
    const api::Json meta = json["metadata"];
    const api::Ref ref{.ns = meta["namespace"].String(), .name = meta["name"].String(), .uid = meta["uid"].String()};
    if (!applicant) return Forget(kind, ref);
    const std::string key = PairKey(kind, ref);
    if (const Applicant* known = Find(applicants_, key); known != nullptr && known->meta.uid == ref.uid) {
      // What was seen says more than the record of edits.
      if (applicant->suspended) applicant->history = known->history;
    } else {
      notices_.erase(key);
    }
    applicants_.insert_or_assign(key, *std::move(applicant));
    reconciler_.Touch(key);
  }

  void Forget(Kind kind, const api::Ref& ref) {
    const std::string key = PairKey(kind, ref);
    complaints_.erase(key);
    notices_.erase(key);
    if (applicants_.erase(key) > 0) reconciler_.Touch(key);
  }

  void PutGroup(api::Json json) {
    const std::string_view name = json["metadata"]["name"].View();
    if (!name.starts_with("podgroup-") && !name.starts_with("ray-")) return;
    api::PodGroup object = api::DecodePodGroup(json, api::DecodeMeta(json["metadata"], "default"));
    EraseGroup(object.meta.ref());
    const api::Owner owner = object.meta.controller.value_or(api::Owner());
    for (const Kind kind : kKinds) {
      if (owner.kind != TypeOf(kind).kind) continue;
      const std::string key = PairKey(kind, object.meta.ns, object.meta.name);
      groups_.insert_or_assign(key, Group{.owner_kind = kind, .object = std::move(object)});
      return reconciler_.Touch(key);
    }
  }

  void EraseGroup(const api::Ref& ref) {
    for (const Kind kind : kKinds) {
      const std::string key = PairKey(kind, ref.ns, ref.name);
      if (groups_.erase(key) > 0) reconciler_.Touch(key);
    }
  }

  void TouchGroups() {
    for (const auto& [key, group] : groups_) reconciler_.Touch(key);
    reconciler_.Resume();
  }

  void TouchNamespace(std::string_view ns) {
    const std::string prefix = ns.empty() ? "" : std::string(ns) + "/";
    for (auto each = applicants_.lower_bound(prefix); each != applicants_.end() && each->first.starts_with(prefix);
         ++each) {
      reconciler_.Touch(each->first);
    }
  }

  void TouchKueues() {
    for (const auto& [key, applicant] : applicants_) {
      if (!applicant.local_queue.empty()) reconciler_.Touch(key);
    }
  }

  void SetQueue(const api::Meta& queue, bool exists) {
    if (aliases_.Put(queue, exists)) TouchKueues();
  }

  void PutNamespace(api::Json json) {
    const api::Meta meta = api::DecodeMeta(json["metadata"], "");
    const std::string_view queue = workload::QueueNamedBy(meta);
    if (std::exchange(namespace_queues_[meta.name], std::string(queue)) != queue) TouchNamespace(meta.name);
  }

  void Listed() {
    const auto listed = [](const live::Feed* feed) { return feed->synced() || feed->forbidden(); };
    if (!adoption_.settled() && adoption_.can_settle() && std::ranges::all_of(feeds_, listed)) {
      std::vector<const api::Meta*> suspended;
      for (const auto& [key, applicant] : applicants_) {
        if (applicant.suspended && !applicant.admitted) suspended.push_back(&applicant.meta);
      }
      adoption_.Settle(suspended);
    }
    TouchGroups();
  }

  [[nodiscard]] bool ready() const {
    return group_feed_->synced() && group_feed_->served() && namespace_feed_->synced() && adoption_.settled() &&
           previewer_.synced();
  }

  // `group` is its own, or null.
  [[nodiscard]] Verdict Judge(const Applicant& applicant, const Group* group) const {
    const std::string* queue = Find(namespace_queues_, applicant.meta.ns);
    // One that is in line stays there while a restarted berth finds out.
    const bool kueue_gone = kueue_feed_->synced() ? !kueue_feed_->served() : group != nullptr && group->kept();
    return VerdictOn(applicant,
                     {.namespace_queue = queue != nullptr ? std::string_view(*queue) : "",
                      .kueues_successor = kueue_gone ? aliases_.Resolve(applicant.meta.ns, applicant.local_queue) : "",
                      .has_group = group != nullptr,
                      .in_line = group != nullptr && group->kept(),
                      .predates_adoption = adoption_.Predates(applicant.meta)},
                     schedulers_);
  }

  void Tell(const std::string& key, bool warning, std::string_view reason, const std::string& message) {
    const Applicant* applicant = Find(applicants_, key);
    if (applicant == nullptr || (warning && std::exchange(complaints_[key], message) == message)) return;
    services_.events.Add({.type = TypeOf(applicant->kind),
                          .about = applicant->meta.ref(),
                          .warning = warning,
                          .reason = reason,
                          .message = message});
  }

  live::Revisit Complain(const std::string& key, const std::string& message) {
    Tell(key, true, "FailedAdmission", message);
    return Fail(message);
  }

  // Waits for the event to be stored, so that one namespace's notices hold up no other's events.
  live::Task<live::Revisit> Notify(std::string key, const Applicant* applicant, std::string notice) {
    if (notice.empty()) notices_.erase(key);
    if (notice.empty() || std::exchange(notices_[key], notice) == notice) co_return live::Revisit();
    live::Event event{
        .type = TypeOf(applicant->kind), .about = applicant->meta.ref(), .reason = "LeftAlone", .message = notice};
    const kube::Reply reply = co_await services_.events.Send(std::move(event));
    if (reply.ok() || reply.code == 409) co_return live::Revisit();
    notices_.erase(key);
    co_return Fail("recording why its owner is left alone: " + reply.Describe());
  }

  live::Task<live::Revisit> Pass(std::string key) {
    const Applicant* applicant = Find(applicants_, key);
    const Group* group = Find(groups_, key);
    const bool owns = applicant != nullptr && group != nullptr && group->OwnedBy(*applicant);
    const Verdict verdict = applicant != nullptr ? Judge(*applicant, owns ? group : nullptr) : Verdict();
    if (group != nullptr && !(owns && verdict.needs_a_group) && FeedOf(group->owner_kind).synced()) {
      if (std::optional<Move> release = ReleaseOf(*group, owns ? applicant : nullptr)) {
        co_return co_await Make(key, group->owner_kind, *std::move(release));
      }
    }
    if (applicant == nullptr) co_return live::Revisit();
    if (!verdict.needs_a_group) co_return co_await Notify(key, applicant, verdict.notice);
    if (group == nullptr || owns) co_return co_await Tend(key, applicant, group, verdict);
    co_return Complain(key, fmt::format("PodGroup {} belongs to another object", group->object.meta.name));
  }

  // For an applicant that needs a group. The pointers last until the first wait.
  live::Task<live::Revisit> Tend(std::string key, const Applicant* applicant, const Group* group, Verdict verdict) {
    Result<Demand> demand = DemandOf(*applicant, schedulers_);
    if (!demand) co_return Complain(key, demand.error().message);
    if (group == nullptr || !group->kept() ||
        !WasWrittenFor(group->object.meta, StoredDigest(previewer_, *applicant, *demand)) ||
        SpecIsOutdated(group->object.spec, *applicant, *demand, verdict.queue)) {
      std::optional<api::ResourceList> present;
      if (group != nullptr) present = group->object.spec.min_resources;
      // What was admitted stays in its queue.
      if (group != nullptr && applicant->admitted) verdict.queue.clear();
      co_return co_await WriteGroup(key, *applicant, *std::move(demand), verdict.queue, std::move(present));
    }
    Move move{.on = Move::On::kApplicant, .object = applicant->meta.ref()};
    if (applicant->requeued && !applicant->suspended) {
      move.write = live::Annotate(applicant->meta.uid, kRequeued, "");
    } else if (MayResume(*applicant, group->object.status.phase)) {
      Result<std::string> patch = ResumePatch(*applicant, schedulers_);
      if (!patch) co_return Complain(key, patch.error().message);
      move.write = {.content_type = kube::kJsonPatch, .body = *std::move(patch)};
      move.reason = "Admitted";
      move.message = fmt::format(R"(admitted by queue "{}")", group->object.spec.queue);
    } else {
      co_return co_await Notify(key, applicant, verdict.notice);
    }
    co_return co_await Make(key, applicant->kind, std::move(move));
  }

  live::Task<live::Revisit> WriteGroup(std::string key, Applicant applicant, Demand demand, std::string queue,
                                       std::optional<api::ResourceList> present) {
    const Result<Demand> stored = co_await AsStored(&previewer_, &applicant, std::move(demand));
    if (!stored) co_return Complain(key, stored.error().message);
    Result<std::string> document = GroupDocument(applicant, *stored, queue, present);
    if (!document) co_return Complain(key, document.error().message);
    Move move{.object = {.ns = applicant.meta.ns, .name = GroupNameOf(applicant.kind, applicant.meta.ref())},
              .write = {.body = *std::move(document)}};
    if (!present) {
      move.write.method = kube::Method::kPost;
      move.reason = "Queued";
      move.message =
          fmt::format(R"(in line in queue "{}"; PodGroup {} says what it waits for)", queue, move.object.name);
    }
    co_return co_await Make(key, applicant.kind, std::move(move));
  }

  live::Task<live::Revisit> Make(std::string key, Kind kind, Move move) {
    const bool resumes = move.on == Move::On::kApplicant;
    live::Feed& feed = resumes ? FeedOf(kind) : *group_feed_;
    kube::Request request = move.write.To(feed.resource(), move.object);
    // Room is held for an applicant that is to be resumed, and kept from others by a group that is to go.
    const bool creates = move.write.method == kube::Method::kPost;
    const kube::Reply reply =
        co_await services_.writes.Deliver(creates ? live::Lane::kBackground : live::Lane::kUrgent, std::move(request));
    if (reply.ok()) {
      if (move.write.method != kube::Method::kDelete) feed.Record(reply.body);
      if (!move.reason.empty()) Tell(key, false, move.reason, move.message);
      co_return live::Revisit();
    }
    // The watch brings what has changed.
    if (!creates && (reply.code == 404 || reply.code == 409)) co_return live::Revisit();
    if (reply.code == 409 && Find(groups_, key) != nullptr) co_return live::Revisit();
    co_return Complain(key,
                       fmt::format("{}: {}", resumes ? "it cannot be unsuspended" : "its PodGroup cannot be written",
                                   reply.Describe()));
  }

  live::Services services_;
  const std::vector<std::string>& schedulers_;
  // In the order of Kind.
  std::vector<live::Feed*> feeds_;
  live::Feed* group_feed_ = nullptr;
  live::Feed* namespace_feed_ = nullptr;
  live::Feed* kueue_feed_ = nullptr;
  workload::QueueAliases aliases_;
  // By PairKey.
  StringMap<Applicant> applicants_;
  StringMap<Group> groups_;
  // The last warning and the last notice that each applicant was given.
  StringMap<std::string> complaints_;
  StringMap<std::string> notices_;
  StringMap<std::string> namespace_queues_;
  Adoption adoption_{services_, [this] { Listed(); }};
  stored_pod::Previewer previewer_{services_, [this](std::string_view ns) { TouchNamespace(ns); },
                                   [this] { reconciler_.Resume(); }};
  live::Reconciler reconciler_{services_.loop,
                               {.subject = "PodGroup",
                                .ready = [this] { return ready(); },
                                .pass = [this](std::string key) { return Pass(std::move(key)); },
                                .most_at_once = 32}};
};

}  // namespace

std::unique_ptr<live::Controller> MakeController(const live::Services& services,
                                                 const std::vector<std::string>& schedulers) {
  return std::make_unique<AdmissionController>(services, schedulers);
}

}  // namespace berth::admission
