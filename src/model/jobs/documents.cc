#include "model/jobs/documents.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace berth::jobs {

std::string TextOf(const Tree& tree) { return tree.dump(-1, ' ', false, Tree::error_handler_t::replace); }

Tree MergePatch(const Tree& from, Tree to) {
  if (!from.is_object() || !to.is_object()) return to;
  for (const auto& field : from.items()) {
    Tree& wanted = to[field.key()];
    wanted = MergePatch(field.value(), std::move(wanted));
  }
  return to;
}

void FillIn(Tree& object, const char* field, const std::string& value) {
  Tree& present = object[field];
  if (present.is_null() || (present.is_string() && present.get_ref<const std::string&>().empty())) present = value;
}

Tree OwnedBy(const Job& job, api::Type type, const std::string& name) {
  return OwnedBy(kJobType, job.meta, type, name);
}

Tree OwnedBy(api::Type owner_type, const api::Meta& owner, api::Type type, const std::string& name) {
  const Tree reference = {{"apiVersion", owner_type.api_version},
                          {"kind", owner_type.kind},
                          {"name", owner.name},
                          {"uid", owner.uid},
                          {"controller", true},
                          {"blockOwnerDeletion", true}};
  return {{"apiVersion", type.api_version},
          {"kind", type.kind},
          {"metadata", {{"name", name}, {"namespace", owner.ns}, {"ownerReferences", Tree::array({reference})}}}};
}

void PassOnSettings(const api::Meta& maker, Tree& metadata) {
  for (const auto& [key, value] : maker.annotations) {
    if (key.starts_with("berth.dev/")) metadata["annotations"][key] = value;
  }
}

}  // namespace berth::jobs
