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

std::vector<const StoredProfile*> Catalogue::Selecting(const api::Labels& labels) const {
  std::vector<const StoredProfile*> selecting;
  for (const auto& [name, stored] : profiles_) {
    if (Selects(stored.selector, labels)) selecting.push_back(&stored);
  }
  return selecting;
}

std::string DescribeClash(const std::vector<const StoredProfile*>& profiles) {
  return fmt::format("profiles {} and {} both select this node, which can have only one", profiles.at(0)->ref.name,
                     profiles.at(1)->ref.name);
}

}  // namespace berth::tuning
