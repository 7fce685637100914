#include "fake_server/api_server.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "k8s/client/fake.h"

namespace berth::fake {
namespace {

using kube::Method;
using kube::Reply;

// One document for every API version, since berth only looks for the names that it expects there.
constexpr std::string_view kDiscovery =
    R"({"resources":[{"name":"queues"},{"name":"queues/status"},{"name":"podgroups"},{"name":"podgroups/status"},)"
    R"({"name":"jobs"},{"name":"jobs/status"},{"name":"commands"},{"name":"deviceclasses"},{"name":"resourceslices"},)"
    R"({"name":"resourceclaims"},{"name":"resourceclaimtemplates"},{"name":"devicetaintrules"},{"name":"hypernodes"},)"
    R"({"name":"noderesourcetopologies"},{"name":"computedomains"},{"name":"rayjobs"},{"name":"rayclusters"},)"
    R"({"name":"performanceprofiles"},{"name":"reservations"},{"name":"reservations/status"}]})";

constexpr std::string_view kBudgetRefusal =
    R"({"kind":"Status","code":429,"reason":"TooManyRequests","details":{"causes":[{"reason":"DisruptionBudget"}]},)"
    R"("message":"Cannot evict pod as it would violate the pod's disruption budget."})";

Reply Success() { return Reply::FromHttp(200, R"({"kind":"Status","status":"Success"})"); }
Reply Conflict(std::string_view message) { return Refusal(409, "Conflict", message); }
Reply Invalid(std::string_view message) { return Refusal(422, "Invalid", message); }

Reply Show(const Store& store, const std::string& key, const kube::Request& request) {
  if (request.accept != kube::kMetadataOnly) return Reply::FromHttp(200, std::string(store.TextOf(key)));
  return Reply::FromHttp(200, fmt::format(R"({{"metadata":{}}})", At(store.Get(key), "metadata").dump()));
}

Reply List(const Store& store, const Address& address) {
  std::string items;
  for (const std::string& key : store.Keys(address.collection)) {
    if (address.narrows() && !address.Selects(store.Get(key))) continue;
    items.append(items.empty() ? "" : ",").append(store.TextOf(key));
  }
  return Reply::FromHttp(
      200, fmt::format(R"({{"metadata":{{"resourceVersion":"{}"}},"items":[{}]}})", store.version(), items));
}

bool Differs(const Json& conditions, const Json& object, std::string_view field) {
  const Json& wanted = At(conditions, field);
  return !wanted.is_null() && wanted != At(object, "metadata", field);
}

bool Meets(const Json& object, const Json& preconditions) {
  return !Differs(preconditions, object, "uid") && !Differs(preconditions, object, "resourceVersion");
}

Reply Create(Store& store, Address address, const kube::Request& request) {
  Json object = Parse(request.body);
  address.name = TextIn(At(object, "metadata", "name"));
  const std::string key = address.key();
  if (store.Find(key) != nullptr) return Refusal(409, "AlreadyExists");
  if (!address.Parameter("dryRun").empty()) return Reply::FromHttp(201, request.body);
  object.erase("status");
  address.collection == "pods" ? CreatePod(store, key, std::move(object)) : store.Create(key, std::move(object));
  return Show(store, key, request);
}

bool Adds(const Json& before, const Json& after) {
  return std::ranges::any_of(after, [&](const Json& each) { return std::ranges::find(before, each) == before.end(); });
}

std::string_view FlawInClaimStatus(const Json& before, const Json& after) {
  const Json& old = At(before, "status", "allocation");
  const Json& allocation = At(after, "status", "allocation");
  const Json& users = At(after, "status", "reservedFor");
  if (!old.is_null() && !allocation.is_null() && old != allocation) return "status.allocation is immutable";
  if (allocation.is_null() && !(users.empty() && At(after, "status", "devices").empty())) {
    return "only an allocated claim has users or devices";
  }
  if (IsDeleted(before) && Adds(At(before, "status", "reservedFor"), users)) return "a deleted claim takes no users";
  std::set<std::string_view> uids;
  for (const Json& user : users) {
    if (!uids.insert(TextIn(At(user, "uid"))).second) return "status.reservedFor has a duplicate";
  }
  return {};
}

// Throws if a JSON patch does not apply. The only list that berth merges strategically is a pod's conditions.
Json Patched(Json object, const kube::Request& request) {
  Json patch = Parse(request.body);
  if (request.content_type == kube::kJsonPatch) {
    object.patch_inplace(patch);
    return object;
  }
  if (request.content_type == kube::kStrategicMergePatch && At(patch, "status").contains("conditions")) {
    for (const Json& condition : At(patch, "status", "conditions")) SetCondition(object, condition);
    patch["status"].erase("conditions");
  }
  object.merge_patch(patch);
  return object;
}

Reply Update(Store& store, const Address& address, const kube::Request& request) {
  const std::string key = address.key();
  const Json& before = store.Get(key);
  Json after;
  try {
    after = Patched(before, request);
  } catch (const Json::exception&) {
    return Invalid("the patch does not apply");
  }
  const Json& meta = At(after, "metadata");
  if (Differs(meta, before, "resourceVersion")) return Conflict("the object has been modified");
  if (Differs(meta, before, "uid")) return Invalid("metadata.uid is immutable");

  if (address.subresource == "status") {
    const std::string_view flaw = address.collection == "resourceclaims" ? FlawInClaimStatus(before, after) : "";
    if (!flaw.empty()) return Invalid(flaw);
    if (At(after, "status") != At(before, "status")) {
      store.Edit(key, [&after](Json& object) { object["status"] = std::move(after["status"]); });
    }
    return Show(store, key, request);
  }
  if (IsDeleted(before) && Adds(At(before, "metadata", "finalizers"), At(meta, "finalizers"))) {
    return Invalid("a deleted object takes no new finalizers");
  }
  if (At(after, "spec") != At(before, "spec")) after["metadata"]["generation"] = IntIn(At(meta, "generation")) + 1;
  after["status"] = At(before, "status");
  if (after != before) store.Edit(key, [&after](Json& object) { object.swap(after); });
  // The update that removes an object is answered with the version that it had.
  return store.Find(key) != nullptr ? Show(store, key, request) : Reply::FromHttp(200, after.dump());
}

Reply Bind(Store& store, const std::string& key, const Json& binding) {
  const Json& pod = store.Get(key);
  if (!Meets(pod, At(binding, "metadata"))) return Conflict("a precondition failed");
  if (IsDeleted(pod)) return Conflict("the pod is being deleted");
  if (!At(pod, "spec", "nodeName").is_null()) return Conflict("the pod is already assigned to a node");
  static const Json scheduled = Parse(R"({"type":"PodScheduled","status":"True"})");
  store.Edit(key, [&binding](Json& bound) {
    bound["spec"]["nodeName"] = At(binding, "target", "name");
    if (const Json& more = At(binding, "metadata", "annotations"); !more.is_null())
      bound["metadata"]["annotations"].update(more);
    SetCondition(bound, scheduled);
  });
  return Success();
}

// Whether the budgets that select the pod by matchLabels let it go, in which case they count it.
bool SpendBudgets(Store& store, const Json& pod) {
  if (IsDeleted(pod) || TextIn(At(pod, "status", "phase")) != "Running") return true;
  for (const std::string& key : store.Keys("poddisruptionbudgets")) {
    Json labels = At(pod, "metadata", "labels");
    labels.merge_patch(At(store.Get(key), "spec", "selector", "matchLabels"));
    if (labels != At(pod, "metadata", "labels")) continue;
    const int allowed = IntIn(At(store.Get(key), "status", "disruptionsAllowed"));
    if (allowed <= 0) return false;
    store.Edit(key, [&](Json& budget) {
      budget["status"]["disruptionsAllowed"] = allowed - 1;
      budget["status"]["disruptedPods"][TextIn(At(pod, "metadata", "name"))] = FormatTime(store.now());
    });
  }
  return true;
}

std::optional<int> GraceIn(const Json& options) {
  const Json& grace = At(options, "gracePeriodSeconds");
  return grace.is_null() ? std::nullopt : std::optional(IntIn(grace));
}

Reply Evict(Store& store, const std::string& key, const Json& eviction) {
  const Json& pod = store.Get(key);
  if (!Meets(pod, At(eviction, "deleteOptions", "preconditions"))) return Conflict("a precondition failed");
  if (!SpendBudgets(store, pod)) return Reply::FromHttp(429, std::string(kBudgetRefusal));
  static const Json target = Parse(R"({"type":"DisruptionTarget","status":"True"})");
  store.Edit(key, [](Json& evicted) { SetCondition(evicted, target); });
  store.Delete(key, GraceIn(At(eviction, "deleteOptions")));
  return Success();
}

}  // namespace

Reply Refusal(int code, std::string_view reason, std::string_view message) {
  return Reply::FromHttp(code, kube::StatusBody(code, reason, message));
}

void SetCondition(Json& pod, const Json& condition) {
  Json& conditions = pod["status"]["conditions"];
  for (Json& each : conditions) {
    if (At(each, "type") != At(condition, "type")) continue;
    each = condition;
    return;
  }
  conditions.push_back(condition);
}

void CreatePod(Store& store, const std::string& key, Json pod) {
  const Json* priority = store.Find(fmt::format("priorityclasses/{}", TextIn(At(pod, "spec", "priorityClassName"))));
  pod["spec"]["priority"] = priority != nullptr ? IntIn(At(*priority, "value")) : 0;
  pod["status"]["phase"] = "Pending";
  store.Create(key, std::move(pod));
}

Reply Serve(Store& store, const kube::Request& request) {
  const Address address = Address::Of(request.path);
  if (address.collection.empty()) return Reply::FromHttp(200, std::string(kDiscovery));
  if (address.name.empty())
    return request.method == Method::kGet ? List(store, address) : Create(store, address, request);
  const std::string key = address.key();
  if (store.Find(key) == nullptr) return Refusal(404, "NotFound");
  if (request.accept.contains("protobuf")) return Refusal(406, "NotAcceptable");
  if (request.method == Method::kGet) return Show(store, key, request);
  if (request.method == Method::kPatch) return Update(store, address, request);

  const Json body = Parse(request.body);
  if (address.subresource == "binding") return Bind(store, key, body);
  if (address.subresource == "eviction") return Evict(store, key, body);
  if (request.method != Method::kDelete) return Refusal(405, "MethodNotAllowed");
  if (!Meets(store.Get(key), At(body, "preconditions"))) return Conflict("a precondition failed");
  store.Delete(key, GraceIn(body));
  return Success();
}

Watch::Watch(Store& store, const kube::Request& request)
    : address_(Address::Of(request.path)), history_(&store.HistoryOf(address_.collection)) {
  const int64_t from = ParseWholeNumber(address_.Parameter("resourceVersion")).value_or(0);
  next_ = std::ranges::upper_bound(*history_, from, {}, &Store::Event::version) - history_->begin();
}

std::optional<std::string_view> Watch::Next() {
  while (behind()) {
    if (const std::string_view line = Line(next_++); !line.empty()) return line;
  }
  return std::nullopt;
}

std::string_view Watch::Line(size_t index) const {
  const std::string& line = history_->at(index).line;
  return !address_.narrows() || address_.Selects(At(Parse(line), "object")) ? line : std::string_view();
}

}  // namespace berth::fake
