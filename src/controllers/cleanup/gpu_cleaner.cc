#include "controllers/cleanup/gpu_cleaner.h"

#include <fmt/format.h>

namespace berth::cleanup {

GpuCleaner::GpuCleaner(const Surroundings& around, std::unique_ptr<PodActivitySource> source)
    : around_(around),
      source_(std::move(source)),
      passes_(around.services.loop,
              {.subject = "the workload with uid",
               .ready = [] { return true; },
               .pass = [this](const std::string& key) { return Pass(key.substr(key.find('/') + 1)); }}) {}

void GpuCleaner::Sweep() {
  next_sweep_ = around_.services.loop.After(around_.settings.poll_every, [this] { Sweep(); });
  if (!around_.scopes.synced() || !around_.holders.synced() || !source_->synced()) return;
  StringMap<std::optional<Case>> cases;
  for (const auto& [uid, workload] : around_.holders.Workloads()) {
    Case each = CaseOf(workload);
    if (around_.reaper.Wanted(each)) each.reading = Read(workload);
    if (!around_.reaper.HasWork(each)) {
      cases.emplace(uid, std::nullopt);
      continue;
    }
    cases.emplace(uid, std::move(each));
    passes_.Touch(api::KeyOf(workload.subject.ref.ns, uid));
  }
  for (const auto& [uid, each] : cases_) {
    if (!cases.contains(uid)) around_.reaper.Forget(uid);
  }
  cases_ = std::move(cases);
}

Case GpuCleaner::CaseOf(const GpuHolders::Workload& workload) const {
  Case each{.subject = workload.subject,
            .cause = Cause::kGpusIdle,
            .scopes = workload.scopes,
            .has_clock = workload.has_clock,
            .gpus = [this, uid = workload.subject.ref.uid] { return around_.holders.GpusUnder(uid); }};
  const GpuHolders::Pod& pod = *workload.pods.front();
  const std::string_view of_group = around_.scopes.QueueOfGroup(pod.meta.ns, pod.group);
  around_.scopes.AddAround(each.scopes, pod.meta.ns, of_group.empty() ? std::string_view(workload.queue) : of_group,
                           around_.AnswersTo(pod.scheduler_name));
  return each;
}

Reading GpuCleaner::Read(const GpuHolders::Workload& workload) const {
  Reading whole{.state = Reading::State::kIdle};
  for (const GpuHolders::Pod* pod : workload.pods) {
    // The others may be waiting for it.
    Reading reading = pod->pending ? Reading{.detail = "it has not started"} : source_->Read(pod->meta, pod->node);
    if (reading.state != Reading::State::kIdle) {
      reading.detail = fmt::format("pod {}: {}", pod->meta.name, reading.detail);
      return reading;
    }
    // A new pod starts the clock again.
    whole.last_active = std::max({whole.last_active, reading.last_active, std::optional(pod->meta.created)});
  }
  return whole;
}

live::Task<live::Revisit> GpuCleaner::Pass(std::string uid) {
  std::optional<Case>* found = Find(cases_, uid);
  if (found == nullptr || !*found) co_return std::nullopt;
  Case each = *std::exchange(*found, std::nullopt);
  const live::Revisit next = co_await around_.reaper.Tend(std::move(each));
  // Only a sweep has fresh readings.
  co_return next ? live::Revisit() : next;
}

}  // namespace berth::cleanup
