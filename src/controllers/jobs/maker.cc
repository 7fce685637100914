#include "controllers/jobs/maker.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "controllers/jobs/ssh_keys.h"
#include "k8s/api/decode.h"
#include "model/jobs/pods.h"

namespace berth::jobs {
namespace {

using Made = Result<void, Refusal>;

// Between two batches, bindings get their turn and the Job is judged again.
constexpr size_t kPodsInABatch = 64;
constexpr size_t kLongestRefusal = 1000;

Made Refuse(std::string message, bool invalid = false) {
  return std::unexpected(Refusal{.message = std::move(message), .invalid = invalid});
}

Made RefusedBy(const kube::Reply& reply, std::string_view kind, std::string_view name) {
  return Refuse(fmt::format("the API server refused {} {}: {}", kind, name, reply.message.substr(0, kLongestRefusal)),
                reply.code == 400 || reply.code == 413 || reply.code == 422);
}

Made NameIsTaken(std::string_view kind, std::string_view name) {
  return Refuse(fmt::format("{} {} exists, and is not this Job's", kind, name));
}

kube::Resource ResourceOf(const Accessory& accessory) {
  return {.api_version = std::string(accessory.type().api_version), .plural = std::string(accessory.plural())};
}

// An object as the API server has it.
struct Stored {
  api::Meta meta;
  api::Labels data;

