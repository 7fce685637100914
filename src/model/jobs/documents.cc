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
  const Tree owner = {{"apiVersion", kJobType.api_version},
                      {"kind", kJobType.kind},
                      {"name", job.meta.name},
                      {"uid", job.meta.uid},
                      {"controller", true},
                      {"blockOwnerDeletion", true}};
  return {{"apiVersion", type.api_version},
          {"kind", type.kind},
          {"metadata", {{"name", name}, {"namespace", job.meta.ns}, {"ownerReferences", Tree::array({owner})}}}};
}

}  // namespace berth::jobs
