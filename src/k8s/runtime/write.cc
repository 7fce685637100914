#include "k8s/runtime/write.h"

#include <fmt/format.h>

#include "k8s/api/encode.h"

namespace berth::live {

kube::Request Write::To(const kube::Resource& resource, const api::Ref& object) const {
  const bool creates = method == kube::Method::kPost && subresource.empty();
  kube::Request request{.method = method,
                        .path = resource.Path(object.ns, creates ? "" : object.name, subresource),
                        .body = body,
                        .content_type = method == kube::Method::kPatch ? content_type : kube::kJson};
  // Spares the server a second, strict decoding of the whole object, which could only end in a warning.
  if (method != kube::Method::kDelete) request.path += "?fieldValidation=Ignore";
  if (last && (creates || method == kube::Method::kPatch)) request.accept = kube::kMetadataOnly;
  return request;
}

std::string Guard(const api::Meta& meta) {
  return fmt::format(R"("uid":{},"resourceVersion":{})", api::Quote(meta.uid), api::Quote(meta.resource_version));
}

Write Annotate(std::string_view uid, std::string_view key, std::string_view value) {
  return {.body = fmt::format(R"({{"metadata":{{"uid":{},"annotations":{{{}:{}}}}}}})", api::Quote(uid),
                              api::Quote(key), value.empty() ? "null" : api::Quote(value)),
          .last = true};
}

}  // namespace berth::live
