#include "controllers/jobs/maker.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "controllers/jobs/describer.h"
#include "controllers/jobs/ssh_keys.h"
#include "k8s/api/decode.h"
#include "model/jobs/pods.h"
#include "model/jobs/progress.h"

namespace berth::jobs {
namespace {

Made AboutPod(Made made, const Vacancy& vacancy) {
  if (made) return made;
  made.error().task = vacancy.task->name;
  made.error().index = vacancy.index;
  return made;
}

Made WithinQuota(std::string shortfall) {
  if (shortfall.empty()) return {};
  return std::unexpected(Refusal{.message = std::move(shortfall), .over_quota = true});
}

void AddRequests(const Shape& shape, int32_t pods, api::ResourceList& sum) {
  if (pods == 0) return;
  for (const auto& [name, amount] : shape.requests) sum[name] += amount.Times(pods);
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

Making Maker::Make(Tracked* tracked, const Job* job, const Status* status, const Chores* chores) {
  const std::vector<Vacancy>& vacancies = chores->create.pods;
  // As when a Job is deleted and submitted again, and its old pods take their time.
  for (const Vacancy& vacancy : vacancies) {
    const std::string name = job->PodName(*vacancy.task, vacancy.index);
    if (tracker_.HasPod(api::KeyOf(job->meta.ns, name))) co_return AboutPod(NameIsTaken("Pod", name), vacancy);
  }
  const std::optional<api::PodGroup>& group = tracked->observed.group;
  const bool asks = !group || !IsUpToDate(*group, *chores->group, SourceOf(previewer_, *job));
  const bool takes_turns = chores->create.of_minimum && quotas_.AnyIn(job->meta.ns);
  Made made;
  if (asks || takes_turns) made = co_await DescribeTasks(&previewer_, tracked, job, chores->bare);
  if (made && asks && chores->bare) made = co_await CheckBeforeAsking(tracked, job, status, &*chores->group);
  if (made && chores->provision) {
    const std::vector<Accessory> accessories = AccessoriesOf(*job);
    for (size_t i = 0; made && i < accessories.size(); ++i) made = co_await Provide(job, &accessories[i]);
    if (made) tracked->observed.provision = {.version = status->version, .generation = job->generation};
  }
  if (made && asks) made = co_await AgreeOnGroup(tracked, job, &*chores->group);
  if (!made || vacancies.empty()) co_return made;
  if (!takes_turns) co_return co_await CreateBatch(job, status, vacancies);
  (void)co_await turns_.Take(job->meta.ns, CreateMinimum(tracked, job, status, vacancies, &made));
  co_return made;
}

// Being admitted may evict others, which is for nothing if the pods are then refused. A Job that has not been refused
// yet joins the line under a ResourceQuota that is merely in use, since those ahead of it may be what uses it.
Making Maker::CheckBeforeAsking(Tracked* tracked, const Job* job, const Status* status, const Minimum* minimum) {
  using enum ResourceQuotas::Bound;
  const std::optional<Refusal> last = tracked->observed.refusal;
  api::ResourceList requests;
  for (size_t i = 0; i < job->tasks.size(); ++i) {
    // Those that have succeeded count among the members, and need nothing more.
    const StringMap<int32_t>* counts = Find(status->task_counts, job->tasks[i].name);
    const int32_t* succeeded = counts != nullptr ? Find(*counts, "Succeeded") : nullptr;
    const int32_t pods = std::max(minimum->tasks[i].members - (succeeded != nullptr ? *succeeded : 0), 0);
    AddRequests(tracked->description->shapes[i], pods, requests);
  }
  Made made = WithinQuota(quotas_.Shortfall(job->meta.ns, requests, last ? kUnused : kWhole));
  const Task* task = last ? job->FindTask(last->task) : nullptr;
  if (!made || task == nullptr) co_return made;

  const Vacancy refused{.task = task, .index = last->index};
  const std::string name = job->PodName(*task, refused.index);
  const Calls::Manifest manifest = [&] { return PodOf(*job, *task, refused.index, *status); };
  const kube::Resource pods = tracker_.pods().resource();
  const kube::Reply reply = co_await calls_.DryRun(pods, job->meta.ns, manifest);
  if (reply.ok() || (reply.code == 409 && tracked->observed.pods.contains(name))) co_return Made();
  co_return AboutPod(reply.reason == "AlreadyExists" ? NameIsTaken("Pod", name) : RefusedBy(reply, "Pod", name),
                     refused);
}

Making Maker::Provide(const Job* job, const Accessory* accessory) {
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

Making Maker::CreateAccessory(const Job* job, const Accessory* accessory) {
  std::string manifest = accessory->manifest;
  if (accessory->kind == Accessory::Kind::kSecret) {
    Result<SshKeys> keys =
        SshKeys{.private_key = job->plugins.ssh->private_key, .public_key = job->plugins.ssh->public_key};
    if (keys->private_key.empty()) keys = co_await MakeSshKeys(&loop_);
    if (!keys) co_return Refuse(keys.error().message);
    manifest = SshSecretOf(*job, *keys);
  }
  const kube::Resource resource = ResourceOf(*accessory);
  const Calls::Manifest body = [&] { return manifest; };
  const kube::Reply reply = co_await calls_.Create(resource, job->meta.ns, body);
  // It was missing a moment ago, so a conflict is with an earlier try of this request.
  co_return reply.ok() || reply.code == 409 ? Made() : RefusedBy(reply, accessory->type().kind, accessory->name);
}

Making Maker::AgreeOnGroup(Tracked* tracked, const Job* job, const Minimum* minimum) {
  live::Feed& groups = tracker_.groups();
  const kube::Resource resource = groups.resource();
  const Description& description = *tracked->description;
  const std::optional<api::PodGroup>& group = tracked->observed.group;
  if (!group) {
    const Calls::Manifest manifest = [&] { return GroupOf(*job, *minimum, description); };
    kube::Reply reply = co_await calls_.CreateCustom(resource, job->meta.ns, manifest);
    co_return co_await TakeIn(&groups, job, job->GroupName(), std::move(reply));
  }
  const api::Ref ref = group->meta.ref();
  const bool returns = IsSetAside(*group);
  kube::Reply reply = co_await calls_.Patch(resource, ref, GroupPatch(*job, *minimum, description, *group));
  if (reply.ok()) groups.Record(reply.body);
  // It counted as admitted while it asked for nothing. The scheduler says so again when it is.
  if (reply.ok() && returns && group && IsAdmitted(*group)) {
    const std::string patch = R"({"status":{"phase":"Pending"}})";
    const std::string_view subresource = groups.has_status() ? "status" : "";
    reply = co_await calls_.Patch(resource, ref, patch, subresource);
    if (reply.ok()) groups.Record(reply.body);
  }
  co_return reply.ok() ? Made() : Refuse(fmt::format("cannot update PodGroup {}: {}", ref.name, reply.Describe()));
}

live::Attempt Maker::SetGroupAside(Tracked* tracked) {
  if (!tracked->observed.group) co_return Result<>();
  live::Feed& groups = tracker_.groups();
  const kube::Resource resource = groups.resource();
  const api::Ref ref = tracked->observed.group->meta.ref();
  const kube::Reply reply = co_await calls_.Patch(resource, ref, SetAsidePatch(*tracked->observed.group));
  if (reply.ok()) groups.Record(reply.body);
  if (reply.ok() || reply.code == 404) co_return Result<>();
  co_return Fail(fmt::format("cannot update PodGroup {}: {}", ref.name, reply.Describe()));
}

live::Attempt Maker::CreateMinimum(Tracked* tracked, const Job* job, const Status* status,
                                   std::span<const Vacancy> vacancies, Made* made) {
  api::ResourceList requests;
  for (const Vacancy& vacancy : vacancies)
    AddRequests(tracked->description->shapes[vacancy.task - job->tasks.data()], 1, requests);
  *made = WithinQuota(quotas_.Shortfall(job->meta.ns, requests, ResourceQuotas::Bound::kUnused));
  for (size_t next = 0; *made && next < vacancies.size() && tracker_.FindJob(tracked->key).get() == tracked;
       next += kPodsInABatch) {
    *made = co_await CreateBatch(job, status, vacancies.subspan(next));
  }
  co_return Result<>();
}

Making Maker::CreateBatch(const Job* job, const Status* status, std::span<const Vacancy> vacancies) {
  Made made;
  std::vector<live::Attempt> attempts;
  for (const Vacancy& vacancy : vacancies.first(std::min(vacancies.size(), kPodsInABatch))) {
    attempts.push_back(CreatePod(job, status, vacancy, &made));
  }
  (void)co_await live::AllOrError(&loop_, std::move(attempts));
  co_return made;
}

live::Attempt Maker::CreatePod(const Job* job, const Status* status, Vacancy vacancy, Made* first_refusal) {
  const Calls::Manifest manifest = [&] { return PodOf(*job, *vacancy.task, vacancy.index, *status); };
  const kube::Resource pods = tracker_.pods().resource();
  kube::Reply reply = co_await calls_.Create(pods, job->meta.ns, manifest);
  Made made = co_await TakeIn(&tracker_.pods(), job, job->PodName(*vacancy.task, vacancy.index), std::move(reply));
  if (*first_refusal) *first_refusal = AboutPod(std::move(made), vacancy);
  co_return Result<>();
}

Making Maker::TakeIn(live::Feed* feed, const Job* job, std::string name, kube::Reply reply) {
  const kube::Resource resource = feed->resource();
  const api::Ref ref{.ns = job->meta.ns, .name = std::move(name)};
  // A ResourceQuota that many update at once also answers 409.
  if (reply.reason == "AlreadyExists") {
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
