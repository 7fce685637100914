#include "controllers/jobs/describer.h"

#include <memory>
#include <set>
#include <string_view>
#include <utility>

#include "model/jobs/pods.h"
#include "model/workload/steering.h"

namespace berth::jobs {

uint64_t SourceOf(const stored_pod::Previewer& previewer, const Job& job) {
  std::set<std::string_view> classes;
  for (const Task& task : job.tasks) classes.insert(task.pod.runtime_class);
  auto source = static_cast<uint64_t>(job.generation);
  for (const std::string_view name : classes) source = (source * 31) + previewer.Revision(job.meta.ns, name);
  // An annotation does not change the generation.
  return workload::IsHeld(job.meta) ? ~source : source;
}

Making DescribeTasks(stored_pod::Previewer* previewer, Tracked* tracked, const Job* job, bool bare) {
  using enum stored_pod::Verdict;
  Description description{.source = SourceOf(*previewer, *job)};
  if (tracked->description && tracked->description->source == description.source) co_return Made();
  for (const Task& task : job->tasks) {
    const stored_pod::Preview preview =
        co_await previewer->Ask(job->meta.ns, SampleOf(*job, task), LikenessOf(*job, task));
    if (bare && task.replicas > 0 && (preview.verdict == kForbidden || preview.verdict == kInvalid)) {
      co_return RefusedAs(preview.verdict, "the pods of task " + task.name, preview.message);
    }
    description.shapes.push_back(ShapeOf(task, preview.pod));
  }
  tracked->description = std::make_shared<const Description>(std::move(description));
  co_return Made();
}

}  // namespace berth::jobs
