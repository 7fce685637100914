#include "controllers/admission/controller.h"

#include <fmt/core.h>

#include <array>
#include <optional>
#include <utility>

#include "controllers/admission/applicant.h"
#include "controllers/admission/documents.h"
#include "k8s/api/decode.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/deletion.h"
#include "k8s/runtime/reconciler.h"
#include "model/workload/annotations.h"
#include "model/workload/pod_sets.h"

namespace berth::admission {
namespace {

constexpr std::array kKinds = {Kind::kJob, Kind::kRayJob, Kind::kRayCluster};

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

Move DeletionOf(const api::Meta& group) { return {.object = group.ref(), .write = live::Delete(group.ref())}; }

class AdmissionController final : public live::Controller {
 public:
  AdmissionController(const live::Services& services, const std::vector<std::string>& schedulers)
      : services_(services), schedulers_(schedulers) {
    const std::array collections = {live::BatchJobs(), live::RayJobs(), live::RayClusters()};
    for (const Kind kind : kKinds) {
      feeds_.push_back(&services.watches.Subscribe(collections.at(std::to_underlying(kind)),
                                                   {.put = [this, kind](api::Json json) { PutObject(kind, json); },
                                                    .erase = [this, kind](const api::Ref& ref) { Forget(kind, ref); },
                                                    .listed = [this] { TouchGroups(); },
                                                    .without = "admitting none of them"}));
    }
    group_feed_ =
        &services.watches.Subscribe(live::PodGroups(), {.put = [this](api::Json json) { PutGroup(json); },
                                                        .erase = [this](const api::Ref& ref) { EraseGroup(ref); },
                                                        .listed = [this] { reconciler_.Resume(); },
                                                        .without = "admitting no suspended workloads"});
  }

  void Reconfigure() override { TouchGroups(); }
  void Stop() override { reconciler_.Stop(); }
  [[nodiscard]] bool idle() const override { return reconciler_.idle(); }

 private:
  live::Feed& FeedOf(Kind kind) { return *feeds_.at(std::to_underlying(kind)); }

  void PutObject(Kind kind, api::Json json) {
    std::optional<Applicant> applicant = ReadApplicant(kind, json);
    const api::Json meta = json["metadata"];
    const api::Ref ref{.ns = meta["namespace"].String(), .name = meta["name"].String(), .uid = meta["uid"].String()};
    if (!applicant) return Forget(kind, ref);
    const std::string key = PairKey(kind, ref);
    // An edit raises its generation, and so may its operator.
    if (const Applicant* known = Find(applicants_, key)) applicant->never_resumed = known->never_resumed;
    applicants_.insert_or_assign(key, *std::move(applicant));
    reconciler_.Touch(key);
  }

  void Forget(Kind kind, const api::Ref& ref) {
    const std::string key = PairKey(kind, ref);
    complaints_.erase(key);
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

  // A RayJob's cluster may outlive it, and a pod of it that is replaced needs the group.
  static bool NeedsAGroup(const Applicant& applicant, const Group* group) {
    if (applicant.meta.deleted) return false;
    if (applicant.finished) return applicant.kind == Kind::kRayJob && applicant.admitted && group != nullptr;
    if (applicant.admitted) return !applicant.suspended;
    return applicant.never_resumed || (group != nullptr && group->kept());
  }

  Result<std::optional<Move>> NextMove(const Applicant* applicant, const Group* group) {
    if (group != nullptr && (applicant == nullptr || !group->OwnedBy(*applicant) || !NeedsAGroup(*applicant, group))) {
      const bool spent = group->kept() && !group->object.meta.deleted && FeedOf(group->owner_kind).synced();
      return spent ? DeletionOf(group->object.meta) : std::optional<Move>();
    }
    if (applicant == nullptr || !NeedsAGroup(*applicant, group)) return std::nullopt;
    Result<Documents> documents = DocumentsFor(
        *applicant, group != nullptr ? group->object.spec.min_resources : api::ResourceList(), schedulers_);
    if (!documents) return Fail("its pod templates cannot be read: " + documents.error().message);
    const std::string name = GroupNameOf(applicant->kind, applicant->meta.ref());
    if (group == nullptr) {
      return Move{.object = {.ns = applicant->meta.ns, .name = name},
                  .write = {.method = kube::Method::kPost, .body = std::move(documents->group)},
                  .reason = "Queued",
                  .message = fmt::format(R"(in line in queue "{}"; PodGroup {} says what it waits for)",
                                         applicant->queue, name)};
    }
    const api::PodGroup& object = group->object;
    // The spec is compared only while it waits, since KubeRay may keep that up once the cluster runs.
    if (!group->kept() || workload::Setting(object.meta, workload::kPodSets) != documents->pod_sets ||
        (!applicant->admitted && object.spec.queue != applicant->queue)) {
      return Move{.object = object.meta.ref(), .write = {.body = std::move(documents->group_patch)}};
    }
    if (applicant->admitted || (object.status.phase != "Inqueue" && object.status.phase != "Running"))
      return std::nullopt;
    return Move{.on = Move::On::kApplicant,
                .object = applicant->meta.ref(),
                .write = {.content_type = kube::kJsonPatch, .body = std::move(documents->resume)},
                .reason = "Admitted",
                .message = fmt::format(R"(admitted by queue "{}")", applicant->queue)};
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

  live::Task<live::Revisit> Pass(std::string key) {
    const Applicant* applicant = Find(applicants_, key);
    const Result<std::optional<Move>> next = NextMove(applicant, Find(groups_, key));
    if (!next) co_return Complain(key, next.error().message);
    if (!next->has_value()) co_return live::Revisit();
    const Move& move = **next;
    const bool resumes = move.on == Move::On::kApplicant;
    live::Feed& feed = resumes ? FeedOf(applicant->kind) : *group_feed_;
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
  // By PairKey.
  StringMap<Applicant> applicants_;
  StringMap<Group> groups_;
  // The last warning that each applicant was given.
  StringMap<std::string> complaints_;
  live::Reconciler reconciler_{services_.loop,
                               {.subject = "PodGroup",
                                .ready = [this] { return group_feed_->synced() && group_feed_->served(); },
                                .pass = [this](std::string key) { return Pass(std::move(key)); },
                                .most_at_once = 64}};
};

}  // namespace

std::unique_ptr<live::Controller> MakeController(const live::Services& services,
                                                 const std::vector<std::string>& schedulers) {
  return std::make_unique<AdmissionController>(services, schedulers);
}

}  // namespace berth::admission
