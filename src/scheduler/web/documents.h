#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "scheduler/web/explainer.h"
#include "scheduler/web/jobs.h"
#include "scheduler/web/snapshot.h"

// The JSON that the page reads. It is for the page of the same build alone. Times are in Unix milliseconds.
namespace berth::web {

inline constexpr size_t kMostRows = 150;

// The page's address.
struct Query {
  // As Search takes them.
  std::string text;
  std::string queue;
  // To show in full, as "namespace/name": a job, or else the job of a pod.
  std::string job;
  std::string pod;
  // The serial of the eviction whose pods are all to be listed.
  std::string eviction;
};

// Where more jobs wait than are shown, each queue has the front of its line shown.
std::string StateDocument(const Snapshot& snapshot, const Query& query = {});
// The devices and pods of one node, or nothing if there is no such node.
std::optional<std::string> NodeDocument(const Snapshot& snapshot, std::string_view name);
// What `berth why` says of the query's job or pod, or nothing if there is none.
std::optional<std::string> WhyDocument(const Snapshot& snapshot, const Query& query, Explainer& explainer);

}  // namespace berth::web
