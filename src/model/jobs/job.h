#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/json.h"
#include "k8s/api/pod.h"
#include "model/jobs/plugin_options.h"

// Volcano's batch Job.
namespace berth::jobs {

inline constexpr api::Type kJobType = {.api_version = "batch.volcano.sh/v1alpha1", .kind = "Job"};

enum class Event : uint8_t {
  kAny,
  kPodFailed,
  kPodEvicted,
  kPodPending,
  kTaskCompleted,
  kTaskFailed,
  kUnknown,
  kJobUpdated,
};

enum class Action : uint8_t {
  kSyncJob,
  kRestartJob,
  kRestartTask,
  kRestartPartition,
  kRestartPod,
  kAbortJob,
  kResumeJob,
  kTerminateJob,
  kCompleteJob,
};

std::string_view NameOf(Event event);
std::string_view NameOf(Action action);
std::optional<Event> EventNamed(std::string_view name);
std::optional<Action> ActionNamed(std::string_view name);

// Has events or an exit code.
struct Policy {
  std::vector<Event> events;
  int32_t exit_code = 0;
  Action action = Action::kSyncJob;
  std::optional<Duration> timeout;
};

struct Partitions {
  int32_t size = 1;
  int32_t minimum = 0;
  std::string topology_json;
};

struct Task {
  std::string name;
  int32_t replicas = 0;
  int32_t min_available = 0;
  // Container restarts that make TaskFailed. Negative for never.
  int32_t max_retry = 3;
  std::vector<Policy> policies;
  // Indexes of tasks.
  std::vector<size_t> depends_on;
  bool depends_on_any = false;
  std::optional<Partitions> partitions;
  std::string topology_policy;

  // The pod template as JSON, and what is read from it.
  std::string template_json;
  api::PodSpec pod;
  std::string hostname;
  std::string subdomain;
};

struct Volume {
  std::string mount_path;
  std::string claim_name;
  // As JSON. Empty if the claim is the user's to make.
  std::string claim_spec;
};

// With the defaults of Volcano's webhook.
struct Job {
  api::Meta meta;
  int64_t generation = 0;
  std::string scheduler_name;
  std::string queue;
  std::string priority_class;
  int32_t min_available = 0;
  std::optional<int32_t> min_success;
  int32_t max_retry = 3;
  std::optional<Duration> ttl;
  std::optional<Duration> running_estimate;
  // Empty if there is none.
  std::string topology_json;
  std::vector<Policy> policies;
  std::vector<Task> tasks;
  std::vector<Volume> volumes;
  Plugins plugins;

  // Why it must not start, as "field: cause". Empty if it may.
  std::string problem;
  // The problem is such that it cannot go on either, if it has started. It then has no tasks.
  bool unusable = false;

  [[nodiscard]] int32_t replicas() const;
  [[nodiscard]] int32_t task_minimums() const;
  [[nodiscard]] const Task* FindTask(std::string_view name) const;
  [[nodiscard]] std::string PodName(const Task& task, int32_t index) const;
  [[nodiscard]] std::string GroupName() const;
};

// Reads a Job that an API server has stored. What is wrong with its spec goes into `problem`.
Job ReadJob(api::Json json);

// Throws FieldError for the first thing that is wrong.
Job ReadValidJob(api::Json json, api::Meta meta);

}  // namespace berth::jobs
