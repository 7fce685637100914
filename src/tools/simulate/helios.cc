#include "tools/simulate/helios.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "k8s/api/yaml.h"
#include "model/devices/product.h"
#include "model/workload/resources.h"
#include "tools/simulate/csv.h"
#include "tools/simulate/spelling.h"

namespace berth::simulate {
namespace {

constexpr int64_t kHeliosGpusPerNode = 8;
constexpr int64_t kMaxHeliosNodes = 20'000;
constexpr int64_t kMaxHeliosGpus = kMaxHeliosNodes * kHeliosGpusPerNode;
constexpr int64_t kMaxHeliosPods = 2'000'000;
constexpr size_t kMaxHeliosTenants = 5'000;
constexpr const char* kHeliosGpu = "nvidia.com/gpu";
constexpr std::string_view kHeliosModel = "gpu_model";
constexpr const char* kHeliosModelLabel = "nvidia.com/gpu.product";
constexpr size_t kMaxHeliosModels = 32;

int64_t HeliosPodCount(int64_t gpus) { return (gpus + kHeliosGpusPerNode - 1) / kHeliosGpusPerNode; }

api::Node HeliosNode(const std::string& name, const std::string& model) {
  api::Node node{.meta = {.name = name, .uid = name},
                 .allocatable = {{kHeliosGpu, Quantity::Units(kHeliosGpusPerNode)}, {"pods", Quantity::Units(110)}}};
  if (!model.empty()) node.meta.labels[kHeliosModelLabel] = model;
  return node;
}

std::vector<api::Object> HeliosGang(const std::string& name, const std::string& queue, const std::string& user,
                                    int64_t gpus, const std::vector<std::string>& models) {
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
    if (!models.empty()) {
      pod.spec.node_rules.required = {.terms = {{.expressions = {{.key = kHeliosModelLabel, .values = models}}}}};
    }
    objects.emplace_back(std::move(pod));
  }
  if (user.empty()) return objects;
  for (api::Object& object : objects) api::MetaOf(object).annotations["berth.dev/user"] = user;
  return objects;
}

// A spreadsheet counts days from 1900, with the time of day as a fraction. These are the years 2000 to 2050.
bool LookLikeSerialDates(const std::vector<Job>& jobs) {
  using std::chrono::seconds;
  const auto in_range = [](const Job& job) { return job.arrival >= seconds(36'526) && job.arrival < seconds(54'789); };
  const auto has_fraction = [](const Job& job) { return job.arrival % seconds(1) != Duration(); };
  return std::ranges::all_of(jobs, in_range) && std::ranges::any_of(jobs, has_fraction);
}

class HeliosReader {
 public:
  explicit HeliosReader(std::string quotas_file) : quotas_file_(std::move(quotas_file)) {}

  void AddTenant(const CsvRow& row) {
    const std::string model = ModelOfNodes(row);
    const std::string name = model.empty() ? row.UniqueName("vc", lines_) : row.Name("vc");
    if (name == "root") row.Reject("vc", "\"root\" is the queue above all tenants; choose another name");
    const auto [entry, added] = tenants_.try_emplace(name, Tenant{.queue = trace_.cluster.size()});
    if (tenants_.size() > kMaxHeliosTenants) row.Reject("vc", fmt::format("more than {} tenants", kMaxHeliosTenants));
    const int64_t nodes = row.Integer("nodes", 0, kMaxHeliosNodes);
    const int64_t gpus = row.Integer("gpus", 0, kMaxHeliosGpus);
    if (std::ssize(trace_.owners) + nodes > kMaxHeliosNodes) {
      row.Reject("nodes", fmt::format("more than {} nodes in all", kMaxHeliosNodes));
    }
    deserved_ += gpus;
    if (added) trace_.cluster.emplace_back(api::Queue{.meta = {.name = name, .uid = name}});
    api::ResourceList& deserved = std::get<api::Queue>(trace_.cluster[entry->second.queue]).spec.deserved;
    const std::string key = model.empty() ? kHeliosGpu : std::string(workload::kGpuKeyPrefix) + model;
    if (!deserved.emplace(key, Quantity::Units(gpus)).second) {
      row.Reject("vc", fmt::format(R"("{}" has an earlier row for the model "{}")", name, model));
    }
    for (int64_t index = 0; index < nodes; ++index) {
      const std::string node = fmt::format("{}-{}", name, entry->second.nodes++);
      trace_.owners[node] = name;
      trace_.cluster.emplace_back(HeliosNode(node, model));
    }
  }

