#include "controllers/admission/run_time.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "controllers/admission/applicant.h"
#include "controllers/admission/job_tracking.h"
#include "k8s/api/decode.h"
#include "k8s/api/encode.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/reconciler.h"
#include "model/workload/adapters/kueue.h"
#include "model/workload/annotations.h"
#include "model/workload/endings.h"

namespace berth::admission {
namespace {

// Bounds the running time that a restart of berth can leave uncounted.
constexpr Duration kStoreRunTimeEvery = std::chrono::minutes(5);

struct TimedJob {
  api::Ref ref;
  Duration limit{};
  Duration ran{};
  Instant counted_until;
  // What its annotation says of `ran`.
  Duration stored{};
  bool running = false;
  // Its deadline is set, and Kubernetes will fail it.
  bool ended = false;
};

class RunTimeController final : public live::Controller {
 public:
  explicit RunTimeController(const live::Services& services) : services_(services) {
    constexpr std::string_view kWithout = "limiting the run time of each pod, and not of whole Jobs";
    job_feed_ = &services.watches.Subscribe(
        live::BatchJobs(), {.put = [this](api::Json json) { PutJob(json); },
                            .erase = [this](const api::Ref& ref) { jobs_.erase(api::KeyOf(ref.ns, ref.uid)); },
                            .listed = [this] { passes_.Resume(); },
                            .without = kWithout});
    pod_feed_ = &services.watches.Subscribe(live::Pods(), {.put = [this](api::Json json) { PutPod(json); },
                                                           .erase = [this](const api::Ref& ref) { ErasePod(ref.uid); },
                                                           .listed = [this] { passes_.Resume(); },
                                                           .without = kWithout});
  }

  void Stop() override { passes_.Stop(); }
  [[nodiscard]] bool idle() const override { return passes_.idle(); }

 private:
  // Kubernetes' own times are in whole seconds.
  [[nodiscard]] Instant Now() const { return std::chrono::floor<std::chrono::seconds>(services_.loop.Now()); }

  void PutJob(api::Json json) {
    const api::Meta meta = api::DecodeMeta(json["metadata"], "default");
    const std::string key = api::KeyOf(meta.ns, meta.uid);
    const int32_t seconds = workload::ReadInt(workload::Setting(meta, workload::kKueueRunTime)).value_or(0);
    if (seconds <= 0 || workload::Setting(meta, kAdmitted) != meta.uid || meta.deleted ||
        workload::BatchJobIsOver(json["status"])) {
      jobs_.erase(key);
      return;
    }
    const auto [entry, added] = jobs_.try_emplace(key);
    TimedJob& job = entry->second;
    job.ref = meta.ref();
    job.limit = std::chrono::seconds(seconds);
    job.stored = workload::ReadDuration(workload::Setting(meta, kRanFor)).value_or(Duration());
    job.ended = json["spec"]["activeDeadlineSeconds"].Int() == 1;
    if (added) {
      job.ran = job.stored;
      job.counted_until = std::min(Now(), ParseTime(workload::Setting(meta, kCountedUntil)).value_or(Instant()));
    }
    passes_.Touch(key);
  }

  void PutPod(api::Json json) {
    const api::Json metadata = json["metadata"];
    const std::string uid = metadata["uid"].String();
    const std::string_view phase = json["status"]["phase"].View();
    // The pod on a lost node reads Running for minutes.
    if (json["spec"]["nodeName"].View().empty() || phase == "Succeeded" || phase == "Failed" ||
        metadata["deletionTimestamp"] || metadata["annotations"][kInterrupted].View() == "true") {
      return ErasePod(uid);
    }
    if (owner_keys_.contains(uid)) return;
    for (const api::Json& owner : metadata["ownerReferences"].Items()) {
      if (owner["kind"].View() != "Job" || !owner["controller"].Bool()) continue;
      const std::string key = api::KeyOf(metadata["namespace"].View(), owner["uid"].View());
      const Instant created = metadata["creationTimestamp"].Time().value_or(Instant());
      owner_keys_[uid] = key;
      starts_[key][uid] = std::min(Now(), std::max(created, json["status"]["startTime"].Time().value_or(Now())));
      return Notice(key);
    }
  }

