#include "controllers/admission/stored_demand.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace berth::admission {
namespace {

// Without what names one Job, so that the Jobs of a sweep share a dry run.
std::string LikenessOf(const std::string& text) {
  nlohmann::json pod = nlohmann::json::parse(text);
  nlohmann::json& metadata = pod["metadata"];
  metadata["annotations"].erase("scheduling.k8s.io/group-name");
  if (nlohmann::json& labels = metadata["labels"]; labels.is_object()) {
    for (const char* key :
         {"job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"}) {
      labels.erase(key);
    }
  }
  return pod.dump();
}

bool BarsAdmission(stored_pod::Verdict verdict, Kind kind) {
  // KubeRay fills its templates in, so one may be incomplete and still be right.
  return verdict == stored_pod::Verdict::kForbidden || (verdict == stored_pod::Verdict::kInvalid && kind == Kind::kJob);
}

}  // namespace

uint64_t StoredDigest(const stored_pod::Previewer& previewer, const Applicant& applicant, const Demand& demand) {
  uint64_t digest = demand.digest;
  for (const workload::PodSetText& set : demand.sets) {
    const nlohmann::json runtime = nlohmann::json::parse(set.pod)["spec"]["runtimeClassName"];
    const std::string name = runtime.is_string() ? runtime.get<std::string>() : "";
    digest = (digest * 31) + previewer.Revision(applicant.meta.ns, name);
  }
  return digest;
}

live::Task<Result<Demand>> AsStored(stored_pod::Previewer* previewer, const Applicant* applicant, Demand demand) {
  demand.digest = StoredDigest(*previewer, *applicant, demand);
  for (workload::PodSetText& set : demand.sets) {
    std::string likeness = LikenessOf(set.pod);
    stored_pod::Preview preview = co_await previewer->Ask(applicant->meta.ns, set.pod, std::move(likeness));
    if (applicant->waits() && BarsAdmission(preview.verdict, applicant->kind)) {
      co_return Fail("the API server would refuse its pods: " + preview.message);
    }
    set.pod = std::move(preview.pod);
  }
  co_return demand;
}

}  // namespace berth::admission
