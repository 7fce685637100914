#include "controllers/jobs/owners.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/encode.h"
#include "k8s/runtime/collections.h"
#include "model/jobs/job.h"

namespace berth::jobs {
namespace {

// Timers do not follow a clock that is set, or that stood still.
constexpr Duration kLongestCronSleep = std::chrono::minutes(10);

// False if that version is there already, as after a write that changed nothing.
template <typename T>
bool KeepIfNew(StringMap<T>& objects, T object) {
  const std::string key = object.meta.key();
  const T* known = Find(objects, key);
  if (known != nullptr && known->meta.resource_version == object.meta.resource_version) return false;
  objects.insert_or_assign(key, std::move(object));
  return true;
}

}  // namespace

Owners::Owners(Options options)
    : services_(options.services),
      calls_(options.calls),
      runs_(std::move(options.runs)),
      released_(std::move(options.released)),
      jobs_feed_(Watch(live::VolcanoJobs(), &Owners::PutJob, &Owners::EraseJob, "running no Volcano Jobs")),
      crons_feed_(Watch({"CronJob", "cronjobs", {kCronJobType.api_version}, true}, &Owners::PutCron, &Owners::EraseCron,
                        "running no Volcano CronJobs")),
      flows_feed_(Watch({"JobFlow", "jobflows", {kJobFlowType.api_version}, true}, &Owners::PutFlow, &Owners::EraseFlow,
                        "running no JobFlows")),
      templates_feed_(Watch({"JobTemplate", "jobtemplates", {kJobFlowType.api_version}, true}, &Owners::PutTemplate,
                            &Owners::EraseTemplate, "running no JobFlows")),
      crons_line_(services_.loop, {.subject = "CronJob",
                                   .ready = [this] { return jobs_feed_.synced() && crons_feed_.synced(); },
                                   .pass = [this](std::string key) { return PassCron(std::move(key)); }}),
      flows_line_(services_.loop,
                  {.subject = "JobFlow",
                   .ready = [this] { return jobs_feed_.synced() && flows_feed_.synced() && templates_feed_.synced(); },
                   .pass = [this](std::string key) { return PassFlow(std::move(key)); }}),
      templates_line_(services_.loop, {.subject = "JobTemplate",
                                       .ready = [this] { return jobs_feed_.synced() && templates_feed_.synced(); },
                                       .pass = [this](std::string key) { return PassTemplate(std::move(key)); }}) {}

live::Feed& Owners::Watch(live::Collection collection, void (Owners::*put)(api::Json),
                          void (Owners::*erase)(const api::Ref&), std::string_view without) {
  return services_.watches.Subscribe(std::move(collection),
                                     {.put = [this, put](api::Json json) { (this->*put)(json); },
                                      .erase = [this, erase](const api::Ref& ref) { (this->*erase)(ref); },
                                      .listed = [this] { Listed(); },
                                      .without = without});
}

void Owners::Listed() {
  for (live::Reconciler* line : {&crons_line_, &flows_line_, &templates_line_}) line->Resume();
  for (const auto& [job, origin] : origins_) released_(job);
}

void Owners::TouchAll() {
  for (const auto& [key, cron] : crons_) crons_line_.Touch(key);
  for (const auto& [key, flow] : flows_) flows_line_.Touch(key);
  for (const auto& [key, source] : templates_) templates_line_.Touch(key);
}

void Owners::Stop() {
  for (live::Reconciler* line : {&crons_line_, &flows_line_, &templates_line_}) line->Stop();
}

void Owners::PutJob(api::Json json) {
  const api::Json metadata = json["metadata"];
  if (!origins_.empty()) EraseJob({.ns = metadata["namespace"].String(), .name = metadata["name"].String()});
  for (const api::Json& owner : metadata["ownerReferences"].Items()) {
    const auto is = [&](api::Type type) {
      return owner["kind"].View() == type.kind && owner["apiVersion"].View() == type.api_version;
    };
    if (!owner["controller"].Bool() || !(is(kCronJobType) || is(kJobFlowType))) continue;
    const api::Meta meta = api::DecodeMeta(metadata, "default");
    OwnedJob job{.ref = meta.ref(),
                 .created = meta.created,
                 .deleted = meta.deleted.has_value(),
                 .status = ReadStatus(json["status"])};
    const std::string source = TemplateOf(meta);
    const Origin& origin = origins_[meta.key()] = {.by_flow = is(kJobFlowType),
                                                   .owner = api::KeyOf(meta.ns, owner["name"].View()),
                                                   .owner_uid = api::KeyOf(meta.ns, owner["uid"].View()),
                                                   .source = source.empty() ? "" : api::KeyOf(meta.ns, source)};
    owned_[origin.owner_uid][meta.name] = std::move(job);
    if (!source.empty()) made_from_[origin.source].insert(meta.name);
    TouchMakers(origin);
    return;
  }
}

void Owners::EraseJob(const api::Ref& ref) {
  const auto entry = origins_.extract(ref.key());
  if (!entry) return;
  const Origin& origin = entry.mapped();
  const auto unlist = [&](auto& lists, const std::string& key) {
    lists[key].erase(ref.name);
    if (lists[key].empty()) lists.erase(key);
  };
  unlist(owned_, origin.owner_uid);
  unlist(made_from_, origin.source);
  TouchMakers(origin);
}

void Owners::TouchMakers(const Origin& origin) {
  (origin.by_flow ? flows_line_ : crons_line_).Touch(origin.owner);
  if (!origin.source.empty()) templates_line_.Touch(origin.source);
}

void Owners::PutCron(api::Json json) {
  CronJob cron = ReadCronJob(json);
  const api::Ref ref = cron.meta.ref();
  if (!KeepIfNew(crons_, std::move(cron))) return;
  crons_line_.Touch(ref.key());
  Release(ref);
}

void Owners::EraseCron(const api::Ref& ref) {
  crons_.erase(ref.key());
  warnings_.erase(ref.uid);
  Release(ref);
}

void Owners::PutFlow(api::Json json) {
  JobFlow flow = ReadJobFlow(json);
  const api::Ref ref = flow.meta.ref();
  if (!KeepIfNew(flows_, std::move(flow))) return;
  flows_line_.Touch(ref.key());
  Release(ref);
}

void Owners::EraseFlow(const api::Ref& ref) {
  flows_.erase(ref.key());
  warnings_.erase(ref.uid);
  Release(ref);
}

void Owners::PutTemplate(api::Json json) {
  JobTemplate source = ReadJobTemplate(json);
  const api::Ref ref = source.meta.ref();
  const JobTemplate* known = Find(templates_, ref.key());
  const bool same_spec = known != nullptr && known->spec == source.spec;
  if (!KeepIfNew(templates_, std::move(source))) return;
  templates_line_.Touch(ref.key());
  if (!same_spec) TouchFlowsOf(ref);
}

void Owners::EraseTemplate(const api::Ref& ref) {
  templates_.erase(ref.key());
  TouchFlowsOf(ref);
}

void Owners::TouchFlowsOf(const api::Ref& source) {
  const std::string prefix = api::KeyOf(source.ns, "");
  for (auto at = flows_.lower_bound(prefix); at != flows_.end() && at->first.starts_with(prefix); ++at) {
    if (std::ranges::count(at->second.steps, source.name, &JobFlow::Step::name) > 0) flows_line_.Touch(at->first);
  }
}

void Owners::Release(const api::Ref& owner) const {
  for (const auto& [name, job] : JobsOf(owner)) {
    if (IsFinal(job.status.phase)) released_(job.ref.key());
  }
}

const OwnedJobs& Owners::JobsOf(const api::Ref& owner) const {
  static const OwnedJobs none;
  const OwnedJobs* jobs = Find(owned_, api::KeyOf(owner.ns, owner.uid));
  return jobs != nullptr ? *jobs : none;
}

bool Owners::Needs(const api::Ref& job) const {
  const Origin* origin = Find(origins_, job.key());
  if (origin == nullptr) return false;
  const auto needs = [&](const live::Feed& feed, const auto* owner) {
    if (!feed.synced()) return !feed.forbidden();
    const OwnedJob* owned =
        owner != nullptr && !owner->meta.deleted ? Find(JobsOf(owner->meta.ref()), job.name) : nullptr;
    return owned != nullptr && !HasRecorded(*owner, *owned);
  };
  return origin->by_flow ? needs(flows_feed_, Find(flows_, origin->owner))
                         : needs(crons_feed_, Find(crons_, origin->owner));
}

// One that has no template yet is taken to be for the default scheduler.
bool Owners::IsOurs(const JobFlow& flow) const {
  bool any = false;
  for (const JobFlow::Step& step : flow.steps) {
    const JobTemplate* source = Find(templates_, api::KeyOf(flow.meta.ns, step.name));
    if (source != nullptr && runs_(source->scheduler_name)) return true;
    any = any || source != nullptr;
  }
  return !any && runs_("volcano");
}

live::Task<live::Revisit> Owners::PassCron(std::string key) {
  const CronJob* cron = Find(crons_, key);
  if (cron == nullptr || cron->meta.deleted || !runs_(cron->scheduler_name)) co_return std::nullopt;
  const api::Meta meta = cron->meta;
  const api::Ref ref = meta.ref();
  const CronChores chores = ChoresOf(*cron, JobsOf(ref), services_.loop.Now());
  Warn(kCronJobType, ref, "InvalidSpec", cron->problem);
  Warn(kCronJobType, ref, "MissSchedule", chores.omission);
  if (chores.create) {
    const Result<> created = co_await Create(kCronJobType, ref, *chores.create, chores.replace);
    if (!created) co_return std::unexpected(created.error());
  }
  const Result<bool> stored = co_await Store(&crons_feed_, meta, chores.status_patch);
  if (!stored) co_return std::unexpected(stored.error());
  if (*stored) {
    const Result<> deleted = co_await DeleteAll(chores.forget);
    if (!deleted) co_return std::unexpected(deleted.error());
  }
  if (!chores.wake) co_return std::nullopt;
  co_return std::clamp(*chores.wake - services_.loop.Now(), Duration::zero(), kLongestCronSleep);
}

live::Task<live::Revisit> Owners::PassFlow(std::string key) {
  const JobFlow* flow = Find(flows_, key);
  if (flow == nullptr || flow->meta.deleted || !IsOurs(*flow)) co_return std::nullopt;
  const api::Meta meta = flow->meta;
  const api::Ref ref = meta.ref();
  const FlowChores chores =
      ChoresOf(*flow, JobsOf(ref), [&](std::string_view name) { return Find(templates_, api::KeyOf(ref.ns, name)); });
  const std::vector<std::string>& missing = chores.missing_templates;
  Warn(kJobFlowType, ref, "InvalidSpec", flow->problem);
  Warn(kJobFlowType, ref, "MissingTemplate",
       missing.empty() ? "" : fmt::format("steps wait for their JobTemplates: {}", fmt::join(missing, ", ")));

  // One step that cannot be made holds up no other.
  Result<> done;
  for (const NewJob& job : chores.create) {
    const Result<> created = co_await Create(kJobFlowType, ref, job);
    if (done) done = created;
  }
  const Result<bool> stored = co_await Store(&flows_feed_, meta, chores.status_patch);
  if (!stored) co_return std::unexpected(stored.error());
  if (done && *stored) done = co_await DeleteAll(chores.remove);
  if (!done) co_return std::unexpected(done.error());
  co_return std::nullopt;
}

live::Task<live::Revisit> Owners::PassTemplate(std::string key) {
  const JobTemplate* source = Find(templates_, key);
  if (source == nullptr || !runs_(source->scheduler_name)) co_return std::nullopt;
  std::vector<std::string> names;
  if (const std::set<std::string>* made = Find(made_from_, key)) names.assign(made->begin(), made->end());
  if (names == source->jobs) co_return std::nullopt;
  for (std::string& name : names) name = api::Quote(name);
  std::string status = fmt::format(R"({{"jobDependsOnList":[{}]}})", fmt::join(names, ","));
  const Result<bool> stored = co_await Store(&templates_feed_, source->meta, std::move(status));
  if (!stored) co_return std::unexpected(stored.error());
  co_return std::nullopt;
}

live::Attempt Owners::Create(api::Type type, api::Ref owner, NewJob job, std::vector<api::Ref> replaced) {
  if (!jobs_feed_.served()) co_return Fail("the CRD jobs.batch.volcano.sh is missing");
  const kube::Resource resource = jobs_feed_.resource();
  const Calls::Manifest manifest = [&job] { return job.manifest; };
  kube::Reply reply;
  // Running work is not given up for a Job that would be refused. A quota may be full of what is to be replaced.
  if (!replaced.empty()) reply = co_await calls_.DryRun(resource, owner.ns, manifest);
  if (replaced.empty() || reply.ok() || reply.Describe().contains("exceeded quota")) {
    const Result<> deleted = co_await DeleteAll(std::move(replaced));
    if (!deleted) co_return deleted;
    reply = co_await calls_.Create(resource, owner.ns, manifest);
  }
  const bool created = reply.ok();
  const api::Ref ref{.ns = owner.ns, .name = job.name};
  if (reply.code == 409) reply = co_await calls_.Get(resource, ref);
  if (reply.ok()) jobs_feed_.Record(reply.body);
  if (created)
    services_.events.Add({.type = type, .about = owner, .reason = "Created", .message = "made Job " + job.name});
  if (created || (reply.ok() && JobsOf(owner).contains(job.name))) {
    Warn(type, owner, "FailedCreate", "");
    co_return Result<>();
  }
  const std::string failure =
      fmt::format("cannot make Job {}: {}", job.name, reply.ok() ? "another Job has that name" : reply.Describe());
  Warn(type, owner, "FailedCreate", failure);
  co_return Fail(failure);
}

live::Attempt Owners::DeleteAll(std::vector<api::Ref> jobs) {
  for (const api::Ref& job : jobs) {
    const Result<> deleted = co_await calls_.Delete(jobs_feed_.resource(), job);
    if (!deleted) co_return deleted;
  }
  co_return Result<>();
}

// False if the object has changed or gone meanwhile, which the watch will show.
live::Task<Result<bool>> Owners::Store(live::Feed* feed, api::Meta meta, std::string status) {
  if (status.empty()) co_return true;
  const kube::Resource resource = feed->resource();
  const api::Ref ref = meta.ref();
  const std::string patch = fmt::format(R"({{"metadata":{{{}}},"status":{}}})", live::Guard(meta), status);
  const kube::Reply reply = co_await calls_.Patch(resource, ref, patch, "status", live::Lane::kBackground);
  if (reply.code == 404 || reply.code == 409) co_return false;
  if (!reply.ok()) co_return Fail("cannot write its status: " + reply.Describe());
  feed->Record(reply.body);
  co_return true;
}

void Owners::Warn(api::Type type, const api::Ref& owner, std::string_view reason, std::string message) {
  if (message.empty() && !warnings_.contains(owner.uid)) return;
  if (std::exchange(warnings_[owner.uid][std::string(reason)], message) == message || message.empty()) return;
  services_.events.Add(
      {.type = type, .about = owner, .warning = true, .reason = reason, .message = std::move(message)});
}

}  // namespace berth::jobs
