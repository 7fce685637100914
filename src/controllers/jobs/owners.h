#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "controllers/jobs/calls.h"
#include "k8s/runtime/controller.h"
#include "k8s/runtime/reconciler.h"
#include "model/jobs/cron_job.h"
#include "model/jobs/job_flow.h"

namespace berth::jobs {

// Runs the objects that make Jobs: CronJobs, and JobFlows with their JobTemplates.
class Owners {
 public:
  struct Options {
    const live::Services& services;
    Calls& calls;
    // Whether berth runs the Jobs that name this scheduler.
    std::function<bool(std::string_view scheduler_name)> runs;
    // Is given the key of each Job for which `Needs` may have become false.
    std::function<void(const std::string& key)> released;
  };

  explicit Owners(Options options);

  // Whether that finished Job must not be deleted yet, since its owner would run it again or not know how it ended.
  [[nodiscard]] bool Needs(const api::Ref& job) const;

  void TouchAll();
  void Stop();
  [[nodiscard]] bool idle() const { return crons_line_.idle() && flows_line_.idle() && templates_line_.idle(); }

 private:
  // What made a Job. Its keys have the Job's namespace.
  struct Origin {
    bool by_flow = false;
    std::string owner;
    std::string owner_uid;
    // Empty if there is none.
    std::string source;
  };

  live::Feed& Watch(live::Collection collection, void (Owners::*put)(api::Json), void (Owners::*erase)(const api::Ref&),
                    std::string_view without);
  void PutJob(api::Json json);
  void EraseJob(const api::Ref& ref);
  void PutCron(api::Json json);
  void EraseCron(const api::Ref& ref);
  void PutFlow(api::Json json);
  void EraseFlow(const api::Ref& ref);
  void PutTemplate(api::Json json);
  void EraseTemplate(const api::Ref& ref);
  void Listed();
  void TouchMakers(const Origin& origin);
  void TouchFlowsOf(const api::Ref& source);
  void Release(const api::Ref& owner) const;

  [[nodiscard]] const OwnedJobs& JobsOf(const api::Ref& owner) const;
  [[nodiscard]] bool IsOurs(const JobFlow& flow) const;

  live::Task<live::Revisit> PassCron(std::string key);
  live::Task<live::Revisit> PassFlow(std::string key);
  live::Task<live::Revisit> PassTemplate(std::string key);
  live::Attempt Create(api::Type type, api::Ref owner, NewJob job, std::vector<api::Ref> replaced = {});
  live::Attempt DeleteAll(std::vector<api::Ref> jobs);
  live::Task<Result<bool>> Store(live::Feed* feed, api::Meta meta, std::string status);
  // Once for each message in a row. An empty one says that all is well.
  void Warn(api::Type type, const api::Ref& owner, std::string_view reason, std::string message);

  live::Services services_;
  Calls& calls_;
  std::function<bool(std::string_view)> runs_;
  std::function<void(const std::string&)> released_;

  StringMap<CronJob> crons_;
  StringMap<JobFlow> flows_;
  StringMap<JobTemplate> templates_;
  // By the Job's key.
  StringMap<Origin> origins_;
  // By the owner's namespace and uid, so that a Job cannot name an owner in another namespace.
  StringMap<OwnedJobs> owned_;
  // The names of the Jobs, by their template's key.
  StringMap<std::set<std::string>> made_from_;
  // By the owner's uid, and by reason.
  StringMap<StringMap<std::string>> warnings_;

  live::Feed& jobs_feed_;
  live::Feed& crons_feed_;
  live::Feed& flows_feed_;
  live::Feed& templates_feed_;
  live::Reconciler crons_line_;
  live::Reconciler flows_line_;
  live::Reconciler templates_line_;
};

}  // namespace berth::jobs
