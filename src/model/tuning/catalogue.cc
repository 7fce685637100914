#include "model/tuning/catalogue.h"

#include <fmt/format.h>

#include "k8s/api/decode.h"
#include "model/tuning/annotations.h"

namespace berth::tuning {

void Catalogue::Put(api::Json object, std::string_view api_version) {
  const api::Meta meta = api::DecodeMeta(object["metadata"], "");
  if (meta.deleted) return Erase(meta.name);
  StoredProfile stored{.ref = meta.ref(),
                       .generation = object["metadata"]["generation"].Int(),
                       .selector = api::DecodeLabels(object["spec"]["nodeSelector"]),
                       .status = object["status"] ? object["status"].Dump() : "{}"};
  try {
    stored.paused = IsPaused(object["metadata"]["annotations"]);
    stored.profile = DecodeProfile(object, api_version);
  } catch (const api::FieldError& error) {
    stored.profile = Fail(api::DescribeError(kProfileKind, object, error));
  }
  profiles_.insert_or_assign(meta.name, std::move(stored));
}

void Catalogue::PutTuned(api::Json object) {
  TunedObject tuned = DecodeTuned(object);
  if (object["metadata"]["deletionTimestamp"] || !IsTunedNamespace(tuned.ref.ns)) return EraseTuned(tuned.ref);
  tuned_.Put(std::move(tuned));
}

Target Catalogue::TargetOf(const api::Labels& labels) const {
  Target target;
  for (const auto& [name, stored] : profiles_) {
    if (!Selects(stored.selector, labels)) continue;
    if (!target.name.empty()) {
      target.problem =
          fmt::format("profiles {} and {} both select this node, which can have only one", target.name, name);
      break;
    }
    target = {.name = name,
              .problem = stored.profile ? "" : "the profile is not valid",
              .paused = stored.paused,
              .profile = stored.profile ? &*stored.profile : nullptr};
  }
  target.tuned = tuned_.For(labels, !target.name.empty());
  if (target.tuned != nullptr) {
    if (target.name.empty()) target.name = "tuned/" + target.tuned->profile;
    if (target.problem.empty() && !target.tuned->custom) target.problem = target.tuned->custom.error().message;
    target.paused = target.paused || target.tuned->paused;
  }
  if (target.problem.empty())
    target.revision = RevisionOfTuning(target.profile, target.tuned == nullptr ? nullptr : &*target.tuned->custom);
  return target;
}

NodeTuning Target::Tuning() const {
  NodeTuning tuning;
  if (profile != nullptr) tuning.profile = *profile;
  if (tuned != nullptr) tuning.custom = *tuned->custom;
  return tuning;
}

}  // namespace berth::tuning
