#include "tools/simulate/helios.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "k8s/api/yaml.h"
#include "tools/simulate/csv.h"

namespace berth::simulate {
namespace {

constexpr int64_t kHeliosGpusPerNode = 8;
constexpr int64_t kMaxHeliosNodes = 20'000;
constexpr int64_t kMaxHeliosGpus = kMaxHeliosNodes * kHeliosGpusPerNode;
constexpr int64_t kMaxHeliosPods = 2'000'000;
constexpr size_t kMaxHeliosTenants = 5'000;
constexpr const char* kHeliosGpu = "nvidia.com/gpu";

int64_t HeliosPodCount(int64_t gpus) { return (gpus + kHeliosGpusPerNode - 1) / kHeliosGpusPerNode; }

api::Node HeliosNode(const std::string& name) {
  return {.meta = {.name = name, .uid = name},
          .allocatable = {{kHeliosGpu, Quantity::Units(kHeliosGpusPerNode)}, {"pods", Quantity::Units(110)}}};
}

std::vector<api::Object> HeliosGang(const std::string& name, const std::string& queue, const std::string& user,
                                    int64_t gpus) {
  const int64_t pods = HeliosPodCount(gpus);
  std::vector<api::Object> objects;
  objects.emplace_back(api::PodGroup{.meta = {.ns = "default", .name = name, .uid = name},
                                     .spec = {.min_member = static_cast<int32_t>(pods), .queue = queue}});
  for (int64_t index = 0; index < pods; ++index) {
    api::Pod pod{.meta = {.ns = "default", .name = fmt::format("{}-{}", name, index)},
                 .spec = {.scheduler_name = "berth", .priority = 0}};
    pod.meta.uid = pod.meta.name;
    pod.meta.annotations["scheduling.k8s.io/group-name"] = name;
    const int64_t share = std::min(kHeliosGpusPerNode, gpus - (index * kHeliosGpusPerNode));
    pod.spec.containers = {{.name = "main", .requests = {{kHeliosGpu, Quantity::Units(share)}}}};
    objects.emplace_back(std::move(pod));
  }
  if (user.empty()) return objects;
  for (api::Object& object : objects) api::MetaOf(object).annotations["berth.dev/user"] = user;
  return objects;
}

class HeliosReader {
 public:
  explicit HeliosReader(std::string quotas_file) : quotas_file_(std::move(quotas_file)) {}

  void AddTenant(const CsvRow& row) {
    const std::string name = row.UniqueName("vc", tenants_);
    if (name == "root") row.Reject("vc", "\"root\" is the queue above all tenants; choose another name");
    if (tenants_.size() > kMaxHeliosTenants) row.Reject("vc", fmt::format("more than {} tenants", kMaxHeliosTenants));
    const int64_t nodes = row.Integer("nodes", 0, kMaxHeliosNodes);
    const int64_t gpus = row.Integer("gpus", 0, kMaxHeliosGpus);
    if (std::ssize(trace_.owners) + nodes > kMaxHeliosNodes) {
      row.Reject("nodes", fmt::format("more than {} nodes in all", kMaxHeliosNodes));
    }
    deserved_ += gpus;
    trace_.cluster.emplace_back(
        api::Queue{.meta = {.name = name, .uid = name}, .spec = {.deserved = {{kHeliosGpu, Quantity::Units(gpus)}}}});
    for (int64_t index = 0; index < nodes; ++index) {
      const std::string node = fmt::format("{}-{}", name, index);
      trace_.owners[node] = name;
      trace_.cluster.emplace_back(HeliosNode(node));
    }
  }

  void AddJob(const CsvRow& row) {
    Job job{.name = row.UniqueName("job_id", jobs_),
            .queue = row.Name("vc"),
            .arrival = FromSeconds(row.Number("submit_time", 0, kMaxTraceSeconds)),
            .duration = FromSeconds(row.Number("duration", 0, kMaxTraceSeconds)),
            .gpus = row.Integer("gpu_num", 0, kMaxHeliosGpus)};
    if (job.gpus == 0) return;
    if (!tenants_.contains(job.queue))
      row.Reject("vc", fmt::format("\"{}\" has no row in {}", job.queue, quotas_file_));
    pods_ += HeliosPodCount(job.gpus);
    if (pods_ > kMaxHeliosPods) row.Reject("gpu_num", fmt::format("the jobs make more than {} pods", kMaxHeliosPods));
    job.objects = [name = job.name, queue = job.queue, user = row.Has("user") ? row.Name("user") : "",
                   gpus = job.gpus] { return HeliosGang(name, queue, user, gpus); };
    trace_.jobs.push_back(std::move(job));
  }

  [[nodiscard]] bool has_nodes() const { return !trace_.owners.empty(); }

  Trace Take() {
    if (const int64_t gpus = std::ssize(trace_.owners) * kHeliosGpusPerNode; gpus != deserved_) {
      trace_.warnings.push_back(fmt::format("{}: the quotas add up to {} GPUs, and the nodes, at {} each, to {}",
                                            quotas_file_, deserved_, kHeliosGpusPerNode, gpus));
    }
    if (const size_t skipped = jobs_.size() - trace_.jobs.size(); skipped > 0) {
      trace_.warnings.push_back(fmt::format("jobs that ask for no GPU are left out: {}", skipped));
    }
    return std::move(trace_);
  }

 private:
  std::string quotas_file_;
  Trace trace_{.excerpt = true};
  // The line of each.
  StringTable<int> tenants_;
  StringTable<int> jobs_;
  int64_t deserved_ = 0;
  int64_t pods_ = 0;
};

}  // namespace

Result<Trace> ReadHelios(const std::string& jobs_path, const std::string& quotas_path) {
  HeliosReader reader(api::DisplayName(quotas_path));
  Result<> read =
      ReadCsv(quotas_path, {.required = {"vc", "nodes", "gpus"}}, [&](const CsvRow& row) { reader.AddTenant(row); });
  if (!read) return std::unexpected(read.error());
  if (!reader.has_nodes()) return Fail(api::DisplayName(quotas_path) + ": no tenant has a node");
  read = ReadCsv(jobs_path, {.required = {"job_id", "vc", "gpu_num", "submit_time", "duration"}, .optional = {"user"}},
                 [&](const CsvRow& row) { reader.AddJob(row); });
  if (!read) return std::unexpected(read.error());
  return reader.Take();
}

}  // namespace berth::simulate
