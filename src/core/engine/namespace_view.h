#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/overview.h"

// What the engine has to say to the owners of one namespace. Copies, like those of overview.h.
namespace berth::core {

struct GangLine {
  std::string ns;
  // Its PodGroup and its first pod. It has one at least.
  std::string group;
  std::string pod;
  std::string queue;
  std::string user;
  // The rest is as in WaitView, and empty unless it waits.
  std::string reason;
  size_t place = 0;
  std::optional<Instant> estimated_start;
};

struct NamespaceView {
  // Where a job goes that names no queue.
  std::string queue;
  // That one and those below it, those that list the namespace, and those in which it rightly has work.
  std::vector<QueueView> queues;
  // Those with a place come first, the nearest to the front first.
  std::vector<GangLine> gangs;
  // Pods that name one of these are berth's.
  std::vector<std::string> scheduler_names;
};

// A job that has not been submitted: equal pods that start together, each on a node of its own.
struct Proposal {
  std::string ns;
  // Empty for the namespace's.
  std::string queue;
  // As `gpu/MODEL` has it. Empty for any.
  std::string model;
  int64_t pods = 0;
  // Of each pod.
  int64_t gpus = 0;
  api::ResourceList requests;
  std::optional<Duration> run_time;
  // Empty for the namespace's name.
  std::string user;
};

// How such a job asks for its GPUs here, and when it would start.
struct Quote {
  std::string scheduler_name;
  std::string queue;
  // An extended resource, or else a DeviceClass. Both are empty if there are no such GPUs.
  std::string resource;
  std::string device_class;
  // For a model: the nodes that have one of these values of one of these labels.
  StringMap<std::vector<std::string>> labels;
  // Every model in the cluster.
  std::vector<std::string> models;
  // Why its queue would refuse it, and else why it would never start. Empty if nothing is known against it.
  std::string refusal;
  std::string obstacle;
  // Behind all that wait in its queue, with nobody evicted. Nothing if that hangs on a job of unknown length.
  std::optional<Instant> estimated_start;
  bool starts_now = false;
};

}  // namespace berth::core