  void AddJob(const CsvRow& row) {
    Job job{.name = row.UniqueName("job_id", jobs_),
            .queue = row.Name("vc"),
            .user = row.Has("user") ? row.Name("user") : "",
            .arrival = ArrivalOf(row),
            .duration = FromSeconds(row.Number("duration", 0, kMaxTraceSeconds)),
            .gpus = row.Integer("gpu_num", 0, kMaxHeliosGpus)};
    if (job.gpus == 0) return;
    if (!tenants_.contains(job.queue))
      row.Reject("vc", fmt::format("\"{}\" has no row in {}", job.queue, quotas_file_));
    pods_ += HeliosPodCount(job.gpus);
    if (pods_ > kMaxHeliosPods) row.Reject("gpu_num", fmt::format("the jobs make more than {} pods", kMaxHeliosPods));
    job.objects = [name = job.name, queue = job.queue, user = job.user, gpus = job.gpus, models = ModelsOfJob(row)] {
      return HeliosGang(name, queue, user, gpus, models);
    };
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
    if (models_ignored_) {
      trace_.warnings.push_back(fmt::format("{} has no column gpu_model, so every job takes any GPU", quotas_file_));
    }
    if (dated_ == false && LookLikeSerialDates(trace_.jobs)) {
      trace_.warnings.emplace_back(
          "submit_time is read as seconds; if it has a spreadsheet's day numbers, save them as 2025-01-31 09:30:00");
    }
    if (dated_ == true && !trace_.jobs.empty()) {
      const Duration first = std::ranges::min(trace_.jobs | std::views::transform(&Job::arrival));
      trace_.origin = Instant(first);
      for (Job& job : trace_.jobs) job.arrival -= first;
    }
    return std::move(trace_);
  }

 private:
  struct Tenant {
    // An index into the cluster.
    size_t queue = 0;
    int64_t nodes = 0;
  };

  // In the spelling of its first row. Empty if the file names no models.
  std::string ModelOfNodes(const CsvRow& row) {
    if (!tenants_.empty() && row.Has(kHeliosModel) == models_.empty()) {
      row.Reject(kHeliosModel, "some rows name a model and others do not");
    }
    if (!row.Has(kHeliosModel)) return {};
    const std::string model = row.Name(kHeliosModel);
    const std::string words = devices::AsWords(model);
    if (words == " " || words == " all ")
      row.Reject(kHeliosModel, fmt::format("\"{}\" is not the name of a model", model));
    const std::string& known = models_.try_emplace(words, model).first->second;
    if (models_.size() > kMaxHeliosModels)
      row.Reject(kHeliosModel, fmt::format("more than {} models", kMaxHeliosModels));
    return known;
  }

  // Either file may have the longer name: "H100" and "NVIDIA H100 80GB HBM3" are one model.
  std::vector<std::string> ModelsOfJob(const CsvRow& row) {
    std::set<std::string> found;
    for (const auto part : std::views::split(row.Text(kHeliosModel), '|')) {
      const std::string asked = devices::AsWords(std::string_view(part));
      if (asked == " " || asked == " unknown ") return {};
      for (const auto& [words, model] : models_) {
        if (devices::IsOfModel(words, asked) || devices::IsOfModel(asked, words)) found.insert(model);
      }
    }
    if (row.Has(kHeliosModel) && models_.empty()) {
      models_ignored_ = true;
    } else if (row.Has(kHeliosModel) && found.empty()) {
      row.Reject(kHeliosModel, fmt::format("\"{}\" has no row in {}", row.Name(kHeliosModel), quotas_file_));
    }
    return {found.begin(), found.end()};
  }

  // A date counts from 1970 until all are read.
  Duration ArrivalOf(const CsvRow& row) {
    constexpr std::string_view kColumn = "submit_time";
    const std::string text = row.Name(kColumn);
    const bool dated = LooksLikeDate(text);
    if (!dated && text.find_first_of("/:") != std::string::npos) {
      row.Reject(kColumn, fmt::format("\"{}\" is neither seconds nor a time such as 2025-01-31 09:30:00", text));
    }
    if (std::exchange(dated_, dated) == !dated) row.Reject(kColumn, "some rows have seconds and others have dates");
    if (!dated) return FromSeconds(row.Number(kColumn, 0, kMaxTraceSeconds));
    const Result<Instant> time = ReadDateTime(text);
    if (!time) row.Reject(kColumn, fmt::format("\"{}\" {}", text, time.error().message));
    if (*time < Instant() || *time > Instant(std::chrono::seconds(kMaxTraceSeconds))) {
      row.Reject(kColumn, fmt::format("\"{}\" is not between 1970 and 2096", text));
    }
    return time->time_since_epoch();
  }

  std::string quotas_file_;
  Trace trace_{.excerpt = true};
  StringTable<Tenant> tenants_;
  // By their words.
  StringMap<std::string> models_;
  bool models_ignored_ = false;
  std::optional<bool> dated_;
  // The line of each tenant, and of each job.
  StringTable<int> lines_;
  StringTable<int> jobs_;
  int64_t deserved_ = 0;
  int64_t pods_ = 0;
};

}  // namespace

Result<Trace> ReadHelios(const std::string& jobs_path, const std::string& quotas_path) {
  HeliosReader reader(api::DisplayName(quotas_path));
  Result<> read = ReadCsv(quotas_path, {.required = {"vc", "nodes", "gpus"}, .optional = {kHeliosModel}},
                          [&](const CsvRow& row) { reader.AddTenant(row); });
  if (!read) return std::unexpected(read.error());
  if (!reader.has_nodes()) return Fail(api::DisplayName(quotas_path) + ": no tenant has a node");
  read =
      ReadCsv(jobs_path,
              {.required = {"job_id", "vc", "gpu_num", "submit_time", "duration"}, .optional = {"user", kHeliosModel}},
              [&](const CsvRow& row) { reader.AddJob(row); });
  if (!read) return std::unexpected(read.error());
  return reader.Take();
}

}  // namespace berth::simulate
