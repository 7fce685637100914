#include "controllers/stored_pod/previewer.h"

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

namespace berth::stored_pod {
namespace {

using nlohmann::json;

constexpr size_t kLongestMessage = 1000;

// The rules about other pods are not among them: the server writes the pod's own labels into those.
constexpr const char* kStoredFields[] = {"/initContainers", "/containers",           "/resources",
                                         "/overhead",       "/resourceClaims",       "/nodeSelector",
                                         "/tolerations",    "/priorityClassName",    "/runtimeClassName",
                                         "/schedulerName",  "/affinity/nodeAffinity"};

std::string Dumped(const json& tree) { return tree.dump(-1, ' ', false, json::error_handler_t::replace); }

kube::Request DryRunOf(const std::string& ns, json pod) {
  pod["apiVersion"] = "v1";
  pod["kind"] = "Pod";
  json& metadata = pod["metadata"];
  metadata["namespace"] = ns;
  // A name could be taken.
  metadata.erase("name");
  metadata.emplace("generateName", "preview-");
  const kube::Resource pods{.api_version = "v1", .plural = "pods"};
  return {
      .method = kube::Method::kPost, .path = pods.Path(ns) + "?dryRun=All&fieldValidation=Strict", .body = Dumped(pod)};
}

// As an object with the keys of kStoredFields.
json StoredFieldsIn(const std::string& body) {
  json spec = json::parse(body).at("spec");
  // Their variables and mounts may name the job that asked, and can be most of the pod.
  for (const char* list : {"initContainers", "containers"}) {
    if (!spec.contains(list)) continue;
    for (json& container : spec[list]) {
      for (const char* field : {"env", "volumeMounts"}) container.erase(field);
    }
  }
  json fields = json::object();
  for (const char* field : kStoredFields) {
    if (const json::json_pointer at(field); spec.contains(at)) fields[field] = std::move(spec[at]);
  }
  return fields;
}

Preview Accepted(json pod, const json& fields) {
  for (const auto& field : fields.items()) pod["spec"][json::json_pointer(field.key())] = field.value();
  return {.pod = Dumped(pod)};
}

}  // namespace

Verdict VerdictOf(const kube::Reply& reply) {
  if (reply.ok()) return Verdict::kAccepted;
  // A webhook that gives no code of its own is passed on as 400, and a policy as 422. Either may change its mind.
  const bool denied = reply.message.contains("admission webhook \"") || reply.message.contains("AdmissionPolicy '");
  if (!denied && (reply.code == 400 || reply.code == 413 || reply.code == 422)) return Verdict::kInvalid;
  const bool by_quota = reply.message.contains("exceeded quota: ") || reply.message.contains("on resourcequotas \"");
  return by_quota ? Verdict::kOverQuota : Verdict::kForbidden;
}

Previewer::Previewer(const live::Services& services, std::function<void(std::string_view)> changed,
                     const std::function<void()>& listed)
    : loop_(services.loop),
      writes_(services.writes),
      defaults_(services.watches, std::move(changed), listed),
      gate_(services.loop, {.in_all = 6, .each = 4}) {}

// Nothing tells of a change to a webhook.
void Previewer::Expire() {
  constexpr size_t kMostBytes = size_t{8} << 20U;
  if (loop_.Elapsed() < expiry_ && accepted_bytes_ < kMostBytes) return;
  accepted_.clear();
  accepted_bytes_ = 0;
  expiry_ = loop_.Elapsed() + std::chrono::minutes(1);
}

live::Task<Preview> Previewer::Ask(std::string ns, std::string pod, std::string likeness) {
  const live::FairGate::Slot slot = co_await gate_.Enter(ns);
  try {
    json tree = json::parse(pod);
    json& spec = tree["spec"];
    const json runtime = spec.value("runtimeClassName", json());
    const std::string key =
        fmt::format("{} {} {}", ns, Revision(ns, runtime.is_null() ? "" : runtime.get<std::string>()),
                    likeness.empty() ? pod : likeness);
    Expire();
    if (const std::string* fields = Find(accepted_, key)) co_return Accepted(std::move(tree), json::parse(*fields));

    // A refusal shows no pod, and the server's own copy of a new LimitRange may be a moment behind.
    defaults_.Apply(ns, spec);
    const kube::Reply reply = co_await writes_.Deliver(live::Lane::kUrgent, DryRunOf(ns, tree));
    if (!reply.ok()) {
      co_return Preview{
          .verdict = VerdictOf(reply), .message = reply.message.substr(0, kLongestMessage), .pod = Dumped(tree)};
    }
    const json fields = StoredFieldsIn(reply.body);
    accepted_bytes_ += key.size() + (accepted_[key] = Dumped(fields)).size();
    co_return Accepted(std::move(tree), fields);
  } catch (const json::exception& error) {
    co_return Preview{.verdict = Verdict::kInvalid,
                      .message = fmt::format("the pod has a field of the wrong type: {}", error.what()),
                      .pod = pod};
  }
}

}  // namespace berth::stored_pod
