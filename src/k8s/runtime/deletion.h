#pragma once

#include <fmt/format.h>

#include <string_view>

#include "k8s/api/encode.h"
#include "k8s/api/meta.h"
#include "k8s/runtime/write.h"

// Deletions that spare a later object of the same name. The garbage collector sees to what the object owns.
namespace berth::live {

// `preconditions` are members of a JSON object, such as Guard gives. The answer is 409 if they do not hold.
inline Write DeleteIf(std::string_view preconditions) {
  return {.method = kube::Method::kDelete,
          .body = fmt::format(R"({{"propagationPolicy":"Background","preconditions":{{{}}}}})", preconditions)};
}

inline Write Delete(const api::Ref& object) { return DeleteIf(R"("uid":)" + api::Quote(object.uid)); }

}  // namespace berth::live
