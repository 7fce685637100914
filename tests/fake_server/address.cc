#include "fake_server/address.h"

#include <algorithm>

#include "k8s/client/resource.h"

namespace berth::fake {
namespace {

std::string_view TakeUpTo(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

}  // namespace

Address Address::Of(std::string_view path) {
  Address address{.query = path.substr(1)};
  std::string_view rest = TakeUpTo(address.query, '?');
  const std::string_view group = TakeUpTo(rest, '/') == "apis" ? TakeUpTo(rest, '/') : "";
  TakeUpTo(rest, '/');
  if (rest.starts_with("namespaces/") && std::ranges::count(rest, '/') > 1) {
    TakeUpTo(rest, '/');
    address.ns = TakeUpTo(rest, '/');
  }
  address.collection = TakeUpTo(rest, '/');
  address.name = TakeUpTo(rest, '/');
  address.subresource = rest;
  if (group == "batch" && address.collection == "jobs") address.collection = "batchjobs";
  if (address.collection == "podgroups") {
    if (group == "scheduling.x-k8s.io") address.collection = "coschedulinggroups";
    if (group == "scheduling.k8s.io") address.collection = "kubernetesgroups";
    if (group == "scheduling.run.ai") address.collection = "kaigroups";
  }
  return address;
}

std::string Address::Describe() const {
  std::string text(collection);
  for (const std::string_view part : {name, subresource}) {
    if (!part.empty()) text.append("/").append(part);
  }
  return text;
}

std::string_view Address::Parameter(std::string_view parameter) const {
  for (std::string_view rest = query; !rest.empty();) {
    std::string_view value = TakeUpTo(rest, '&');
    if (TakeUpTo(value, '=') == parameter) return value;
  }
  return {};
}

bool Address::Selects(const Json& object) const {
  const Json& meta = At(object, "metadata");
  if (!ns.empty() && TextIn(At(meta, "namespace")) != ns) return false;
  const std::string_view field = Parameter("fieldSelector");
  if (!field.empty() && field != kube::Escape(std::string("metadata.name=").append(TextIn(At(meta, "name"))))) {
    return false;
  }
  const std::string_view label = Parameter("labelSelector");
  const Json& labels = At(meta, "labels");
  for (auto each = labels.begin(); each != labels.end(); ++each) {
    if (kube::Escape(each.key()) == label) return true;
  }
  return label.empty();
}

}  // namespace berth::fake
