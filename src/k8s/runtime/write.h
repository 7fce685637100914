#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/meta.h"
#include "k8s/client/resource.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/protobuf.h"

namespace berth::live {

// A request on one object, without the object's address.
struct Write {
  kube::Method method = kube::Method::kPatch;
  // A POST with none creates the object.
  std::string_view subresource;
  std::string_view content_type = kube::kMergePatch;
  std::string body;
  // Its success is all that is wanted, and its reply is not read.
  bool last = false;
  // The same change, for an object that JSON cannot carry. The API server keeps a driver's parameters as the bytes
  // that it was given, compacts them whenever it patches, and then refuses that as a change to an immutable field.
  std::vector<ProtobufEdit> fallback;

  [[nodiscard]] kube::Request To(const kube::Resource& resource, const api::Ref& object) const;
};

// What to do next about an object: a write, nothing because it is as wanted, or an error because it never will be.
using Step = Result<std::optional<Write>>;

// The members of a patch's `metadata` that make it fail unless the object is still exactly as `meta` shows it.
std::string Guard(const api::Meta& meta);

// Sets an annotation on the object with that uid, or removes it if `value` is empty.
Write Annotate(std::string_view uid, std::string_view key, std::string_view value);

}  // namespace berth::live