  void ErasePod(const std::string& uid) {
    const auto entry = owner_keys_.extract(uid);
    if (!entry) return;
    StringMap<Instant>& starts = starts_.at(entry.mapped());
    starts.erase(uid);
    if (starts.empty()) starts_.erase(entry.mapped());
    Notice(entry.mapped());
  }

  // The clock starts and stops at once, however long the pass has to wait.
  void Notice(const std::string& key) {
    TimedJob* job = Find(jobs_, key);
    if (job == nullptr || job->running == starts_.contains(key)) return;
    if (pod_feed_->synced()) Count(key, *job);
    passes_.Touch(key);
  }

  void Count(const std::string& key, TimedJob& job) {
    const StringMap<Instant>* starts = Find(starts_, key);
    if (!job.running && starts == nullptr) return;
    if (!job.running) job.counted_until = std::max(job.counted_until, std::ranges::min(std::views::values(*starts)));
    const Instant now = std::max(job.counted_until, Now());
    job.ran += now - std::exchange(job.counted_until, now);
    job.running = starts != nullptr;
  }

  live::Task<live::Revisit> Pass(std::string key) {
    TimedJob* known = Find(jobs_, key);
    if (known == nullptr || known->ended) co_return live::Revisit();
    Count(key, *known);
    const TimedJob job = *known;
    const bool over = job.ran >= job.limit;
    std::optional<Duration> revisit;
    if (job.running && !over) revisit = std::min(job.limit - job.ran, kStoreRunTimeEvery);
    if (!over && (job.ran <= job.stored || (job.running && job.ran - job.stored < kStoreRunTimeEvery))) {
      co_return revisit;
    }
    // A deadline that has passed is the one way to have the Job controller fail a Job.
    const live::Write write{
        .body = fmt::format(R"({{"metadata":{{"uid":{},"annotations":{{"{}":"{}","{}":"{}"}}}}{}}})",
                            api::Quote(job.ref.uid), kRanFor, FormatDuration(job.ran), kCountedUntil,
                            FormatTime(job.counted_until), over ? R"(,"spec":{"activeDeadlineSeconds":1})" : "")};
    kube::Request request = write.To(job_feed_->resource(), job.ref);
    const live::Lane lane = over ? live::Lane::kUrgent : live::Lane::kBackground;
    const kube::Reply reply = co_await services_.writes.Deliver(lane, std::move(request));
    if (reply.code == 404) co_return live::Revisit();
    if (!reply.ok()) co_return Fail("storing how long it has run: " + reply.Describe());
    job_feed_->Record(reply.body);
    if (over) {
      services_.events.Add({.type = TypeOf(Kind::kJob),
                            .about = job.ref,
                            .warning = true,
                            .reason = "RunTimeExceeded",
                            .message = fmt::format("the Job has run for the {} that its label {} allows",
                                                   FormatDuration(job.limit), workload::kKueueRunTime)});
    }
    co_return revisit;
  }

  live::Services services_;
  live::Feed* job_feed_ = nullptr;
  live::Feed* pod_feed_ = nullptr;
  // By namespace and the Job's uid.
  StringTable<TimedJob> jobs_;
  // Likewise: when each of its running pods started, by uid. Of every Job, since a label may come later.
  StringTable<StringMap<Instant>> starts_;
  // That key, by the pod's uid.
  StringTable<std::string> owner_keys_;
  live::Reconciler passes_{services_.loop,
                           {.subject = "the Job with uid",
                            .ready = [this] { return job_feed_->synced() && pod_feed_->synced(); },
                            .pass = [this](std::string key) { return Pass(std::move(key)); }}};
};

}  // namespace

std::unique_ptr<live::Controller> MakeRunTimeController(const live::Services& services) {
  return std::make_unique<RunTimeController>(services);
}

}  // namespace berth::admission
