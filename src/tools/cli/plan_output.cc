#include "tools/cli/plan_output.h"

#include <fmt/format.h>

#include <algorithm>

#include "k8s/api/encode.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using api::Quote;

std::string JsonLines(const std::vector<std::string>& items) {
  return items.empty() ? "[]" : fmt::format("[\n    {}\n  ]", fmt::join(items, ",\n    "));
}

std::string BindingsAsJson(const StringMap<Plan::Place>& places) {
  std::vector<std::string> items;
  for (const auto& [pod, place] : places) {
    std::vector<std::string> devices;
    devices.reserve(place.devices.size());
    for (const Plan::Device& device : place.devices) {
      devices.push_back(fmt::format(R"({{"claim": {}, "request": {}, "driver": {}, "pool": {}, "device": {}}})",
                                    Quote(device.claim), Quote(device.request), Quote(device.driver),
                                    Quote(device.pool), Quote(device.name)));
    }
    items.push_back(fmt::format(R"({{"pod": {}, "node": {}, "devices": [{}]}})", Quote(pod), Quote(place.node),
                                fmt::join(devices, ", ")));
  }
  return JsonLines(items);
}

std::string CausesAsJson(const char* subject, const StringMap<Plan::Cause>& causes) {
  std::vector<std::string> items;
  for (const auto& [name, cause] : causes) {
    items.push_back(fmt::format(R"({{"{}": {}, "reason": {}, "message": {}{}{}}})", subject, Quote(name),
                                Quote(cause.reason), Quote(cause.message),
                                cause.by.empty() ? "" : ", \"by\": " + Quote(cause.by),
                                cause.to.empty() ? "" : ", \"to\": " + Quote(cause.to)));
  }
  return JsonLines(items);
}

// Such as "gpu.example.com: gpu-0, gpu-1; nic.example.com/rack-1: eth2". A pool named after the node is left out.
std::string DevicesAsText(const Plan::Place& place) {
  StringMap<std::vector<std::string_view>> by_source;
  for (const Plan::Device& device : place.devices) {
    by_source[device.pool == place.node ? device.driver : device.driver + "/" + device.pool].push_back(device.name);
  }
  std::string text;
  for (const auto& [source, names] : by_source) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", source, fmt::join(names, ", "));
  }
  return text.empty() ? "-" : text;
}

std::string CausesAsText(const char* heading, const StringMap<Plan::Cause>& causes) {
  cmdline::Table table({heading, "REASON", "MESSAGE"});
  for (const auto& [pod, cause] : causes) {
    const std::string reason = cause.to.empty() ? cause.reason : fmt::format("{} to {}", cause.reason, cause.to);
    table.Add({pod,
               {reason, cmdline::Colour::kYellow},
               cause.by.empty() ? cause.message : fmt::format("by {}: {}", cause.by, cause.message)});
  }
  return causes.empty() ? "" : table.Text() + "\n";
}

std::string TotalsOf(const Plan& plan) {
  const std::string pods =
      fmt::format("{} to start, {} to evict{}, {} waiting", plan.bind.size(), plan.evict.size(),
                  plan.later.empty() ? "" : fmt::format(" now and {} later", plan.later.size()), plan.wait.size());
  const auto admitted =
      std::ranges::count_if(plan.jobs, [](const auto& job) { return job.second.reason == Plan::kAdmitted; });
  return plan.jobs.empty() ? pods
                           : fmt::format("{}; of the jobs without pods, {} to admit and {} waiting", pods, admitted,
                                         std::ssize(plan.jobs) - admitted);
}

}  // namespace

std::string PlanAsJson(const Plan& plan) {
  const std::string later = plan.later.empty() ? "" : ",\n  \"later\": " + CausesAsJson("pod", plan.later);
  const std::string jobs = plan.jobs.empty() ? "" : ",\n  \"jobs\": " + CausesAsJson("job", plan.jobs);
  return fmt::format("{{\n  \"bind\": {},\n  \"evict\": {},\n  \"wait\": {}{}\n}}\n", BindingsAsJson(plan.bind),
                     CausesAsJson("pod", plan.evict), CausesAsJson("pod", plan.wait), jobs + later);
}

std::string PlanAsText(const Plan& plan) {
  cmdline::Table starts({"START", "NODE", "DEVICES"});
  for (const auto& [pod, place] : plan.bind) starts.Add({pod, place.node, DevicesAsText(place)});
  return fmt::format("{}{}{}{}{}{}\n", plan.bind.empty() ? "" : starts.Text() + "\n", CausesAsText("EVICT", plan.evict),
                     CausesAsText("EVICT LATER", plan.later), CausesAsText("WAIT", plan.wait),
                     CausesAsText("JOB", plan.jobs), TotalsOf(plan));
}

}  // namespace berth::cli
