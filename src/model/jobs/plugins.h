#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/jobs/documents.h"
#include "model/jobs/job.h"

// What the plugins do to pods. For this folder alone.
namespace berth::jobs {

// The variables that name every task or host of a Job can be nearly all of a pod.
enum class HostLists : uint8_t { kIncluded, kLeftOut };

void ApplyPlugins(const Job& job, const Task& task, int32_t index, HostLists lists, Tree& pod_spec);

// "HOSTNAME.SUBDOMAIN" of each pod of the task. There is only one if the template sets the host name.
std::vector<std::string> HostsOf(const Job& job, const Task& task);

// The keys of the svc plugin's ConfigMap for one task. The last two are variables as well.
struct HostKeys {
  std::string file;
  std::string list;
  std::string count;
};

HostKeys HostKeysOf(const Task& task);

inline std::string HostsConfigMapName(const Job& job) { return job.meta.name + "-svc"; }
inline std::string SshSecretName(const Job& job) { return job.meta.name + "-ssh"; }

}  // namespace berth::jobs