  [[nodiscard]] bool BelongsTo(const Job& job) const { return meta.controller && meta.controller->uid == job.meta.uid; }
};

// Nobody's, if it cannot be read.
Stored StoredIn(const kube::Reply& reply) {
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(reply.body);
  if (!json) return {};
  try {
    return {.meta = api::DecodeMeta((*json)["metadata"], "default"), .data = api::DecodeLabels((*json)["data"])};
  } catch (const api::FieldError&) {
    return {};
  }
}

}  // namespace

Maker::Making Maker::Make(Tracked* tracked, const Job* job, const Status* status, const Chores* chores) {
  // As when a Job is deleted and submitted again, and its old pods take their time.
  for (const auto& [task, index] : chores->create) {
    const std::string name = job->PodName(*task, index);
    if (tracker_.HasPod(api::KeyOf(job->meta.ns, name))) co_return NameIsTaken("Pod", name);
  }
  Made made;
  if (chores->rehearse) made = co_await Rehearse(job, status);
  if (made && chores->provision) {
    const std::vector<Accessory> accessories = AccessoriesOf(*job);
    for (size_t i = 0; made && i < accessories.size(); ++i) made = co_await Provide(job, &accessories[i]);
    if (made) tracked->observed.provision = {.version = status->version, .generation = job->generation};
  }
  if (made && chores->group) made = co_await AgreeOnGroup(tracked, job, &*chores->group);
  if (made && !chores->create.empty()) made = co_await CreatePods(job, status, &chores->create);
  co_return made;
}

Maker::Making Maker::Rehearse(const Job* job, const Status* status) {
  const kube::Resource pods = tracker_.pods().resource();
  for (const Task& task : job->tasks) {
    if (task.replicas == 0) continue;
    const int32_t last = task.replicas - 1;
    const kube::Reply reply = co_await calls_.Rehearse(pods, job->meta.ns, PodOf(*job, task, last, *status));
    if (reply.code == 409) co_return NameIsTaken("Pod", job->PodName(task, last));
    if (!reply.ok()) co_return RefusedBy(reply, "Pod", job->PodName(task, last));
  }
  co_return Made();
}

Maker::Making Maker::Provide(const Job* job, const Accessory* accessory) {
  using enum Accessory::Kind;
  const kube::Resource resource = ResourceOf(*accessory);
  const api::Ref ref{.ns = job->meta.ns, .name = accessory->name};
  const std::string_view kind = accessory->type().kind;
  const bool users = accessory->kind == kVolumeClaim && accessory->manifest.empty();
  const kube::Reply found = co_await calls_.Get(resource, ref);
  if (found.code == 404 && users) co_return Refuse(fmt::format("{} {} does not exist", kind, ref.name));
  if (found.code == 404) co_return co_await CreateAccessory(job, accessory);
  if (!found.ok()) co_return RefusedBy(found, kind, ref.name);

  const Stored stored = StoredIn(found);
  // As in Volcano, users may bring their own Service or NetworkPolicy.
  const bool brought = !stored.meta.controller && (accessory->kind == kService || accessory->kind == kNetworkPolicy);
  if (users || brought) co_return Made();
  if (!stored.BelongsTo(*job)) co_return NameIsTaken(kind, ref.name);
  if (std::ranges::includes(stored.data, accessory->data)) co_return Made();
  const kube::Reply patched = co_await calls_.Patch(resource, ref, DataPatch(*accessory, stored.meta.uid));
  co_return patched.ok() ? Made() : RefusedBy(patched, kind, ref.name);
}

Maker::Making Maker::CreateAccessory(const Job* job, const Accessory* accessory) {
  std::string manifest = accessory->manifest;
  if (accessory->kind == Accessory::Kind::kSecret) {
    Result<SshKeys> keys =
        SshKeys{.private_key = job->plugins.ssh->private_key, .public_key = job->plugins.ssh->public_key};
    if (keys->private_key.empty()) keys = co_await MakeSshKeys(&loop_);
    if (!keys) co_return Refuse(keys.error().message);
    manifest = SshSecretOf(*job, *keys);
  }
  const kube::Resource resource = ResourceOf(*accessory);
  const kube::Reply reply = co_await calls_.Create(resource, job->meta.ns, manifest);
  // It was missing a moment ago, so a conflict is with an earlier try of this request.
  co_return reply.ok() || reply.code == 409 ? Made() : RefusedBy(reply, accessory->type().kind, accessory->name);
}

Maker::Making Maker::AgreeOnGroup(Tracked* tracked, const Job* job, const Minimum* minimum) {
  const std::optional<api::PodGroup>& group = tracked->observed.group;
  Tracked::Agreement wanted{
      .group_uid = group ? group->meta.uid : "", .generation = job->generation, .minimum = *minimum};
  live::Feed& groups = tracker_.groups();
  if (!group) co_return co_await CreateWatched(&groups, job, job->GroupName(), GroupOf(*job, *minimum));
  // Comparing once is also what keeps an older schema, which prunes some field, from drawing patch after patch.
  if (tracked->agreed == wanted) co_return Made();
  if (const std::optional<std::string> patch = GroupPatch(*job, *minimum, *group)) {
    const kube::Resource resource = groups.resource();
    const api::Ref ref = group->meta.ref();
    const kube::Reply reply = co_await calls_.Patch(resource, ref, *patch);
    if (!reply.ok()) co_return Refuse(fmt::format("cannot update PodGroup {}: {}", ref.name, reply.Describe()));
    groups.Record(reply.body);
  }
  tracked->agreed = std::move(wanted);
  co_return Made();
}

Maker::Making Maker::CreatePods(const Job* job, const Status* status, const std::vector<Vacancy>* vacancies) {
  bool invalid = false;
  std::vector<live::Attempt> attempts;
  for (size_t i = 0; i < std::min(vacancies->size(), kPodsInABatch); ++i) {
    attempts.push_back(CreatePod(job, status, (*vacancies)[i], &invalid));
  }
  const Result<> created = co_await live::AllOrError(&loop_, std::move(attempts));
  co_return created ? Made() : Refuse(created.error().message, invalid);
}

live::Attempt Maker::CreatePod(const Job* job, const Status* status, Vacancy vacancy, bool* invalid) {
  const Made made = co_await CreateWatched(&tracker_.pods(), job, job->PodName(*vacancy.task, vacancy.index),
                                           PodOf(*job, *vacancy.task, vacancy.index, *status));
  if (made) co_return Result<>();
  *invalid = *invalid || made.error().invalid;
  co_return Fail(made.error().message);
}

Maker::Making Maker::CreateWatched(live::Feed* feed, const Job* job, std::string name, std::string manifest) {
  const kube::Resource resource = feed->resource();
  const api::Ref ref{.ns = job->meta.ns, .name = std::move(name)};
  kube::Reply reply = co_await calls_.Create(resource, ref.ns, std::move(manifest));
  if (reply.code == 409) {
    reply = co_await calls_.Get(resource, ref);
    if (reply.ok() && !StoredIn(reply).BelongsTo(*job)) co_return NameIsTaken(feed->type().kind, ref.name);
  }
  if (!reply.ok()) co_return RefusedBy(reply, feed->type().kind, ref.name);
  feed->Record(reply.body);
  co_return Made();
}

live::Attempt Maker::Withdraw(const Job* job) {
  const std::vector<Accessory> accessories = AccessoriesOf(*job);
  for (const Accessory& accessory : accessories) {
    if (accessory.kind == Accessory::Kind::kVolumeClaim) continue;
    const kube::Resource resource = ResourceOf(accessory);
    const api::Ref ref{.ns = job->meta.ns, .name = accessory.name};
    const kube::Reply found = co_await calls_.Get(resource, ref);
    if (found.code == 404) continue;
    if (!found.ok()) co_return Fail(fmt::format("cannot read {} {}: {}", resource.Name(), ref.key(), found.Describe()));
    const Stored stored = StoredIn(found);
    if (!stored.BelongsTo(*job)) continue;
    const Result<> deleted = co_await calls_.Delete(resource, stored.meta.ref());
    if (!deleted) co_return deleted;
  }
  co_return Result<>();
}

}  // namespace berth::jobs
