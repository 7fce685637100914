#include "tools/jobs/rows.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/text.h"
#include "model/workload/membership.h"

namespace berth::workloads {
namespace {

constexpr auto kStates =
    std::to_array<std::string_view>({"Running", "Starting", "Waiting", "Held", "Terminating", "Finished"});

std::string_view StateOf(const Job& job) {
  const bool runs = std::ranges::any_of(job.pods, &Part::runs);
  const bool waits = std::ranges::any_of(job.pods, &Part::waits);
  if (job.finished()) return "Finished";
  if (job.top.meta.deleted || job.top.phase == "Terminating" || job.top.phase == "Completing") return "Terminating";
  if (job.paused() || (job.marked_as_held() && !runs)) return "Held";
  if (waits) return runs && job.marked_as_held() ? "Running" : "Waiting";
  if (runs) return job.top.kind == "Pod" && !job.top.started ? "Starting" : "Running";
  const bool makes_pods = job.top.listed() && job.top.kind != "PodGroup";
  return !makes_pods && !job.pods.empty() ? "Terminating" : "Waiting";
}

// What follows `lead` in the message, up to one of the characters in `ends`.
std::string_view After(std::string_view message, std::string_view lead, std::string_view ends) {
  const size_t at = message.rfind(lead);
  if (at == std::string_view::npos) return {};
  message.remove_prefix(at + lead.size());
  return message.substr(0, message.find_first_of(ends));
}

void ReadObjects(const Job& job, Row& row) {
  const auto note = [&](const Part& part) {
    if (row.user.empty()) row.user = workload::UserNamedBy(part.meta);
    if (row.queue.empty() || row.queue == "default") row.queue = workload::QueueNamedBy(part.meta);
    if ((row.queue.empty() || row.queue == "default") && !part.queue.empty()) row.queue = part.queue;
  };
  std::ranges::for_each(job.groups, note);
  std::ranges::for_each(job.joined, note);
  note(job.top);
  std::ranges::for_each(job.pods, note);
  int64_t of_groups = 0;
  for (const Part& group : job.groups) {
    of_groups += group.gpus;
    row.pods += group.pods;
  }
  int64_t pods = 0;
  for (const Part& pod : job.pods) {
    if (pod.meta.deleted || (pod.finished && row.state != "Finished")) continue;
    ++pods;
    row.gpus += pod.gpus;
    row.running_pods += pod.runs() ? 1 : 0;
  }
  // While it runs, its pods say what it has. Otherwise they may not all exist.
  if (row.state == "Running") {
    row.pods = pods;
  } else {
    row.gpus = std::max({row.gpus, of_groups, job.top.gpus});
    row.pods = std::max({row.pods, pods, job.top.pods});
  }
}

void ReadConditions(const Job& job, Row& row) {
  for (const std::vector<Part>* parts : {&job.pods, &job.groups, &job.joined}) {
    const auto part = std::ranges::find_if(*parts, [](const Part& each) { return each.wait && each.waits(); });
    if (part == parts->end()) continue;
    const std::string& message = part->wait->message;
    row.reason = part->wait->reason;
    row.place = ParseWholeNumber(After(message, "; number ", " ")).value_or(0);
    if (row.place > 0) row.queue = After(message, " in line in queue \"", "\"");
    if (const Result<Instant> start = ParseTime(After(message, "; estimated start ", ",")))
      row.estimated_start = *start;
    return;
  }
}

class Lines {
 public:
  explicit Lines(const core::NamespaceView* view) {
    if (view == nullptr) return;
    for (const core::GangLine& gang : view->gangs) {
      if (!gang.group.empty()) groups_.emplace(api::KeyOf(gang.ns, gang.group), &gang);
      if (!gang.pod.empty()) pods_.emplace(api::KeyOf(gang.ns, gang.pod), &gang);
    }
  }

  // Of the job's gangs, the one that is nearest to the front. Null if the scheduler knows none.
  [[nodiscard]] const core::GangLine* Of(const Job& job) const {
    const core::GangLine* best = nullptr;
    const auto rank = [](const core::GangLine* gang) {
      return std::tuple(gang->place == 0, gang->reason.empty(), gang->place);
    };
    for (const auto& [parts, gangs] :
         {std::pair(&job.groups, &groups_), std::pair(&job.joined, &groups_), std::pair(&job.pods, &pods_)}) {
      for (const Part& part : *parts) {
        const core::GangLine* const* gang = Find(*gangs, part.meta.key());
        if (gang != nullptr && (best == nullptr || rank(*gang) < rank(best))) best = *gang;
      }
    }
    return best;
  }

 private:
  StringMap<const core::GangLine*> groups_;
  StringMap<const core::GangLine*> pods_;
};

}  // namespace

std::vector<Row> RowsOf(const std::vector<Job>& jobs, const core::NamespaceView* view,
                        const StringMap<std::string>& queues) {
  const Lines lines(view);
  std::vector<Row> rows;
  for (const Job& job : jobs) {
    const core::GangLine* gang = lines.Of(job);
    const Part& top = job.top;
    // Such as a Deployment with no replicas.
    const bool empty = top.listed() && top.api_version == "apps/v1" && top.pods == 0 && job.pods.empty();
    if ((gang == nullptr && !job.ours()) || empty) continue;
    Row row{.ns = top.meta.ns,
            .name = top.meta.name,
            .kind = top.kind,
            .api_version = top.api_version,
            .state = std::string(StateOf(job)),
            .created = top.meta.created};
    ReadObjects(job, row);
    const bool waits = row.state == "Waiting";
    if (waits) ReadConditions(job, row);
    if (gang != nullptr) {
      row.queue = gang->queue;
      // Pods that have outlived their PodGroup name nobody, and count to the namespace.
      const bool named = !gang->user.empty() && (gang->user != row.ns || row.running_pods > 0);
      if (named) row.user = gang->user;
      row.reason = waits ? gang->reason : "";
      // A job that has notice of its eviction is back in line while it still runs.
      const bool in_line = waits || (row.state == "Running" && gang->place > 0);
      row.place = in_line ? gang->place : 0;
      row.estimated_start = in_line ? gang->estimated_start : std::nullopt;
    } else if (row.queue.empty() || row.queue == "default") {
      const std::string* own = Find(queues, row.ns);
      row.queue = own != nullptr ? *own : "default";
    }
    if (row.state == "Finished" && top.is_volcano_job()) row.reason = top.phase;
    if (waits && top.wait && (top.wait->reason == "CannotCreate" || top.wait->reason == "InvalidSpec"))
      row.reason = top.wait->reason;
    if (row.user.empty()) row.user = row.ns;
    rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, {}, [](const Row& row) {
    return std::tuple(std::string_view(row.ns), std::ranges::find(kStates, row.state), std::string_view(row.queue),
                      row.place == 0, row.place, row.created, std::string_view(row.name),
                      std::string_view(row.api_version));
  });
  return rows;
}

}  // namespace berth::workloads
