#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/json.h"
#include "model/jobs/owned_job.h"

// Volcano's JobFlow, whose steps are Jobs made from JobTemplates.
namespace berth::jobs {

inline constexpr api::Type kJobFlowType = {.api_version = "flow.volcano.sh/v1alpha1", .kind = "JobFlow"};

struct JobTemplate {
  api::Meta meta;
  std::string scheduler_name;
  // As JSON.
  std::string spec;
  // The Jobs that its status lists.
  std::vector<std::string> jobs;
};

struct JobFlow {
  struct Step {
    // Also that of its template.
    std::string name;
    std::vector<std::string> after;
    // Part of a Job's spec, as JSON. Empty if there is none.
    std::string patch;
  };

  api::Meta meta;
  std::vector<Step> steps;
  bool deletes_jobs = false;
  // Why it starts nothing, as "field: cause". Empty if it may.
  std::string problem;

  // As stored: all of it as JSON, its phase, and how each Job has ended.
  std::string status;
  std::string phase;
  StringMap<Phase> endings;
};

// Both throw FieldError, but what is wrong with the order of a flow's steps goes into `problem`.
JobTemplate ReadJobTemplate(api::Json json);
JobFlow ReadJobFlow(api::Json json);

// The name of the template from which a flow made the Job with this metadata, or empty.
std::string TemplateOf(const api::Meta& job);

struct FlowChores {
  std::vector<NewJob> create;
  // The `status` of a merge patch, or empty.
  std::string status_patch;
  std::vector<api::Ref> remove;
  // Of the steps that are yet to start.
  std::vector<std::string> missing_templates;
};

// Null if the flow's namespace has none of that name.
using FindTemplate = std::function<const JobTemplate*(std::string_view name)>;

// A step that the stored status shows as ended is never run again, even if its Job is gone.
FlowChores ChoresOf(const JobFlow& flow, const OwnedJobs& jobs, const FindTemplate& find);

// Whether the stored status would still be right if that finished Job were gone.
bool HasRecorded(const JobFlow& flow, const OwnedJob& job);

}  // namespace berth::jobs
