#include "k8s/client/discovery.h"

#include <fmt/core.h>

#include "k8s/api/json.h"
#include "k8s/client/resource.h"

namespace berth::kube {
namespace {

// Where a discovery document keeps its names: in `field` of each item of `list`.
struct NamesAt {
  std::string_view list;
  std::string_view field;
};

Result<std::vector<std::string>> ReadNames(const Reply& reply, NamesAt where) {
  std::vector<std::string> names;
  if (reply.code == 404) return names;
  if (!reply.ok()) return Fail(reply.Describe());
  api::JsonParser parser;
  const Result<api::Json> document = parser.Parse(reply.body);
  if (!document) return std::unexpected(document.error());
  try {
    for (const api::Json item : (*document)[where.list].Items()) names.push_back(item[where.field].String());
  } catch (const api::FieldError& error) {
    return Fail(error.what());
  }
  return names;
}

Handle Discover(Transport& transport, const std::string& path, NamesAt where, OnNames on_names) {
  return transport.Send({.path = path}, [path, where, on_names = std::move(on_names)](const Reply& reply) {
    Result<std::vector<std::string>> names = ReadNames(reply, where);
    if (!names) names = Fail(fmt::format("cannot read {}: {}", path, names.error().message));
    on_names(std::move(names));
  });
}

}  // namespace

Handle AskIfDiscoveryIsComplete(Transport& transport, std::function<void(bool)> on_answer) {
  // Only this check counts: the server may stay unready for other reasons, and a proxy may hide the path.
  return transport.Send({.path = "/readyz"}, [on_answer = std::move(on_answer)](const Reply& reply) {
    on_answer(reply.code != 0 && !reply.body.contains("[-]poststarthook/start-apiextensions-controllers"));
  });
}

Handle DiscoverVersions(Transport& transport, const std::string& group, OnNames on_versions) {
  return Discover(transport, "/apis/" + group, {.list = "versions", .field = "groupVersion"}, std::move(on_versions));
}

Handle DiscoverResources(Transport& transport, const std::string& api_version, OnNames on_resources) {
  return Discover(transport, RootOf(api_version), {.list = "resources", .field = "name"}, std::move(on_resources));
}

}  // namespace berth::kube
