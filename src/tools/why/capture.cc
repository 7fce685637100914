#include "tools/why/capture.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "k8s/api/decode.h"
#include "k8s/client/discovery.h"
#include "k8s/client/listing.h"
#include "model/workload/adapters/adapter.h"
#include "scheduler/inputs/sources.h"
#include "scheduler/usage/past.h"
#include "tools/why/scrub.h"

namespace berth::inspect {
namespace {

using Visit = std::function<void(api::Type type, api::Json object)>;

// Empty if the collection is not served.
Result<std::string_view> ServedVersion(kube::Client& client, const live::Collection& collection) {
  if (!collection.discovered) return collection.versions.front();
  for (const std::string_view version : collection.versions) {
    std::optional<Result<std::vector<std::string>>> names;
    const kube::Handle question =
        kube::DiscoverResources(client.transport(), std::string(version),
                                [&](Result<std::vector<std::string>> told) { names = std::move(told); });
    client.loop().RunUntil([&] { return names.has_value(); });
    if (!*names) return Fail(fmt::format("asking what {} serves: {}", version, names->error().message));
    if (std::ranges::count(**names, collection.plural) > 0) return version;
  }
  return "";
}

Result<> VisitCluster(kube::Client& client, const Visit& visit) {
  std::vector<live::Collection> collections = scheduler::SchedulingCollections();
  // An API server has applied these to stored pods, but not to those of a plan.
  collections.push_back({"RuntimeClass", "runtimeclasses", {"node.k8s.io/v1"}});
  for (const live::Collection& collection : collections) {
    const Result<std::string_view> version = ServedVersion(client, collection);
    if (!version) return std::unexpected(version.error());
    if (version->empty()) continue;
    const api::Type type{.api_version = *version, .kind = collection.kind};
    const Result<> listed =
        client.List({std::string(*version), std::string(collection.plural)},
                    {.metadata_only = collection.metadata_only}, [&](api::Json object) { visit(type, object); });
    if (!listed) return listed;
  }
  // They bear only on pods that are yet to be made, so a reader who may not list them can do without.
  const Result<> listed =
      client.List({"v1", "limitranges"}, {}, [&](api::Json object) { visit(api::kLimitRangeType, object); });
  if (!listed) LogWarning("leaving out the cluster's LimitRanges: " + listed.error().message);
  return {};
}

}  // namespace

// Volcano's ConfigMap is not read: the scheduler keeps what it takes from there on the root Queue.
Result<api::Manifests> Capture(kube::Client& client) {
  api::Manifests manifests;
  const Result<> visited = VisitCluster(client, [&](api::Type type, api::Json json) {
    if (type.kind == api::kLimitRangeType.kind) {
      return manifests.limit_ranges.push_back(
          api::DecodeLimitRange(json, api::DecodeMeta(json["metadata"], "default")));
    }
    Result<api::Object> object = workload::Decode(type, json);
    object ? manifests.objects.push_back(*std::move(object)) : manifests.warnings.push_back(object.error().message);
  });
  if (!visited) return std::unexpected(visited.error());
  return manifests;
}

core::Past CapturePast(kube::Client& client, const std::function<void(const std::string&)>& warn) {
  const kube::Resource resource{.api_version = std::string(usage::kApiVersion), .plural = std::string(usage::kPlural)};
  const std::string home(usage::kHome);
  if (client.Call(kube::ListRequest(resource, {.ns = home, .metadata_only = true}, {.limit = 1})).code == 404)
    return {};
  usage::Records records;
  const Result<> listed = client.List(resource, {.ns = home}, [&](api::Json object) {
    Result<usage::Record> record = usage::Decode(object);
    if (!record) return warn("leaving out " + record.error().message);
    usage::Record& stored = records[record->ns][record->number];
    stored = *std::move(record);
  });
  if (listed) return usage::PastOf(records);
  warn("leaving out past usage, so the order, estimates and budgets may not be the scheduler's: " +
       listed.error().message);
  return {};
}

Result<std::string> Dump(kube::Client& client) {
  std::string text = R"({"apiVersion":"v1","kind":"List","items":[)";
  const char* separator = "\n";
  const Result<> visited = VisitCluster(client, [&](api::Type type, api::Json json) {
    // One that the scheduler skips would make the whole dump unreadable.
    if (type.kind != api::kLimitRangeType.kind) {
      const Result<api::Object> object = workload::Decode(type, json);
      if (!object) return LogWarning("leaving out an object that cannot be read: " + object.error().message);
    }
    text += std::exchange(separator, ",\n");
    text += Scrubbed(type, json.Dump());
  });
  if (!visited) return std::unexpected(visited.error());
  return text + "\n]}\n";
}

}  // namespace berth::inspect
