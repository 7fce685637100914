#include "controllers/profiles/runtime_class.h"

#include <nlohmann/json.hpp>

#include "k8s/api/decode.h"
#include "model/tuning/runtime.h"

namespace berth::profiles {

RuntimeClass DecodeRuntimeClass(api::Json object) {
  const api::Meta meta = api::DecodeMeta(object["metadata"], "");
  const bool ours = meta.controller && meta.controller->kind == tuning::kProfileKind;
  return {.ref = meta.ref(),
          .profile_uid = ours ? meta.controller->uid : "",
          .handler = object["handler"].String(),
          .selector = api::DecodeLabels(object["scheduling"]["nodeSelector"])};
}

std::optional<live::Write> NextClassWrite(const tuning::StoredProfile* stored, const std::string& handler,
                                          const RuntimeClass* existing) {
  if (stored != nullptr && !stored->profile) return std::nullopt;
  if (existing != nullptr) {
    const bool right = stored != nullptr && existing->profile_uid == stored->ref.uid && existing->handler == handler &&
                       existing->selector == stored->selector;
    if (right || existing->profile_uid.empty()) return std::nullopt;
    // Its handler cannot be changed, so it is made anew. Running pods do not depend on it.
    nlohmann::json options;
    options["preconditions"]["uid"] = existing->ref.uid;
    return live::Write{.method = kube::Method::kDelete, .body = options.dump()};
  }
  if (stored == nullptr) return std::nullopt;
  nlohmann::json object = RuntimeClassOf(*stored->profile, handler);
  nlohmann::json& owner = object["metadata"]["ownerReferences"][0];
  owner["apiVersion"] = tuning::kProfileV2;
  owner["kind"] = tuning::kProfileKind;
  owner["name"] = stored->ref.name;
  owner["uid"] = stored->ref.uid;
  owner["controller"] = true;
  return live::Write{.method = kube::Method::kPost, .body = object.dump()};
}

}  // namespace berth::profiles
